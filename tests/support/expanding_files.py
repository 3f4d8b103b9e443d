"""Small files that expand hugely, and a script that loads each file named on its command line."""

import bz2
import gzip
import json
import lzma
import resource
import sys
import time
import zipfile
from compression import zstd
from io import BytesIO
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq

MEGABYTE = 2**20
ARFF_HEADER = b"@relation r\n@attribute x numeric\n@attribute y {a,b}\n@data\n"
COMPRESSORS = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress, "zst": zstd.compress}


def make_stream(extension, header, unit, megabytes):
    """Concatenated streams decompress as one, so only a megabyte has to be compressed."""
    compress = COMPRESSORS[extension]
    return compress(header) + compress(unit * (MEGABYTE // len(unit))) * megabytes


def make_zip(members, method=zipfile.ZIP_DEFLATED):
    content = BytesIO()
    with zipfile.ZipFile(content, "w", method) as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


def make_parquet(table, repeats=1):
    content = BytesIO()
    with pq.ParquetWriter(content, table.schema, compression="zstd", store_schema=False) as writer:
        for _ in range(repeats):
            writer.write_table(table)
    return content.getvalue()


def make_repeated_strings(length, row_count):
    return pa.DictionaryArray.from_arrays(np.zeros(row_count, np.int32), ["x" * length])


def make_xlsx(extra_cells=None):
    workbook = openpyxl.Workbook()
    workbook.active.append(["x", "y"])
    for index in range(100):
        workbook.active.append([index % 7, "ab"[index % 2]])
    for address, value in (extra_cells or {}).items():
        workbook.active[address] = value
    content = BytesIO()
    workbook.save(content)
    return content.getvalue()


def make_shared_string_xlsx(length, cell_count):
    with zipfile.ZipFile(BytesIO(make_xlsx())) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    rows = '<row><c t="s"><v>0</v></c></row>' * cell_count
    members["xl/sharedStrings.xml"] = f"<sst><si><t>{'x' * length}</t></si></sst>"
    members["xl/worksheets/sheet1.xml"] = f"<worksheet><sheetData>{rows}</sheetData></worksheet>"
    return make_zip(members)


def make_ods(last_text, row_repeats=1_000_000, column_repeats=1000):
    def make_row(values, rows=1, columns=1):
        cells = "".join(
            f'<table:table-cell table:number-columns-repeated="{columns}"'
            + (f' office:value-type="string"><text:p>{value}</text:p></table:table-cell>' if value else "/>")
            for value in values
        )
        return f'<table:table-row table:number-rows-repeated="{rows}">{cells}</table:table-row>'

    rows = [make_row("xy"), *(make_row([str(index % 7), "ab"[index % 2]]) for index in range(100))]
    rows.append(make_row([last_text], row_repeats, column_repeats))
    content = (
        '<office:document-content><office:body><office:spreadsheet><table:table table:name="Rows">'
        f"{''.join(rows)}</table:table></office:spreadsheet></office:body></office:document-content>"
    )
    return make_zip(
        {
            "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
            "META-INF/manifest.xml": "<manifest:manifest></manifest:manifest>",
            "content.xml": content,
        }
    )


def read_files(paths):
    """Print for each file its row count or the error message. Each file has 5 s of CPU time."""
    from kubetune_core.errors import InputError
    from kubetune_core.spec.data import ReadOptions
    from kubetune_worker.data.io.sources import Source

    for path in paths:
        resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time()) + 6, resource.RLIM_INFINITY))
        try:
            result = sum(batch.row_count for batch in Source(path, Path()).iter_batches(ReadOptions(), ["y"]))
        except InputError as error:
            result = str(error)
        pa.default_memory_pool().release_unused()
        print(json.dumps([Path(path).name, result]), flush=True)


if __name__ == "__main__":
    read_files(sys.argv[1:])
