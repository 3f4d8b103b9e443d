"""A file that expands hugely is rejected or read within limits on CPU time and memory."""

import gzip
import json
import os
import random
import resource
import subprocess
import sys
import zipfile

import numpy as np
import pyarrow as pa
import pytest

from tests.support import expanding_files as files
from tests.support.expanding_files import ARFF_HEADER, MEGABYTE, make_stream

TOO_LARGE = "expands too much"
BLANK = "too many blank lines"
ROWS = b"x,y\n1,a\n2,b\n"
WIDE_HEADER = b",".join(b"c%d" % index for index in range(1000)) + b",y\n"


def make_varied_rows():
    generator = random.Random(0)
    return ROWS + b"".join(b"%d,a\n" % generator.getrandbits(200) for _ in range(20_000))


def make_nested_parquet():
    lists = pa.ListArray.from_arrays([0, 10_000], files.make_repeated_strings(10**6, 10_000))
    return files.make_parquet(pa.table({"tags": lists, "y": [1]}))


# By file name: a function that makes the content, and the row count or a substring of the error message.
CASES = {
    **{
        f"rows.csv.{extension}": (
            lambda extension=extension: make_stream(extension, ROWS, b"1,a\n", 1000),
            TOO_LARGE,
        )
        for extension in files.COMPRESSORS
    },
    "late.csv.gz": (lambda: make_stream("gz", make_varied_rows(), b"1,a\n", 1000), TOO_LARGE),
    "rows.zip": (
        lambda: files.make_zip({"t.csv": b"1,a\n" * 20 * MEGABYTE}, zipfile.ZIP_ZSTANDARD),
        TOO_LARGE,
    ),
    "empty lines.csv.gz": (lambda: make_stream("gz", ROWS, b"\n", 30), BLANK),
    "separators.csv.gz": (lambda: make_stream("gz", ROWS, b",\n", 30), BLANK),
    "only spaces.csv.gz": (lambda: make_stream("gz", b"", b" \n", 30), 0),
    "wide with empty lines.csv.gz": (lambda: gzip.compress(WIDE_HEADER + b"\n" * 10**6), 0),
    "open quote.csv.gz": (
        lambda: make_stream("gz", ROWS * 30 + b'3,"', b"abcdefghijklmno\n", 50),
        "never closed",
    ),
    "line.csv.gz": (lambda: make_stream("gz", ROWS * 30, b"x", 20), "a line of more than"),
    "header.csv.gz": (lambda: make_stream("gz", b"", b"ab,", 10), "the limit is 100,000"),
    "repeated name.csv.gz": (lambda: gzip.compress(b"a," * 90_000 + b"y\n"), "columns named 'a'"),
    "line.arff.gz": (lambda: make_stream("gz", ARFF_HEADER, b"1,", 1000), TOO_LARGE),
    "shorter line.arff.gz": (lambda: make_stream("gz", ARFF_HEADER, b"'a',", 14), "a line of more than"),
    "nested.parquet": (make_nested_parquet, 1),
    "blank.arff.gz": (lambda: make_stream("gz", ARFF_HEADER, b"\n", 10), BLANK),
    "sparse.arff": (
        lambda: (
            b"@relation r\n"
            + b"".join(b"@attribute c%d real\n" % index for index in range(5000))
            + b"@data\n"
            + b"{}\n" * 50_000
        ),
        TOO_LARGE,
    ),
    "rows.libsvm.bz2": (lambda: make_stream("bz2", b"", b"1 1:1\n", 100), TOO_LARGE),
    "zeros.parquet.gz": (lambda: make_stream("gz", b"PAR1", b"\0", 1000), TOO_LARGE),
    "runs.parquet": (lambda: files.make_parquet(pa.table({"y": np.zeros(10**6, bool)}), 30), TOO_LARGE),
    "dictionary.parquet": (
        lambda: files.make_parquet(pa.table({"y": files.make_repeated_strings(10**6, 10_000)})),
        TOO_LARGE,
    ),
    "shared strings.xlsx": (lambda: files.make_shared_string_xlsx(30_000, 100_000), TOO_LARGE),
    "values.ods": (lambda: files.make_ods("x"), TOO_LARGE),
    "last row.xlsx": (lambda: files.make_xlsx({"Z1048576": " "}), 100),
    "last column.xlsx": (lambda: files.make_xlsx({"XFD1": " "}), 100),
    "last cell.xlsx": (lambda: files.make_xlsx({"XFD1048576": " "}), 100),
    "empty repeats.ods": (lambda: files.make_ods(""), 100),
    "space repeats.ods": (lambda: files.make_ods(" "), 100),
    "compressible.csv.xz": (
        lambda: make_stream("xz", b"x,y\n", b"1234567890123,a\n", 20),
        20 * MEGABYTE // 16,
    ),
    "exported sheet.csv": (lambda: b"a,b,c,d,y\n1,2,3,4,5\n" + b",,,,\n" * 1_048_574, 1),
    "long categories.parquet": (
        lambda: files.make_parquet(pa.table({"y": files.make_repeated_strings(2000, 100_000)})),
        100_000,
    ),
}


def limit_memory():
    resource.setrlimit(resource.RLIMIT_DATA, (500 * MEGABYTE, 500 * MEGABYTE))


@pytest.fixture(scope="module")
def reader_output(tmp_path_factory):
    directory = tmp_path_factory.mktemp("expansion")
    for name, (make_content, _) in CASES.items():
        (directory / name).write_bytes(make_content())
    return subprocess.run(
        [sys.executable, "-P", files.__file__, *CASES],
        cwd=directory,
        # Arrow's default allocator reserves a gigabyte of address space, which the limit would count.
        env=os.environ | {"ARROW_DEFAULT_MEMORY_POOL": "system"},
        preexec_fn=limit_memory,
        capture_output=True,
        text=True,
    )


def test_each_file_is_rejected_or_read_within_the_resource_limits(reader_output):
    assert reader_output.returncode == 0, reader_output.stdout + reader_output.stderr
    results = dict(map(json.loads, reader_output.stdout.splitlines()))
    unexpected_results = {
        name: results[name]
        for name, (_, expected) in CASES.items()
        if not (expected in str(results[name]) if isinstance(expected, str) else results[name] == expected)
    }
    assert unexpected_results == {}
