"""Replace the time zone names that pandas does not parse by UTC offsets."""

import re

import pandas as pd

# CST is the North American zone, as in RFC 2822. Other ambiguous abbreviations, such as IST, are omitted.
_ABBREVIATIONS_BY_OFFSET = {
    "-1000": "HST",
    "-0900": "AKST",
    "-0800": "PST AKDT",
    "-0700": "MST PDT",
    "-0600": "CST MDT",
    "-0500": "EST CDT",
    "-0400": "EDT",
    "-0300": "BRT",
    "+0000": "WET",
    "+0100": "CET MEZ BST WEST",
    "+0200": "CEST MESZ EET SAST",
    "+0300": "EEST MSK",
    "+0800": "HKT SGT AWST",
    "+0900": "JST KST",
    "+1000": "AEST",
    "+1100": "AEDT",
    "+1200": "NZST",
    "+1300": "NZDT",
}
_OFFSETS = {name: offset for offset, names in _ABBREVIATIONS_BY_OFFSET.items() for name in names.split()}
_ZONED_TIME = rf"(:\d\d(?:\.\d+)?(?: ?[AaPp][Mm])?) ({'|'.join(_OFFSETS)})$"


def replace_zone_names(texts: pd.Series[str]) -> pd.Series[str]:
    has_zone = texts.str.fullmatch(f".*{_ZONED_TIME}").to_numpy(bool, na_value=False)
    if not has_zone.any():
        return texts
    return texts.mask(has_zone, texts[has_zone].str.replace(_ZONED_TIME, _format_offset, regex=True))


def _format_offset(match: re.Match[str]) -> str:
    return f"{match[1]} {_OFFSETS[match[2]]}"
