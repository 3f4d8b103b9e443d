"""A script that reads a workbook's sheets under limits on memory and CPU time.

calamine allocates a sheet's whole bounding box and copies each shared string, and aborts the process if an
allocation fails, so it runs in a subprocess. The script imports nothing of kubetune, in order to start quickly.

It writes pickles to standard output: the sheet names; then, for each sheet, lists of (line number, values) for the
rows that are not blank, followed by None. An error message is written as a string.
"""

import json
import pickle
import re
import resource
import sys
from collections.abc import Iterator
from datetime import date
from io import BytesIO
from pathlib import Path
from typing import Any
from zipfile import ZipFile, is_zipfile

LIMIT_EXIT_CODE = 3
# A message has at least this many values and rows, since each becomes one Arrow array per column.
_VALUES_PER_MESSAGE = 50_000
_ROWS_PER_MESSAGE = 200
# Rows and columns up to these keep their positions, on which data.read.headerLine and default names depend.
_FIXED_ROWS = 1100
_FIXED_COLUMNS = 26
_XLSX_CELL = re.compile(rb"""(<(?:\w+:)?c\s[^<>]*?(?<=\s)r=["'])([A-Z]{1,3})(\d+)(?=[^<>]*(?<!/)>)""")
_ODS_BLANK_CELL = re.compile(
    rb"<table:table-cell\b([^<>]*)(?<!/)>(?:\s|\xc2\xa0|</?text:(?:p|s|tab|span)\b[^<>]*>)*+</table:table-cell>"
)
_ODS_REPEATED_BLANK_ROW = re.compile(
    rb'(number-rows-repeated=")\d{5,}("[^<>]*(?:/>|>(?:\s|<table:table-cell(?:(?!office:)[^<>])*/>)*+</table:table-row>))'
)


def format_value(value: object) -> str:
    """Convert a sheet's value to text that parses unambiguously."""
    if isinstance(value, float):
        text = repr(value).removesuffix(".0")
        return f"{text}0" if len(text.partition(".")[2]) == 3 and "e" not in text else text
    return value.isoformat() if isinstance(value, date) else str(value)


def compact_workbook(content: bytes) -> bytes:
    """Shrink the bounding box of each sheet of an .xlsx or .ods file, which a distant isolated cell inflates."""
    output = BytesIO()
    with ZipFile(BytesIO(content)) as source, ZipFile(output, "w") as destination:
        for name in source.namelist():
            member = source.read(name)
            if name == "content.xml":
                member = _ODS_BLANK_CELL.sub(_clear_ods_cell, member)
                member = _ODS_REPEATED_BLANK_ROW.sub(rb"\g<1>%d\2" % _FIXED_ROWS, member)
            elif "worksheets/" in name and name.endswith(".xml"):
                member = _compact_xlsx_sheet(member)
            destination.writestr(name, member)
    return output.getvalue()


def _clear_ods_cell(match: re.Match[bytes]) -> bytes:
    attributes = match[1]
    if re.search(rb'office:(\w+-)?value="\s*[^"\s]', attributes):
        return match[0]
    return b"<table:table-cell%s/>" % b"".join(
        re.findall(rb'\stable:number-columns-repeated="\d+"', attributes)
    )


def _compact_xlsx_sheet(xml: bytes) -> bytes:
    """Renumber the cells so that unused rows and columns beyond the fixed ones take no space."""
    rows, columns = set(range(1, _FIXED_ROWS + 1)), set(map(_format_column, range(_FIXED_COLUMNS)))
    for cell in _XLSX_CELL.finditer(xml):
        columns.add(cell[2])
        rows.add(int(cell[3]))
    row_numbers = {row: number for number, row in enumerate(sorted(rows), 1)}
    ordered_columns = sorted(columns, key=lambda column: (len(column), column))
    column_names = {column: _format_column(index) for index, column in enumerate(ordered_columns)}
    return _XLSX_CELL.sub(
        lambda cell: b"%s%s%d" % (cell[1], column_names[cell[2]], row_numbers[int(cell[3])]), xml
    )


def _format_column(index: int) -> bytes:
    prefix = _format_column(index // 26 - 1) if index >= 26 else b""
    return prefix + bytes([ord("A") + index % 26])


def read_rows(sheet: Any) -> Iterator[tuple[int, list[str]]]:
    if sheet.start is None:
        return
    leading_values = [""] * sheet.start[1]
    width = 0
    for line, row in enumerate(sheet.iter_rows(), 1):
        if row.count("") == len(row):
            continue
        if row[width:].count("") < len(row) - width:
            width = max([width, *(index + 1 for index, value in enumerate(row) if str(value).strip())])
        yield line, leading_values + [format_value(value) for value in row[:width]]


def send_message(message: object) -> None:
    pickle.dump(message, sys.stdout.buffer)
    sys.stdout.buffer.flush()


def send_sheets(path: str, sheet_name: str | None, compact: bool, max_characters: int) -> None:
    from python_calamine import CalamineWorkbook

    content = Path(path).read_bytes()
    if compact and is_zipfile(path):
        content = compact_workbook(content)
    workbook = CalamineWorkbook.from_filelike(BytesIO(content))
    del content
    send_message(workbook.sheet_names)
    for name in [sheet_name] if sheet_name else workbook.sheet_names:
        rows, value_count = [], 0
        for line, values in read_rows(workbook.get_sheet_by_name(name, load_merged_cells=False)):
            rows.append((line, values))
            value_count += len(values)
            max_characters -= len(values) + sum(map(len, values))
            if max_characters < 0:
                raise MemoryError
            if value_count >= _VALUES_PER_MESSAGE and len(rows) >= _ROWS_PER_MESSAGE:
                send_message(rows)
                rows, value_count = [], 0
        send_message(rows)
        send_message(None)


def is_ods_file(path: str) -> bool:
    if not is_zipfile(path):
        return False
    with ZipFile(path) as archive:
        return "content.xml" in archive.namelist()


def lower_limit(resource_id: int, limit: int) -> None:
    soft_limit, hard_limit = resource.getrlimit(resource_id)
    if soft_limit == resource.RLIM_INFINITY or limit < soft_limit:
        resource.setrlimit(resource_id, (limit, hard_limit))


def main() -> None:
    request = json.loads(sys.argv[1])
    lower_limit(resource.RLIMIT_CORE, 0)
    lower_limit(resource.RLIMIT_CPU, request.pop("cpu_seconds"))
    memory_bytes = request.pop("memory_bytes")
    # macOS rejects a limit below the address space that the process has already reserved.
    if sys.platform == "linux":
        lower_limit(resource.RLIMIT_DATA, memory_bytes)
    try:
        send_sheets(**request)
    except MemoryError:
        sys.exit(LIMIT_EXIT_CODE)
    except Exception as error:
        # calamine parses an .ods file while it detects the format, and then hides the cause of a failure.
        if "limit exceeded" in str(error) or is_ods_file(request["path"]):
            sys.exit(LIMIT_EXIT_CODE)
        send_message(str(error) or type(error).__name__)


if __name__ == "__main__":
    main()
