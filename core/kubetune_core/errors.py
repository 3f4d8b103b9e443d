"""Errors whose message is meant for the user, and is shown without a traceback."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

# All but the tab and the line feed.
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_MAX_LISTED_NAMES = 20


def escape_control_characters(text: str) -> str:
    """Replace each control character by its `\\xNN` form, so that a terminal does not interpret it."""
    return _CONTROL_CHARACTER.sub(lambda match: f"\\x{ord(match[0]):02x}", text.replace("\r\n", "\n"))


class KubetuneError(Exception):
    """An expected failure whose message is complete without a traceback."""

    exit_code = 1

    def __str__(self) -> str:
        # A message may quote a cell of the table or the output of the user's code.
        return escape_control_characters(super().__str__())


class InputError(KubetuneError, ValueError):
    """The spec, the data or the command line is invalid."""

    exit_code = 2


class StorageUnavailableError(KubetuneError):
    """The storage is unreachable, or rejects the connection."""


def format_suggestion(name: str, candidates: Iterable[str]) -> str:
    """Return the end of an error message about the unknown `name`: the closest candidate, or a list of them."""
    by_folded_name = {candidate.casefold(): candidate for candidate in candidates}
    if closest := get_close_matches(name.casefold(), by_folded_name, n=1):
        return f"did you mean {by_folded_name[closest[0]]!r}?"
    names = list(by_folded_name.values())
    if len(names) > _MAX_LISTED_NAMES:
        names = [*names[:_MAX_LISTED_NAMES], "..."]
    return f"choose from {', '.join(names)}"
