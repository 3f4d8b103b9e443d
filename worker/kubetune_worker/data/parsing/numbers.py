"""Parse numbers with either decimal mark, thousands separators, a currency symbol or a percent sign.

Every `texts` parameter is an Arrow array of strings. `uses_semicolons` tells whether semicolons separate the
file's fields, which suggests decimal commas.
"""

from collections.abc import Iterable
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from kubetune_worker.data.dataset import DecimalMark
from kubetune_worker.data.parsing.names import PADDING

# The decimal separator and the thousands separator.
_SEPARATORS: dict[DecimalMark, tuple[str, str]] = {"point": (".", ","), "comma": (",", ".")}
# An integer with one thousands separator, or a fraction with three decimals.
_AMBIGUOUS_NUMBER = r"^-?[1-9]\d{0,2}[.,]\d{3}%?$"
_MAX_VOTING_COLUMNS = 100
# Every Unicode currency symbol except the cent sign, which is a unit.
CURRENCY_SYMBOL = r"[^\P{Sc}¢]"
# Remove currency symbols and invisible characters, normalize signs and exponents, and write spaces and apostrophes
# between digits as "_".
_REWRITES = (
    (rf"^(?:[+~≈]|(?i:approx\.?|ca\.|about) )|{CURRENCY_SYMBOL}|\p{{Cf}}", ""),
    ("\u2212|^[\u2010-\u2014]", "-"),
    # Whole amounts, such as 12,- and 12/-.
    ("(\\d[.,])[-\u2013]{1,2} *$", r"\100"),
    (r"(\d) ?/-$", r"\1"),
    (r"(\.\d+)[dD]([-+]\d+)$|(\d) ?[x*\x{d7}] ?10\^([-+]?\d+)$", r"\1\3e\2\4"),
    (r"^ *\((.*)\) *$|^(.*\d) *- *$", r"-\1\2"),
    (r"^ *(-?) *(.*?) *(%?)$", r"\1\2\3"),
    ("(\\d)[ '\u2019](\\d{3})\\b", r"\1_\2"),
    ("(_\\d{3})[ '\u2019](\\d{3})\\b", r"\1_\2"),
)


class AmbiguousDecimalError(Exception):
    """The text at `index` is a valid number with either decimal mark."""

    def __init__(self, index: int) -> None:
        super().__init__(index)
        self.index = index


class ParsedNumbers(NamedTuple):
    # NaN for a text that is not a number.
    numbers: NDArray[np.float64]
    # The mark that was applied. None if no number contains a point or a comma.
    decimal_mark: DecimalMark | None


def _build_number_pattern(decimal_mark: DecimalMark) -> str:
    decimal, thousands = _SEPARATORS[decimal_mark]
    # Indian digit grouping, as in 12,34,567.
    indian_integer = r"|[1-9]\d?(,\d\d)+,\d{3}" if decimal_mark == "point" else ""
    integer = rf"(\d+|[1-9]\d{{0,2}}([{thousands}_]\d{{3}})+{indian_integer})"
    return rf"(?i)^-?((({integer}([{decimal}]\d*)?|[{decimal}]\d+)(e[-+]?\d+)?)%?|inf|infinity)$"


def _normalize_numbers(texts: Any) -> Any:
    texts = pc.utf8_trim(pc.utf8_normalize(texts, "NFKD"), PADDING)
    for pattern, replacement in _REWRITES:
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    return texts


def _match_pattern(texts: Any, pattern: str) -> NDArray[np.bool_]:
    return np.asarray(pc.match_substring_regex(texts, pattern).fill_null(False))


def _count_votes(normalized_texts: Any) -> dict[DecimalMark, int]:
    """Count for each decimal mark the numbers that are valid with only that mark."""
    fits_point = _match_pattern(normalized_texts, _build_number_pattern("point"))
    fits_comma = _match_pattern(normalized_texts, _build_number_pattern("comma"))
    return {"point": int((fits_point & ~fits_comma).sum()), "comma": int((fits_comma & ~fits_point).sum())}


def detect_decimal_mark(columns: Iterable[Any]) -> DecimalMark | None:
    """Return the decimal mark on which all numeric columns among the Arrow string arrays `columns` agree."""
    detected_marks = set()
    marked_columns = (texts.filter(pc.match_substring_regex(texts, r"\d[.,]\d")) for texts in columns)
    for texts in islice(filter(len, marked_columns), _MAX_VOTING_COLUMNS):
        normalized_texts = _normalize_numbers(texts)
        votes = _count_votes(normalized_texts)
        if not any(votes.values()):
            continue
        # A text column, which has a few numbers at most, does not count.
        number_count = sum(votes.values()) + _match_pattern(normalized_texts, _AMBIGUOUS_NUMBER).sum()
        if 2 * number_count > len(texts):
            detected_marks.add(max(votes, key=votes.__getitem__))
    return detected_marks.pop() if len(detected_marks) == 1 else None


