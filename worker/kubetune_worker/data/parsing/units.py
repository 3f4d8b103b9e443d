"""Parse numbers with a unit, such as `88.7 bhp`, and times of day and durations, such as `22:45` and `1h 30m`."""

import re
import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from kubetune_worker.data.dataset import TimeFormat
from kubetune_worker.data.parsing.numbers import CURRENCY_SYMBOL
from kubetune_worker.data.parsing.time_zones import replace_zone_names

_UNIT = (
    r"(?:[\pL°][\pL°/.·]{0,19}(?: [\pL/]{1,12}|/100 ?\pL{1,3})?[23]?|/\pL{1,12}|[\"'‰¢\x{d7}]|% \pL{1,12})"
)
# Such as `m/s^2`, `kg m-2` and `km per hour`. It needs a leading space, since codes have digits among letters too.
_UNIT_WORD = r"\(?[\pL°](?:[\pL°/.·()$]|(?:\^?[-\x{2212}]|\^)?[1-4]\b)*"
_COMPOUND_UNIT = rf" +(?:{_UNIT_WORD}(?: {_UNIT_WORD}){{0,3}}|[‰¢])"
# Three capitals without a space usually begin a code, so only the most traded currencies match there.
CURRENCY_PREFIX = r"(?:[A-Z]{3} |R |(?:Rs|Rp|kr)\.?|[A-Z]{1,2}\$|USD|EUR|GBP|JPY|CHF|CNY|INR) *"
_QUANTITY = (
    rf"^(?:[~≈] ?|(?i:approx\.?|ca\.|about) )?(?P<currency>{CURRENCY_PREFIX})?"
    rf"(?P<number>[-+\x{{2212}}\x{{2013}}]?(?:{CURRENCY_SYMBOL} ?)?"
    r"(?:\d[\d.,' ]*\d|\d|[.,]\d+)(?:[eE][-+]?\d+)?)"
    rf"(?P<unit> *{_UNIT}|{_COMPOUND_UNIT})?$"
)
_CLOCK_TIME = (
    r"(?i)^(?P<sign>-)?(?P<hours>\d{1,4})(?:[:h.](?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d))?(?P<fraction>[.,]\d+)?)?"
    r" ?(?:(?P<am_pm>[ap])\.?m\.?)?(?: ?(?:h|hrs|uhr|z|utc|gmt)| ?(?P<zone>[-+]\d\d):?(?P<zone_minutes>\d\d))?$"
)
_CLOCK_MARK = r"(?i)\d[:h]\d\d|\d ?[ap]\.?m\.?$"
_TIME_UNIT = (
    r"(?:y|yrs?|years?|mos?|months?|w|wks?|weeks?|d|days?|h|hrs?|hours?|m|mins?|minutes?|s|secs?|seconds?"
    r"|ms|us|ns)"
)
_DURATION = (
    rf"(?i)(?:-?(?:\d+(?:\.\d+)? ?{_TIME_UNIT},? ?)+(?:\+?\d\d?:\d\d:\d\d(?:\.\d+)?)?"
    r"|-?P(?:\d+[WD])*T?(?:[\d.]+[HMS])*)"
)
_FEET_AND_INCHES = r"^(\d) ?(?:'|ft) ?(0?\d|1[0-2]) ?(?:\"|''|in)?$"
# Other formats, each rewritten as one that _CLOCK_TIME or _DURATION matches.
_TIME_REWRITES = (
    (r"(?i)^(?:12 )?noon$", "12:00"),
    (r"(?i)^(?:12 )?midnight$", "0:00"),
    (r"^T(\d\d:\d\d)", r"\1"),
    (r"^(\d\d?)(?: h |時|时|시 ?)(\d\d)[分분]?$", r"\1:\2"),
    (r"^(\d\d?)\.(\d\d) Uhr$", r"\1:\2"),
    (r"^(\d\d?:\d\d:\d\d):(\d{3})$", r"\1.\2"),
    (r"^(\d\d?)'([0-5]\d)(?:\"|'')$", r"\1m \2s"),
    # .NET's TimeSpan, and days as a fourth field.
    (r"^(\d+)[.:](\d\d:\d\d:\d\d(?:\.\d+)?)$", r"\1 days \2"),
    (r"(?i)^(\d+ ?[a-z]+)\.?,?(?: and)? (\d+ ?[a-z]+)\.?$", r"\1 \2"),
)
_DAYS_PER_YEAR = 365.25


class Quantities(NamedTuple):
    # The number as text, in an Arrow array. Null where a value is not a number with an optional unit.
    number_texts: Any
    # The normalized unit of each value, or "" for none.
    units: NDArray[np.object_]
    # Whether a space separates the unit, as it does not in codes such as 12A.
    is_spaced: NDArray[np.bool_]


def normalize_unit(unit: str) -> str:
    """Return a key that equates `km`, `Kms` and `km.`, but not `mW` and `MW`."""
    unit = unit.strip(" .")
    if re.fullmatch(r"[mM]([A-Z][a-z]?)?|[kKMGT][bB]", unit):
        return unit.replace("K", "k")
    unit = unit.casefold()
    return unit.removesuffix("s") if len(unit) > 2 and "/" not in unit else unit


def _normalize_characters(texts: Any) -> Any:
    """Apply Unicode form NFKC, and replace primes and typographic quotation marks by apostrophes."""
    texts = pc.replace_substring_regex(pc.utf8_normalize(texts, "NFKC"), "[\u2032\u2019]", "'")
    return pc.replace_substring(texts, "\u201d", "''")


