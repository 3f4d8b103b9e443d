"""Parse dates in common formats, and extract their parts."""

import re
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.tseries.api import guess_datetime_format

from kubetune_worker.data.dataset import DatePart
from kubetune_worker.data.parsing.time_zones import replace_zone_names

SECONDS_PER_DAY = 86400
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[A-Za-z]{0,6}\.?"
_WEEKDAY = r"(?i:mon|tue|wed|thu|fri|sat|sun)[A-Za-z]{0,6}"
# A day, a month and a year in any order, or a year and a month. This stops pandas from parsing codes as dates.
_DATE_PATTERN = (
    r"(?:[A-Za-z]{3,9},? )?(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|\d\d?-\d\d?-\d\d|"
    rf"\d\d[-.]\d\d[-.]\d\d|\d\d?\.?[- /]?{_MONTH}[- /,]*(?:\d\d){{1,2}}|{_MONTH} +\d\d?,? \d{{4}})(?:[T ,_].*)?|"
    r"(?:19|20)\d\d-(?:0[1-9]|1[0-2])"
)
# A column that is known to hold dates may also have 20240131, or a spreadsheet serial date from 1982 to 2091.
_COMPACT_DATE = r"\d{8}(?:T\d+Z?)?"
_SERIAL_DATE = r"[3-6]\d{4}(?:[.,]\d+)?"
_UNIX_EPOCH_SERIAL = 25569
_SHORT_YEAR = r"^(\d\d?[-/. ]?(?:\d\d?|[A-Za-z]+)[-/. ]?)(\d\d)(?=$|[ ,])"
_MAX_FORMAT_GUESSES = 20
_TIME = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AaPp][Mm])?"
_YEAR = r"(?:19|20)\d\d"
# Other formats, each rewritten as one that _DATE_PATTERN matches. A month or a quarter becomes its first day.
_REWRITES = (
    (rf"^({_TIME}),? (.*\d{{4}}.*)$", r"\2 \1"),
    (rf"(\d)(?:st|nd|rd|th)(?: of)?(,? (?:{_MONTH}|\d{{4}}))", r"\1\2"),
    (r"(\d{4}),? at (\d)", r"\1 \2"),
    (r"^(\d{4}) ?[年년] ?(\d\d?) ?[月월] ?(\d\d?) ?[日일]", r"\1-\2-\3"),
    (r"^(\d\d?)\. (\d\d?)\. (\d{4})", r"\1.\2.\3"),
    (rf"^(?:[A-Za-z]{{3}} )?({_MONTH}) +(\d\d?) ({_TIME}(?: \S+)?) (\d{{4}})$", r"\2 \1 \4 \3"),
    (rf"^\[?(\d\d)/({_MONTH})/(\d{{4}}):([^\]]*)\]?$", r"\1 \2 \3 \4"),
    (rf"^(\d{{4}})[-/ ]({_MONTH})[-/ ](\d\d?)\b", r"\3 \2 \1"),
    (rf"^({_MONTH})[-/](\d\d?)[-/](\d{{4}})", r"\2 \1 \3"),
    (rf"^({_MONTH}),?[-/ ]?({_YEAR})$", r"1 \1 \2"),
    (rf"^({_MONTH})[-'](\d\d)$", r"1 \1 \2"),
    (rf"^({_YEAR})[-/ ]({_MONTH})$", r"1 \2 \1"),
    (rf"^({_YEAR})[/M年](0?[1-9]|1[0-2])月?$", r"\1-\2-01"),
    (rf"^({_YEAR})-([1-9])$", r"\1-\2-01"),
    (rf"^(0?[1-9]|1[0-2])[-/]({_YEAR})$", r"\2-\1-01"),
    (r"^(\d{4}-\d\d-\d\d)/\d{4}-\d\d-\d\d$", r"\1"),
    (rf"^({_YEAR})(\d\d)(\d\d)[T _](\d\d):?(\d\d):?(\d\d)", r"\1-\2-\3T\4:\5:\6"),
    (rf"^(Q[1-4])[-/ ]?({_YEAR})$", r"\2\1"),
    *((rf"^({_YEAR})[-/ ]?Q{quarter}$", rf"\1-{3 * quarter - 2:02}-01") for quarter in (1, 2, 3, 4)),
)
# Formats that _DATE_PATTERN may match as they are, but pandas does not parse.
_CLEANUPS = (
    (r"(\d)\[\w+/[\w/]+\]$", r"\1"),
    (r"(\d) (?:GMT|UTC)([-+]\d\d:?\d\d)(?: \(.*\))?$", r"\1 \2"),
    (r"( [-+]\d{4}) [A-Z]{3,4}$", r"\1"),
    (r"(:\d\d) Uhr$", r"\1"),
    (r"(:\d\d:\d\d)[,:](\d{3})", r"\1.\2"),
    (r"(^|[^A-Za-z])(?i:sept)($|[^A-Za-z])", r"\1Sep\2"),
    (r"^(\d{4}-\d\d-\d\d)[-_ T](\d\d)[-.](\d\d)[-.](\d\d)", r"\1 \2:\3:\4"),
    (rf"^(\d\d-?{_MONTH}-?\d{{2,4}})[: ](\d\d)[:.](\d\d)[:.](\d\d)", r"\1 \2:\3:\4"),
    (rf"^(\d\d?)\. ({_MONTH} \d{{4}})", r"\1 \2"),
    (rf"^({_MONTH}) (\d\d?)(?:, ?| )'?(\d\d)$", r"\2 \1 \3"),
    (rf"^({_MONTH} \d\d?),(\d{{4}})", r"\1, \2"),
    (rf"^({_YEAR})(?:[:_ ]|\. )([01]?\d)(?:[:_ ]|\. )([0-3]?\d)\.?($| \d\d?:)", r"\1-\2-\3\4"),
    (rf"^([0-3]\d) ([0-3]\d) ({_YEAR})$", r"\1/\2/\3"),
)
_NEEDS_CLEANUP = "|".join(f"(?:{pattern})" for pattern, _ in _CLEANUPS)
_SHORT_NUMERIC_DATE = r"^(\d\d)[-/.]\d\d[-/.](\d\d)(?:$|[T ])"
_ISO_WEEK = rf"{_YEAR}-?W\d\d(?:-?[1-7])?"


