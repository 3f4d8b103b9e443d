"""Read CSV and other delimited text. All values stay strings here, and types are inferred by column later."""

import csv
import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from kubetune_core.errors import InputError
from kubetune_core.spec.data import ReadOptions
from kubetune_worker.data.dataset import RowIndices
from kubetune_worker.data.io.batch import Batch
from kubetune_worker.data.io.dialect import Dialect, detect_dialect, is_decoration, remove_quoted_text
from kubetune_worker.data.io.headers import HEADER_SEARCH_LINES, check_header, find_header, make_column_names
from kubetune_worker.data.io.limits import MAX_LINE_CHARACTERS, BlankLineCounter, check_column_count
from kubetune_worker.data.io.row_filters import MAX_NARROW_COLUMNS, drop_blank_rows, select_data_rows
from kubetune_worker.data.io.text_files import LineReader, Opener, open_text
from kubetune_worker.data.parsing.names import PADDING

BLOCK_CHARACTERS = 2**24
# How far a block is extended to reach the end of a quoted value or of blank rows.
_MAX_EXTENSION_LINES = 2**20
_MAX_DECORATION_LINES = 100_000


def read_delimited(
    open_file: Opener, origin: str, read_options: ReadOptions, expected_names: Sequence[str]
) -> Iterator[Batch]:
    read_blocks = partial(_read_blocks, open_file, origin, read_options, expected_names)
    return select_data_rows(read_blocks, read_options)


def _read_blocks(
    open_file: Opener, origin: str, read_options: ReadOptions, expected_names: Sequence[str]
) -> Iterator[Batch]:
    """Yield the nonblank rows below the header, in blocks of about BLOCK_CHARACTERS."""
    with open_text(open_file, origin, read_options) as text:
        reader = LineReader(text, origin)
        top_lines = reader.read_lines((read_options.header_line or 0) + HEADER_SEARCH_LINES)
        dialect = detect_dialect(
            top_lines[(read_options.header_line or 1) - 1 :], read_options, expected_names
        )
        header = _read_header(top_lines, dialect, origin, read_options, expected_names)
        if header is None:
            return
        # `line_offset` is the number of lines before `block`.
        names, line_offset = header
        separator, quote = dialect
        block = "".join(top_lines[line_offset:])
        has_padded_fields = separator != " " and f"{separator} " in top_lines[line_offset - 1]
        del top_lines
        blank_line_counter = BlankLineCounter(origin, separator + quote)
        while True:
            block += reader.read_block(BLOCK_CHARACTERS)
            block, is_quote_open = _extend_block(block, reader, dialect, len(names))
            line_count = blank_line_counter.count_lines(block)
            if has_padded_fields:
                # Arrow recognizes a quote only as the first character of a field.
                block = re.sub(f"(?<={re.escape(separator)}) +(?={quote})", "", block)
            table, line_numbers = _parse_block(block, line_count, line_offset, names, dialect, origin)
            if is_quote_open and len(line_numbers) and table[-1][-1].as_py().endswith("\n"):
                raise InputError(f"line {line_numbers[-1]:,} of {origin} opens a quote that is never closed")
            has_fields = partial(_find_lines_with_fields, block, line_offset, separator, len(names))
            table, line_numbers = drop_blank_rows(table, line_numbers, has_fields)
            yield Batch(table, origin, line_numbers, uses_semicolons=separator == ";")
            line_offset += line_count
            block = reader.read_line()
            if not block:
                return


def _read_header(
    top_lines: list[str],
    dialect: Dialect,
    origin: str,
    read_options: ReadOptions,
    expected_names: Sequence[str],
) -> tuple[list[str], int] | None:
    """Return the column names and the number of the header's last line, or None if all lines are blank."""
    rows, end_lines = _parse_top_lines(top_lines, dialect, origin)
    header_index = find_header(rows, expected_names, read_options)
    if header_index is None:
        return None
    check_header(rows[header_index:], expected_names, read_options, origin, end_lines[header_index])
    header = rows[header_index]
    data_rows = [row for row in rows[header_index + 1 :] if row]
    # Some programs end each row except the header with a separator.
    if data_rows and all(row[len(header) :] == [""] for row in data_rows):
        header.append("")
    return make_column_names(header, origin), end_lines[header_index]