def split_units(texts: Any) -> Quantities:
    texts = _normalize_characters(texts)
    if not pc.any(pc.match_substring_regex(texts, r"\d")).as_py():
        # Arrow compiles _QUANTITY on every call, which takes longer than loading a small table.
        return Quantities(
            pa.nulls(len(texts), texts.type), np.full(len(texts), "", object), np.zeros(len(texts), bool)
        )
    if pc.any(pc.match_substring_regex(texts, _FEET_AND_INCHES)).as_py():
        inches = texts.to_pandas().str.replace(
            _FEET_AND_INCHES, lambda match: f"{12 * int(match[1]) + int(match[2])} in", regex=True
        )
        texts = pa.array(inches.to_numpy(object), pa.string(), from_pandas=True)
    parts = pc.extract_regex(texts, _QUANTITY)
    currency, number, unit = parts.flatten()
    spellings = (
        pc.binary_join_element_wise(pc.utf8_rtrim(currency, " "), unit, " ").fill_null("").dictionary_encode()
    )
    units = np.array([normalize_unit(spelling) for spelling in spellings.dictionary.to_pylist()], object)
    is_spaced = pc.or_(pc.starts_with(unit, " "), pc.not_equal(currency, "")).fill_null(False)
    return Quantities(number, units[spellings.indices.to_numpy()], np.asarray(is_spaced))


def infer_time_format(texts: Any) -> TimeFormat:
    """Return how to parse two fields.

    They are hours and minutes, except in race times such as 59:30 beside 1:02:03, or 1:23.45.
    """

    def has_match(pattern: str) -> bool:
        return bool(pc.any(pc.match_substring_regex(texts, pattern)).as_py())

    if (
        has_match(r"(?i)\d ?m($|[^a-z])")
        and has_match(r"(?i)\d ?y(rs?|ears?)?($|[^a-z])")
        and not has_match(r"(?i)\d ?[hs]|:|T")
    ):
        return "months"
    if has_match(r"^\d+:\d\d[.,]\d+$") or (has_match(r"^(2[5-9]|[3-5]\d):\d\d$") and has_match(r":\d\d:")):
        return "minutes:seconds"
    return "hours:minutes"


def parse_times(texts: Any, time_format: TimeFormat) -> NDArray[np.float64]:
    """Return the seconds since midnight or the duration in seconds, and NaN for a text that is neither."""
    texts = _normalize_characters(texts)
    if time_format == "months":
        texts = pc.replace_substring_regex(texts, r"(?i)(\d ?)m($|[^a-z])", r"\1mo\2")
    for pattern, replacement in _TIME_REWRITES:
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    values = replace_zone_names(pa.array(texts).to_pandas())
    seconds = np.full(len(values), np.nan)
    is_clock = values.str.contains(_CLOCK_MARK).to_numpy(bool, na_value=False)
    if is_clock.any():
        seconds[is_clock] = _parse_clock(values[is_clock], time_format)
    is_duration = values.str.fullmatch(_DURATION).to_numpy(bool, na_value=False) & np.isnan(seconds)
    is_duration &= values.str.contains(r"\d").to_numpy(bool, na_value=False)
    if is_duration.any():
        durations = values[is_duration]
        is_iso = durations.str.contains("(?i)P")
        durations = durations.str.upper().where(is_iso, durations.str.lower())
        # The units and spellings that pandas lacks.
        durations = durations.str.replace(r"([\d.]+) ?(y|mo)[a-z]*", _convert_to_hours, regex=True)
        for pattern, unit in (
            ("weeks?|wks?|w", "W"),
            ("hrs", "h"),
            ("mins", "min"),
            ("secs", "s"),
            (r"d\b", "D"),
        ):
            durations = durations.str.replace(pattern, unit, regex=True)
        with warnings.catch_warnings(action="ignore"):
            seconds[is_duration] = pd.to_timedelta(durations, errors="coerce") / pd.Timedelta(seconds=1)
    return seconds


def _convert_to_hours(match: re.Match[str]) -> str:
    """Convert a matched number of years or months, which have their average length."""
    years = float(match[1]) / (12 if match[2] == "mo" else 1)
    return f"{years * _DAYS_PER_YEAR * 24:f}h"


def _parse_clock(values: pd.Series[str], time_format: TimeFormat) -> NDArray[np.float64]:
    # pandas parses neither hours above 23 nor a time of day without a date in bulk.
    parts = values.str.extract(_CLOCK_TIME)
    hours, minutes, extra_seconds, zone, zone_minutes = (
        parts[name].astype(float) for name in ("hours", "minutes", "seconds", "zone", "zone_minutes")
    )
    has_am_pm = parts["am_pm"].notna()
    hours = hours.mask(
        has_am_pm, hours.where(hours <= 12) % 12 + np.where(parts["am_pm"].isin(["p", "P"]), 12, 0)
    )
    seconds = 3600 * hours + 60 * minutes.fillna(0) + extra_seconds.fillna(0)
    if time_format == "minutes:seconds":
        seconds = seconds.mask(extra_seconds.isna() & ~has_am_pm, seconds / 60)
    seconds += parts["fraction"].str.replace(",", ".").astype(float).fillna(0)
    utc_seconds = (seconds - 3600 * zone - 60 * np.copysign(zone_minutes, zone)) % 86400
    seconds = seconds.where(zone.isna(), utc_seconds)
    return np.asarray(seconds.where(parts["sign"].isna(), -seconds), np.float64)
