"""Read one sheet of a workbook."""

import json
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import ZipFile, is_zipfile

import numpy as np
import pyarrow as pa

from kubetune_core.errors import InputError, format_suggestion
from kubetune_core.spec.data import ReadOptions
from kubetune_worker.data.io import sheet_process
from kubetune_worker.data.io.batch import Batch
from kubetune_worker.data.io.headers import (
    HEADER_SEARCH_LINES,
    check_header,
    contains_any_name,
    find_header,
    make_column_names,
)
from kubetune_worker.data.io.limits import MAX_EXCESS_BYTES, MAX_EXPANSION_RATIO, check_expansion
from kubetune_worker.data.io.row_filters import drop_blank_rows, select_data_rows
from kubetune_worker.data.parsing.names import normalize_name

_BASE_MEMORY_BYTES = 300_000_000
_BASE_CPU_SECONDS = 3
_STORED_BYTES_PER_CPU_SECOND = 100_000

# Each row's line number and values.
NumberedRows = list[tuple[int, list[str]]]


class _Sheet(NamedTuple):
    origin: str
    top_chunks: list[NumberedRows]
    later_chunks: Iterator[NumberedRows]


class _LimitExceededError(Exception):
    """The subprocess reached its limit on memory or CPU time."""


def read_workbook(
    path: Path, stored_bytes: int, origin: str, read_options: ReadOptions, expected_names: Sequence[str]
) -> Iterator[Batch]:
    if is_zipfile(path):
        with ZipFile(path) as archive:
            check_expansion(sum(member.file_size for member in archive.infolist()), stored_bytes, origin)
    for compact in (False, True):
        start_reader = partial(_start_reader, path, stored_bytes, compact)
        try:
            batch = _read_sheet(start_reader, origin, read_options, expected_names)
        except _LimitExceededError:
            continue
        if batch is not None:
            yield from select_data_rows(partial(iter, [batch]), read_options)
        return
    raise InputError(
        f"{origin} expands too much: the limit on memory is {MAX_EXPANSION_RATIO} times the stored size plus "
        f"{_BASE_MEMORY_BYTES // 10**6} MB. Delete any cells far outside the table, or save the sheet as CSV"
    )


