"""Normalize and match column names and labels."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

from kubetune_core.errors import InputError, format_suggestion

PADDING = " \t\r\n\0\u00a0\u202f\u3000\ufeff"
_INTEGER = re.compile(r"\+?(-?[0-9]+)(?:\.0*)?")
_NUMPY_SCALAR = re.compile(r"\bnp\.(?:u?int|float)\d+\(([^()]*)\)")


def normalize_name(text: str, case_sensitive: bool | None = False) -> str:
    """Return a comparison key that ignores padding, case, Unicode form and a final period, and equates +1 and 1.0."""
    text = unicodedata.normalize("NFKC", text).strip(PADDING)
    text = text.removesuffix(".") or text
    if match := _INTEGER.fullmatch(text):
        return match[1]
    return text if case_sensitive else text.casefold()


def strip_padding(text: str) -> str:
    """Return `text` in Unicode form NFC, without leading and trailing PADDING."""
    return unicodedata.normalize("NFC", text).strip(PADDING)


def deduplicate_names(header: Iterable[object]) -> list[str]:
    """Return unique column names. As in pandas, a blank name becomes `Unnamed: 0` and a repeated one `name.1`."""
    names: dict[str, None] = {}
    last_suffixes: Counter[str] = Counter()
    for index, value in enumerate(header):
        name = stem = strip_padding(str(value)) or f"Unnamed: {index}"
        while name in names:
            last_suffixes[stem] += 1
            name = f"{stem}.{last_suffixes[stem]}"
        names[name] = None
    return list(names)


class Header:
    """The column names of a table. `origin` describes the table in messages."""

    def __init__(self, names: Iterable[str], origin: str) -> None:
        # An ordered set.
        self.names = dict.fromkeys(names)
        self.origin = origin
        self._names_by_key: dict[str, list[str]] = {}
        for name in self.names:
            self._names_by_key.setdefault(normalize_name(name), []).append(name)

    def find_column(self, name: str, setting: str | None = None) -> str:
        """Return the column that `name` matches exactly, or else after normalization.

        Args:
            setting: The spec field that holds `name`, for the InputError if there is not exactly one match.
        """
        if strip_padding(name) not in self.names:
            # Indexing a MultiIndex gives NumPy scalars, whereas iterating over it gives Python's.
            name = _NUMPY_SCALAR.sub(r"\1", name)
        if strip_padding(name) in self.names:
            return strip_padding(name)
        matches = self._names_by_key.get(normalize_name(name), [])
        if len(matches) == 1:
            return matches[0]
        if matches:
            problem = f"has both {matches[0]!r} and {matches[1]!r}, and either could be {name!r}"
        else:
            suggestion = format_suggestion(name, (candidate[:80] for candidate in self.names))
            problem = f"has no column {name!r}; {suggestion}"
            if len(self.names) == 1:
                problem += ". It was read as one column; if it has more, set data.read.separator"
        prefix = f"{setting}: " if setting else ""
        raise InputError(f"{prefix}{self.origin} {problem}")