class AmbiguousDateError(Exception):
    """The text at `index` is a valid date with either the day or the month first."""

    def __init__(self, index: int) -> None:
        super().__init__(index)
        self.index = index


class ParsedDates(NamedTuple):
    # Since 1970, in UTC. NaN for a text that is not a date.
    seconds: NDArray[np.float64]
    # None if no date has its day and month as numbers before the year.
    day_first: bool | None


def _match_pattern(texts: pd.Series[str], pattern: str) -> NDArray[np.bool_]:
    return texts.str.fullmatch(pattern).to_numpy(bool, na_value=False)


def _normalize_formats(texts: pd.Series[str]) -> pd.Series[str]:
    if not _match_pattern(texts, r".*\d\d.*").any():
        return texts
    if (needs_cleanup := _match_pattern(texts, f".*(?:{_NEEDS_CLEANUP}).*")).any():
        cleaned_texts = texts[needs_cleanup]
        for pattern, replacement in _CLEANUPS:
            cleaned_texts = cleaned_texts.str.replace(pattern, replacement, regex=True)
        texts = texts.mask(needs_cleanup, cleaned_texts)
    return replace_zone_names(_rewrite_formats(texts))


def _rewrite_formats(texts: pd.Series[str]) -> pd.Series[str]:
    is_candidate = _match_pattern(texts, rf".*{_YEAR}.*") & ~_match_pattern(
        texts, rf"{_DATE_PATTERN}|[-+]?[\d.,]+"
    )
    is_candidate |= _match_pattern(texts, rf".*\d{{4}},? at \d.*|{_MONTH}[-']\d\d")
    if not is_candidate.any():
        return texts
    candidates = texts[is_candidate]
    for pattern, replacement in _REWRITES:
        candidates = candidates.str.replace(pattern, replacement, regex=True)
    if (is_week := _match_pattern(candidates, _ISO_WEEK)).any():
        weeks = (candidates[is_week].str.replace("-", "") + "1").str[:8]
        candidates[is_week] = pd.to_datetime(weeks, format="%GW%V%u", errors="coerce").dt.strftime("%Y-%m-%d")
    return texts.mask(is_candidate, candidates)


def match_date_patterns(texts: pd.Series[str]) -> NDArray[np.bool_]:
    return _match_pattern(_normalize_formats(texts), _DATE_PATTERN)


def find_ambiguous_century(texts: pd.Series[str]) -> int | None:
    """Return the index of a date in '60 to '68, if others are in '69 to '79: strptime puts them a century apart."""
    prefix = rf"\d\d?(?:[-/.]\d\d?[-/.]|[- ]?{_MONTH}[- ]?)"
    is_before_pivot = _match_pattern(texts, rf"{prefix}6[0-8](?:[ ,].*)?")
    is_after_pivot = _match_pattern(texts, rf"{prefix}(?:69|7\d)(?:[ ,].*)?")
    return int(is_before_pivot.argmax()) if is_before_pivot.any() and is_after_pivot.any() else None


def find_year_first_date(texts: pd.Series[str]) -> int | None:
    """Return the index of a date such as 24/01/31, if the fields' ranges suggest that the year comes first."""
    indices = np.flatnonzero(_match_pattern(texts, f"{_SHORT_NUMERIC_DATE}.*"))
    if len(indices) < 10:
        return None
    fields = texts.iloc[indices].str.extract(_SHORT_NUMERIC_DATE).astype(int)
    first_fields, last_fields = fields[0], fields[1]
    has_days_last = last_fields.between(1, 31).all() and last_fields.nunique() >= 10
    has_years_first = first_fields.min() > 1 and first_fields.max() - first_fields.min() < 10
    return int(indices[0]) if has_days_last and has_years_first else None


