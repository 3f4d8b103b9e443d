"""Read an ARFF file as one batch."""

import re

import pyarrow as pa

from kubetune_core.errors import InputError
from kubetune_core.spec.data import ReadOptions
from kubetune_worker.data.io.batch import Batch
from kubetune_worker.data.io.headers import make_column_names
from kubetune_worker.data.io.limits import MAX_EXCESS_BYTES_READ_WHOLE, check_column_count, check_expansion
from kubetune_worker.data.io.text_files import Opener, read_whole_text

# The parser takes about 50 bytes for each character of a line.
MAX_ARFF_LINE_CHARACTERS = 4_000_000
# An attribute's declaration, up to its type.
_ATTRIBUTE_PREFIX = r"""(?im)^([ \t]*+@attribute\s++(?:'[^'\n]*+'|"[^"\n]*+"|\S++)\s++)"""


def read_arff(open_file: Opener, origin: str, read_options: ReadOptions) -> Batch:
    import arff  # type: ignore[import-untyped]

    content = read_whole_text(open_file, origin, read_options)
    if re.search(f"(?m)^.{{{MAX_ARFF_LINE_CHARACTERS + 1}}}", content):
        raise InputError(f"{origin} has a line of more than {MAX_ARFF_LINE_CHARACTERS:,} characters")
    column_count = sum(1 for _ in re.finditer(_ATTRIBUTE_PREFIX, content))
    check_column_count(column_count, origin)
    # A sparse row, such as {3 1}, expands to a value for each attribute.
    expanded_bytes = 2 * column_count * content.count("\n{")
    check_expansion(expanded_bytes, len(content) // 10, origin, MAX_EXCESS_BYTES_READ_WHOLE)
    # The library does not support dates, and truncates a fraction that is declared an integer.
    content = re.sub(_ATTRIBUTE_PREFIX + r"date\b.*$", r"\1string", content)
    document = arff.loads(re.sub(_ATTRIBUTE_PREFIX + r"integer\b", r"\1numeric", content))
    columns = []
    for index, (_, attribute_type) in enumerate(document["attributes"]):
        data_type = pa.float64() if attribute_type in ("NUMERIC", "REAL") else pa.string()
        array = pa.array([row[index] for row in document["data"]], data_type)
        is_nominal = isinstance(attribute_type, list)
        columns.append(array.dictionary_encode() if is_nominal else array)
    names = make_column_names([name for name, _ in document["attributes"]], origin)
    return Batch(pa.table(columns, names=names), origin)
