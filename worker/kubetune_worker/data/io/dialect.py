"""Detect the separator and the quote character of a delimited text file."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import clevercsv
import numpy as np

from kubetune_core.spec.data import ReadOptions
from kubetune_worker.data.io.headers import contains_any_name
from kubetune_worker.data.io.limits import MAX_COLUMNS
from kubetune_worker.data.parsing.names import strip_padding

_SAMPLE_CHARACTERS = 30_000
_DECORATION = re.compile(r"```\w*|(?=.*[-=]{3})[-=+|: ]+|\(\d+ rows?(?: affected)?\)|\d+ rows? in set \(.*\)")


class Dialect(NamedTuple):
    separator: str
    quote: str


def is_decoration(line: str) -> bool:
    """Return whether `line` is a code fence, a border or a row count, as Markdown and SQL clients print them."""
    return bool(_DECORATION.fullmatch(strip_padding(line)))


def detect_dialect(top_lines: list[str], read_options: ReadOptions, expected_names: Sequence[str]) -> Dialect:
    """Detect the dialect from a file's first lines. `data.read.separator` takes precedence."""
    lines = [line.replace("\0", "") for line in top_lines if strip_padding(line) and not is_decoration(line)]
    # The sample has whole lines, and at least three even of a very wide table.
    line_count = np.searchsorted(np.cumsum([len(line) for line in lines]), _SAMPLE_CHARACTERS)
    sample = "".join(lines[: max(int(line_count), 3)])
    # In a table with a single column, a space is part of a value.
    candidates = ",;\t|" if contains_any_name(lines[:1], expected_names) else ",;\t| "
    if len(sample) > 3 * _SAMPLE_CHARACTERS:
        # CleverCSV takes seconds for each megabyte, and fails on a long value.
        quote = "'" if sample.startswith("'") else '"'
        return Dialect(read_options.separator or _find_consistent_separator(lines, candidates, quote), quote)
    detected = clevercsv.Detector().detect(sample, delimiters=list(read_options.separator or candidates))
    if not detected:
        return Dialect(read_options.separator or ",", '"')
    quote = "'" if detected.quotechar == "'" else '"'
    return Dialect(read_options.separator or detected.delimiter or ",", quote)


def remove_quoted_text(lines: list[str], quote: str) -> list[str]:
    """Return the lines without their quoted values, so that separators can be counted without parsing."""
    pattern = f"{quote}[^{quote}]*+(?:{quote}{quote}[^{quote}]*+)*+{quote}?"
    return re.sub(pattern, "", "".join(lines), count=10 * MAX_COLUMNS).splitlines()


def _find_consistent_separator(lines: list[str], candidates: str, quote: str) -> str:
    """Return the candidate that splits the most lines into the same number of fields."""
    unquoted_lines = remove_quoted_text(lines, quote)

    def count_consistent_lines(separator: str) -> int:
        counts = Counter(line.count(separator) for line in unquoted_lines if separator in line)
        return max(counts.values(), default=0)

    return max(candidates, key=count_consistent_lines)