def parse_dates(texts: pd.Series[str], day_first: bool | None) -> ParsedDates:
    """Parse dates with the order of day and month that makes the most texts valid.

    Args:
        day_first: The order to use if both make equally many texts valid.

    Raises:
        AmbiguousDateError: If the order is needed and unknown.
    """
    texts = _normalize_formats(texts)
    candidates = texts.where(_match_pattern(texts, f"{_DATE_PATTERN}|{_COMPACT_DATE}"))
    seconds = _parse_with_format(candidates.where(_match_pattern(candidates, r"\d{4}.*")), "ISO8601")
    is_serial = _match_pattern(texts, _SERIAL_DATE)
    if is_serial.any():
        days = texts[is_serial].str.replace(",", ".").to_numpy(float)
        seconds[is_serial] = np.round((days - _UNIX_EPOCH_SERIAL) * SECONDS_PER_DAY)
    unparsed_texts = candidates.where(np.isnan(seconds))
    month_first_seconds = np.fmax(seconds, _parse_with_guessed_formats(unparsed_texts, day_first=False))
    day_first_seconds = np.fmax(seconds, _parse_with_guessed_formats(unparsed_texts, day_first=True))
    if np.array_equal(month_first_seconds, day_first_seconds, equal_nan=True):
        return ParsedDates(month_first_seconds, None)
    is_month_first_invalid, is_day_first_invalid = np.isnan(month_first_seconds), np.isnan(day_first_seconds)
    if is_month_first_invalid.sum() != is_day_first_invalid.sum():
        day_first = bool(is_day_first_invalid.sum() < is_month_first_invalid.sum())
    elif day_first is None:
        is_ambiguous = (month_first_seconds != day_first_seconds) & ~(
            is_month_first_invalid & is_day_first_invalid
        )
        index = int(is_ambiguous.argmax())
        # Formats that separate the fields with periods always have the day first.
        if not re.match(r"\d+\.\d+\.", texts.iloc[index]):
            raise AmbiguousDateError(index)
        day_first = True
    return ParsedDates(day_first_seconds if day_first else month_first_seconds, day_first)


def _parse_with_guessed_formats(texts: pd.Series[str], day_first: bool) -> NDArray[np.float64]:
    """Repeatedly guess the format of one unparsed text, and apply it to all unparsed texts."""
    seconds = np.full(len(texts), np.nan)
    unparsed_indices = np.flatnonzero(texts.notna())
    tried_formats: set[str] = set()
    for attempt in range(_MAX_FORMAT_GUESSES):
        if not len(unparsed_indices):
            break
        # A prime stride spreads the examples, since adjacent texts tend to fail in the same way.
        example_index = attempt * 7919 % len(unparsed_indices)
        date_format = _guess_format(texts.iloc[unparsed_indices[example_index]], day_first)
        if date_format and date_format not in tried_formats:
            tried_formats.add(date_format)
            seconds[unparsed_indices] = _parse_with_format(texts.iloc[unparsed_indices], date_format)
        unparsed_indices = np.delete(unparsed_indices, example_index)
        unparsed_indices = unparsed_indices[np.isnan(seconds[unparsed_indices])]
    return seconds


def _guess_format(example: str, day_first: bool) -> str | None:
    # pandas cannot guess a format from a two-digit year or a PM hour, so both are replaced.
    text, short_year_count = re.subn(_SHORT_YEAR, r"\g<1>2024", example)
    text = re.sub(r"(?i)\d\d?(:[\d:.]+ ?)[ap]m\b", r"11\1AM", text)
    # It also recognizes only capitalized names of months and weekdays.
    text = re.sub(rf"(?<![A-Za-z])(?:{_MONTH}|{_WEEKDAY})", lambda match: match[0].capitalize(), text)
    with warnings.catch_warnings(action="ignore"):
        date_format = guess_datetime_format(text, dayfirst=day_first and not example[:4].isdigit())
    if not date_format or "%Y" not in date_format:
        return None
    # pandas treats `dayfirst` only as a preference, so the order is enforced here.
    if match := re.search(r"(%[dm])(\W)(%[dm])(?=\W%Y)", date_format):
        fields = ("%d", "%m") if day_first else ("%m", "%d")
        date_format = date_format.replace(match[0], match[2].join(fields))
    return date_format.replace("%Y", "%y") if short_year_count else date_format


def _parse_with_format(texts: pd.Series[str], date_format: str) -> NDArray[np.float64]:
    timestamps = pd.to_datetime(texts, format=date_format, errors="coerce", utc=True, cache=False)
    time_since_epoch = timestamps.dt.tz_localize(None).to_numpy("datetime64[us]") - np.datetime64(0, "us")
    return np.asarray(time_since_epoch / np.timedelta64(1, "s"))


def extract_date_part(seconds: NDArray[np.float64], part: DatePart) -> NDArray[np.float64]:
    if part == "time":
        return seconds / SECONDS_PER_DAY
    timestamps = np.floor(np.nan_to_num(seconds)).astype(np.int64).astype("datetime64[s]")
    attribute_name = "day_of_week" if part == "weekday" else part
    values = np.asarray(getattr(pd.DatetimeIndex(timestamps), attribute_name), np.float64)
    return np.where(np.isnan(seconds), np.nan, values)
