"""Limits on input files, so that a small file cannot take unbounded time or memory."""

import re

from kubetune_core.errors import InputError
from kubetune_worker.data.parsing.names import PADDING

# Real tables compress by a factor of 3 to 100. Content may exceed this ratio by a fixed number of bytes.
MAX_EXPANSION_RATIO = 250
MAX_EXCESS_BYTES = 64_000_000
# ARFF and LIBSVM are parsed into Python objects, which take many times the size of the text.
MAX_EXCESS_BYTES_READ_WHOLE = 16_000_000
MAX_COLUMNS = 100_000
MAX_LINE_CHARACTERS = 2**24
# A spreadsheet program may export every row of a sheet, used or not.
MAX_BLANK_LINES = 2**20
_BLANK_LINES_PER_DATA_LINE = 4


def check_expansion(
    expanded_bytes: int, stored_bytes: int, origin: str, max_excess_bytes: int = MAX_EXCESS_BYTES
) -> None:
    if expanded_bytes > MAX_EXPANSION_RATIO * stored_bytes + max_excess_bytes:
        raise InputError(
            f"{origin} expands too much: the limit is {MAX_EXPANSION_RATIO} times the stored size plus "
            f"{max_excess_bytes // 10**6:,} MB. If the content is a real table, save it as uncompressed CSV"
        )


def check_column_count(column_count: int, origin: str) -> None:
    if column_count > MAX_COLUMNS:
        raise InputError(f"{origin} has {column_count:,} columns; the limit is {MAX_COLUMNS:,}")


class BlankLineCounter:
    """Rejects a text file that consists mostly of lines with only whitespace and `punctuation`."""

    def __init__(self, origin: str, punctuation: str = "") -> None:
        self._origin = origin
        self._blank_run = re.compile(f"\n[{re.escape(PADDING + punctuation)}]*\n")
        self._line_count = 0
        self._blank_count = 0

    def count_lines(self, block: str) -> int:
        """Add the next block of whole lines to the totals, and return its line count."""
        line_count = block.count("\n")
        self._line_count += line_count
        for run in self._blank_run.finditer(block):
            self._blank_count += block.count("\n", run.start() + 1, run.end())
            data_count = self._line_count - self._blank_count
            if self._blank_count > MAX_BLANK_LINES + _BLANK_LINES_PER_DATA_LINE * data_count:
                raise InputError(
                    f"{self._origin} has too many blank lines: the limit is {MAX_BLANK_LINES:,} plus "
                    f"{_BLANK_LINES_PER_DATA_LINE} for each line of data"
                )
        return line_count