def parse_plain_numbers(
    texts: Any, decimal_mark: DecimalMark | None, uses_semicolons: bool
) -> NDArray[np.float64] | None:
    """Parse `texts` with one Arrow cast, which is the fast path. Return None if any is formatted or ambiguous."""
    if decimal_mark == "comma" or (decimal_mark is None and uses_semicolons):
        if pc.any(pc.match_substring(texts, ".")).as_py():
            return None
        if decimal_mark == "comma":
            texts = pc.replace_substring(texts, ",", ".")
    elif decimal_mark is None and _suggests_thousands_points(texts):
        return None
    try:
        # A prefix is cast first, because Arrow slowly processes the whole array even after a failure.
        texts[:100].cast(pa.float64())
        return np.asarray(texts.cast(pa.float64()).to_numpy(zero_copy_only=False))
    except pa.ArrowInvalid:
        return None


def find_symbol(texts: Any) -> str:
    """Return the first currency symbol or percent sign in `texts`, or "" if there is none."""
    symbols = pc.extract_regex(texts, f"(?P<symbol>{CURRENCY_SYMBOL}|%$)").flatten()[0].drop_null()
    return str(symbols[0].as_py()) if len(symbols) else ""


def find_second_currency(texts: Any) -> int | None:
    """Return the index of the first text whose currency symbol differs from that of an earlier one."""
    symbols = pc.extract_regex(texts, f"(?P<symbol>{CURRENCY_SYMBOL})").flatten()[0]
    distinct_symbols = pc.unique(symbols.drop_null())
    return int(pc.index(symbols, distinct_symbols[1]).as_py()) if len(distinct_symbols) > 1 else None


def find_plain_decimal_mark(texts: Any) -> DecimalMark | None:
    """Return the decimal mark in texts that `parse_plain_numbers` accepted, which have no thousands separators."""
    for decimal_mark, (decimal, _) in _SEPARATORS.items():
        if pc.any(pc.match_substring(texts, decimal)).as_py():
            return decimal_mark
    return None


def _suggests_thousands_points(texts: Any) -> bool:
    """Return whether numbers such as 1.500 occur only beside integers below 1000, which %.3f would have padded."""
    if not pc.any(pc.match_substring(texts, ".")).as_py():
        return False
    is_ambiguous = _match_pattern(texts, _AMBIGUOUS_NUMBER)
    return bool(
        np.array_equal(is_ambiguous, _match_pattern(texts, r"\.|\d{4}"))
        and (is_ambiguous & _match_pattern(texts, "0$")).any()
        # One such integer may be a marker for missing values, such as -99.
        and len(pc.unique(texts.filter(_match_pattern(texts, r"^-?\d{2,3}$")))) > 1
    )


def suggests_thousands_commas(texts: Any) -> bool:
    """Return whether numbers such as 45,000 can safely be parsed as integers.

    If all have such a comma, the other interpretation differs only by a factor. If some have none, fractions would
    not have been padded with zeros.
    """
    is_ambiguous = _match_pattern(texts, _AMBIGUOUS_NUMBER) & _match_pattern(texts, ",")
    if is_ambiguous.sum() == len(texts) - texts.null_count:
        return True
    return bool((is_ambiguous & _match_pattern(texts, "0$")).any())


def parse_numbers(texts: Any, decimal_mark: DecimalMark | None, uses_semicolons: bool) -> ParsedNumbers:
    """Parse formatted numbers.

    Args:
        decimal_mark: The file's mark, which applies unless `texts` themselves show one.

    Raises:
        AmbiguousDecimalError: If the value of a number depends on the mark, and the mark is unknown.
    """
    texts = _normalize_numbers(texts)
    votes = _count_votes(texts)
    if votes["point"] != votes["comma"]:
        decimal_mark = max(votes, key=votes.__getitem__)
    if decimal_mark is None:
        is_ambiguous = _match_pattern(texts, _AMBIGUOUS_NUMBER)
        if not uses_semicolons and not _suggests_thousands_points(texts):
            is_ambiguous = is_ambiguous & _match_pattern(texts, ",")
        if is_ambiguous.any():
            number_count = _match_pattern(texts, _build_number_pattern("point")).sum()
            if 2 * number_count > len(texts) - texts.null_count:
                raise AmbiguousDecimalError(int(is_ambiguous.argmax()))
        decimal_mark = "point"
    decimal, thousands = _SEPARATORS[decimal_mark]
    plain_texts = pc.replace_substring(
        pc.replace_substring_regex(texts, f"[{thousands}_%]", ""), decimal, "."
    )
    is_valid = _match_pattern(texts, _build_number_pattern(decimal_mark)) & ~_match_pattern(
        plain_texts, r"\..*\."
    )
    numbers = pc.if_else(is_valid, plain_texts, None).cast(pa.float64()).to_numpy(zero_copy_only=False)
    divisors = np.where(_match_pattern(texts, "%"), 100, 1)
    has_separator = (is_valid & _match_pattern(texts, "[.,]")).any()
    return ParsedNumbers(np.asarray(numbers / divisors), decimal_mark if has_separator else None)
