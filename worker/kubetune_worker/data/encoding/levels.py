"""Map labels to the codes of fitted categories or classes."""

import re
from collections.abc import Mapping, Sequence
from decimal import Decimal

import numpy as np
from numpy.typing import NDArray

from kubetune_worker.data.parsing.names import normalize_name
from kubetune_worker.data.parsing.options import MISSING_MARKERS
from kubetune_worker.data.parsing.text_column import TextColumn

_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?(e[-+][0-9]{1,3})?")


def encode_levels(column: TextColumn, levels: Sequence[str]) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Return each row's index in `levels` or NaN, and a mask of the rows whose label is not in `levels`."""
    read_options = column.options.read_options
    # A marker such as "NA" is a label if it was one in training, and otherwise a missing value.
    labels = column.with_native_nulls().read_labels()
    code_by_key = {
        normalize_name(level, read_options.case_sensitive): code for code, level in enumerate(levels)
    }
    if code_by_key.keys() == {"false", "true"}:
        code_by_key |= {"0": code_by_key["false"], "1": code_by_key["true"]}
    if any(key not in code_by_key for key in labels.keys):
        code_by_key = (
            _match_by_value(labels.keys, code_by_key, column.declared_type == "number") | code_by_key
        )
    missing_markers = MISSING_MARKERS if read_options.missing is None else ()
    codes = [code_by_key.get(key, np.nan) for key in labels.keys]
    is_unseen = [key not in code_by_key and key.lower() not in missing_markers for key in labels.keys]
    # The extra last entries are for label code -1, which is a missing value.
    return np.array([*codes, np.nan])[labels.codes], np.array([*is_unseen, False])[labels.codes]


def _match_by_value(keys: list[str], code_by_key: Mapping[str, int], is_numeric: bool) -> dict[str, int]:
    """Return codes for the labels that a numeric type has reformatted: 37 for 0037, or 1e+15 for its digits."""
    levels_by_value: dict[Decimal, list[str]] = {}
    for level in filter(_NUMBER.fullmatch, code_by_key):
        levels_by_value.setdefault(Decimal(level), []).append(level)
    matches = {}
    for key in filter(_NUMBER.fullmatch, keys):
        levels = levels_by_value.get(Decimal(key), [])
        if len(levels) == 1 and (is_numeric or "e+" in levels[0]):
            matches[key] = code_by_key[levels[0]]
    return matches