def _parse_top_lines(lines: list[str], dialect: Dialect, origin: str) -> tuple[list[list[str]], list[int]]:
    """Return the rows, and the number of the line on which each ends."""
    for line in remove_quoted_text(lines, dialect.quote):
        check_column_count(line.count(dialect.separator) + 1, origin)
    reader = csv.reader(
        (line.lstrip("\ufeff") for line in lines),
        delimiter=dialect.separator,
        quotechar=dialect.quote,
        skipinitialspace=True,
    )
    rows, end_lines = [], []
    try:
        for row in reader:
            check_column_count(len(row), origin)
            rows.append(row)
            end_lines.append(reader.line_num)
    except csv.Error as error:
        raise InputError(f"line {reader.line_num} of {origin} cannot be read: {error}") from None
    return rows, end_lines


def _extend_block(block: str, reader: LineReader, dialect: Dialect, column_count: int) -> tuple[str, bool]:
    """Append lines until the block ends with a complete row. Also return whether a quote remains open."""
    last_line = block[block.rfind("\n", 0, -1) + 1 :]
    extra_lines: list[str] = []
    quote_count = block.count(dialect.quote)
    character_count = 0
    while len(extra_lines) < _MAX_EXTENSION_LINES and character_count < MAX_LINE_CHARACTERS:
        # In a narrow table a blank row is data, unless it is the file's last.
        ends_with_blank_row = column_count <= MAX_NARROW_COLUMNS and not last_line.strip(
            PADDING + dialect.separator
        )
        if quote_count % 2 == 0 and not ends_with_blank_row:
            break
        last_line = reader.read_line()
        if not last_line:
            break
        extra_lines.append(last_line)
        quote_count += last_line.count(dialect.quote)
        character_count += len(last_line)
    block += "".join(extra_lines)
    if not block.endswith("\n"):
        block += "\n"
    return block, quote_count % 2 == 1


def _find_lines_with_fields(
    block: str, line_offset: int, separator: str, column_count: int, line_numbers: RowIndices
) -> list[bool]:
    """Return for each line number whether the line has fields. With a single column, an empty line has one."""
    if column_count <= 1:
        return [True] * len(line_numbers)
    lines = block.split("\n")
    return [separator in lines[line_number - line_offset - 1] for line_number in line_numbers]


def _parse_block(
    block: str, line_count: int, line_offset: int, names: list[str], dialect: Dialect, origin: str
) -> tuple[Any, RowIndices]:
    """Return an Arrow table of strings, and each row's line number in the file."""
    skipped_indices, invalid_rows = [], []
    decoration_count = 0
    # With a single column an empty line is a row. Otherwise Arrow would allocate a value of each column for it.
    ignore_empty_lines = len(names) > 1

    def handle_invalid_row(row: Any) -> str:
        nonlocal decoration_count
        if row.text.strip(PADDING + dialect.separator):
            if decoration_count >= _MAX_DECORATION_LINES or not is_decoration(row.text):
                invalid_rows.append(row)
                return "error"
            decoration_count += 1
        skipped_indices.append(row.number - (1 if ignore_empty_lines else 2))
        return "skip"

    # The leading empty line stops Arrow from rejecting a block without rows and from stripping a byte-order mark.
    content = b"\n" + block.encode()
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(content),
            pyarrow.csv.ReadOptions(
                column_names=names, use_threads=False, block_size=min(len(content) + 1, 2**30)
            ),
            pyarrow.csv.ParseOptions(
                delimiter=dialect.separator,
                quote_char=dialect.quote,
                newlines_in_values=True,
                ignore_empty_lines=ignore_empty_lines,
                invalid_row_handler=handle_invalid_row,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
    except pa.ArrowInvalid:
        if not invalid_rows:
            raise
        row = invalid_rows[-1]
        row_start = f"\n{block}".find(f"\n{row.text}\n")
        line_number = line_offset + block[:row_start].count("\n") + 1
        raise InputError(
            f"line {line_number:,} of {origin} has {row.actual_columns} fields where the header has {len(names)}: "
            f"{row.text[:80]!r}. If the line is correct, set data.read.separator (now {dialect.separator!r}) "
            "or data.read.headerLine"
        ) from None
    if not ignore_empty_lines:
        table = table[1:]
    row_count = len(table) + len(skipped_indices)
    line_indices = np.delete(np.arange(row_count), skipped_indices)
    if row_count < line_count:
        # Map the indices among the lines that Arrow counted to indices among all lines.
        is_newline = np.frombuffer(content, np.uint8) == ord("\n")
        is_counted = ~is_newline[1:][is_newline[:-1]] if ignore_empty_lines else np.ones(line_count, bool)
        if row_count < is_counted.sum():
            pattern = "\n+" if ignore_empty_lines else "\n"
            break_counts = sum(
                pc.count_substring_regex(column, pattern).to_numpy() for column in table.columns
            )
            line_indices += np.cumsum(break_counts) - break_counts
        line_indices = np.flatnonzero(is_counted)[line_indices]
    return table, line_indices + line_offset + 1