@contextmanager
def _start_reader(
    path: Path, stored_bytes: int, compact: bool, sheet_name: str | None
) -> Iterator[Callable[[], Any]]:
    """Start `sheet_process`, and provide a function that returns its next message."""
    request = {
        "path": str(path),
        "sheet_name": sheet_name,
        "compact": compact,
        "max_characters": MAX_EXCESS_BYTES + MAX_EXPANSION_RATIO * stored_bytes,
        "memory_bytes": _BASE_MEMORY_BYTES + MAX_EXPANSION_RATIO * stored_bytes,
        "cpu_seconds": _BASE_CPU_SECONDS + stored_bytes // _STORED_BYTES_PER_CPU_SECOND,
    }
    # Without -P, this package's modules would shadow those of the standard library.
    command = [sys.executable, "-P", sheet_process.__file__, json.dumps(request)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:

        def receive_message() -> Any:
            assert process.stdout
            try:
                message = pickle.load(process.stdout)
            except EOFError, pickle.UnpicklingError:
                if process.wait() in (sheet_process.LIMIT_EXIT_CODE, -signal.SIGABRT, -signal.SIGXCPU):
                    raise _LimitExceededError from None
                raise ValueError(f"the reader exited with code {process.returncode}") from None
            if isinstance(message, str):
                raise ValueError(message)
            return message

        try:
            yield receive_message
        finally:
            process.kill()


def _read_sheet(
    start_reader: Callable[[str | None], Any],
    origin: str,
    read_options: ReadOptions,
    expected_names: Sequence[str],
) -> Batch | None:
    """Read data.read.sheet; or else the first sheet with one of `expected_names`; or else the first sheet."""
    with start_reader(None) as receive_message:
        sheet_names = receive_message()
        candidates = [
            name
            for name in sheet_names
            if not read_options.sheet or normalize_name(name) == normalize_name(read_options.sheet)
        ]
        if not candidates:
            suggestion = format_suggestion(read_options.sheet or "", sheet_names)
            raise InputError(f"data.read.sheet: {origin} has no such sheet; {suggestion}")
        if not read_options.sheet:
            for name in sheet_names:
                sheet = _receive_sheet(receive_message, name, sheet_names, origin, read_options)
                top_rows = (
                    values for line, values in chain(*sheet.top_chunks) if line <= HEADER_SEARCH_LINES
                )
                if len(sheet_names) == 1 or any(contains_any_name(row, expected_names) for row in top_rows):
                    return _build_batch(sheet, read_options, expected_names, len(candidates))
                # The rest of this sheet precedes the next in the pipe.
                for _ in sheet.later_chunks:
                    pass
    with start_reader(candidates[0]) as receive_message:
        receive_message()
        sheet = _receive_sheet(receive_message, candidates[0], sheet_names, origin, read_options)
        return _build_batch(sheet, read_options, expected_names, len(candidates))


def _receive_sheet(
    receive_message: Callable[[], Any],
    name: str,
    sheet_names: list[str],
    origin: str,
    read_options: ReadOptions,
) -> _Sheet:
    """Receive as many rows of the next sheet as the search for its header needs."""
    chunks: Iterator[NumberedRows] = iter(receive_message, None)
    top_chunks = []
    for chunk in chunks:
        top_chunks.append(chunk)
        if chunk and chunk[-1][0] >= (read_options.header_line or 0) + 2 * HEADER_SEARCH_LINES:
            break
    sheet_origin = f"sheet {name!r} of {origin}" if len(sheet_names) > 1 else origin
    return _Sheet(sheet_origin, top_chunks, chunks)


def _build_batch(
    sheet: _Sheet, read_options: ReadOptions, expected_names: Sequence[str], candidate_count: int
) -> Batch | None:
    """Receive the rest of `sheet`. Return None if it is blank."""
    origin, top_chunks, later_chunks = sheet
    values_by_line = dict(chain(*top_chunks))
    column_count = max(map(len, values_by_line.values()), default=0)
    line_count = min(max(values_by_line, default=0), (read_options.header_line or 0) + HEADER_SEARCH_LINES)
    top_rows = [_pad_row(values_by_line.get(line, []), column_count) for line in range(1, line_count + 1)]
    if (header_index := find_header(top_rows, expected_names, read_options)) is None:
        return None
    check_header(top_rows[header_index:], expected_names, read_options, origin, header_index + 1)
    lines: list[int] = []
    chunk_arrays = []
    for chunk in chain(top_chunks, later_chunks):
        if rows := [(line, values) for line, values in chunk if line > header_index + 1]:
            lines.extend(line for line, _ in rows)
            columns = zip_longest(*(values for _, values in rows), fillvalue="")
            chunk_arrays.append([pa.array(values, pa.string()) for values in columns])
            column_count = max(column_count, len(chunk_arrays[-1]))
    names = make_column_names(_pad_row(top_rows[header_index], column_count), origin)
    # An isolated value may widen the sheet after many rows.
    padded_arrays = [
        arrays + [pa.repeat("", len(arrays[0]))] * (column_count - len(arrays)) for arrays in chunk_arrays
    ]
    table = pa.table(
        [
            pa.chunked_array([arrays[index] for arrays in padded_arrays], pa.string())
            for index in range(column_count)
        ],
        names=names,
    )
    table, line_numbers = drop_blank_rows(table, np.array(lines, np.intp))
    warnings = []
    if candidate_count > 1:
        warnings.append(f"Only {origin} is read. Set data.read.sheet to read another.")
    return Batch(table, origin, line_numbers, warnings=warnings)


def _pad_row(values: list[str], column_count: int) -> list[str]:
    """Return at least one value, since `find_header` reads the first."""
    return values + [""] * (max(column_count, 1) - len(values))
