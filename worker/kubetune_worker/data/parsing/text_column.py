"""Infer the type of a column of text, and parse it as numbers, dates, times, quantities or labels."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, NoReturn

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from kubetune_core.errors import InputError
from kubetune_core.spec.data import ColumnType
from kubetune_worker.data.dataset import DecimalMark, RowIndices, TimeFormat
from kubetune_worker.data.parsing.dates import (
    AmbiguousDateError,
    ParsedDates,
    find_ambiguous_century,
    find_year_first_date,
    match_date_patterns,
    parse_dates,
)
from kubetune_worker.data.parsing.exact_integers import MAX_EXACT_INTEGER, Numbers, add_remainders
from kubetune_worker.data.parsing.names import PADDING, normalize_name, strip_padding
from kubetune_worker.data.parsing.numbers import (
    AmbiguousDecimalError,
    ParsedNumbers,
    find_plain_decimal_mark,
    find_second_currency,
    find_symbol,
    parse_numbers,
    parse_plain_numbers,
    suggests_thousands_commas,
)
from kubetune_worker.data.parsing.options import MISSING_MARKERS, ParseOptions
from kubetune_worker.data.parsing.units import (
    CURRENCY_PREFIX,
    Quantities,
    infer_time_format,
    normalize_unit,
    parse_times,
    split_units,
)

# A quantity is a number with a unit, and a time is a time of day or a duration.
InferredType = ColumnType | Literal["quantity", "time"]

# These denote a missing value among numbers and dates, although some can be a category.
_NUMERIC_MISSING_MARKERS = (
    *MISSING_MARKERS,
    "none",
    "nil",
    "missing",
    "-",
    "--",
    "\u2013",
    "\u2014",
    ".",
    "n.a.",
)
# Up to this fraction of unparsable values are reported as errors. More make the column categorical.
_MAX_INVALID_FRACTION = 0.05
# With more units than this, the letters are part of a code or a name.
_MAX_UNITS = 5
_MAX_EXCERPT_CHARACTERS = 80
# Such as PT5M, T12:30, EUR 12 and approx. 5 kg.
_VALUE_WITH_LEADING_LETTER = (
    rf"^(PT?\d[\d.WDTHMS]*[WDHMS]|T\d\d:\d\d.*|(\S{{2,3}} +|{CURRENCY_PREFIX})-?\d[\d.,]*"
    r"|(?i:approx\.?|ca\.|about) \d.*)$"
)
# A time, a date, a fraction, or a number beside a symbol or a word. Codes such as A12 and 12-345 do not match.
_NUMBER_LIKE = (
    r"\d:\d\d|\d[.,/]\d|(^|[^\pL\pN])(19|20)\d\d([^\pL\pN]|$)|^[^\pL\pN#]+\d|^\d+[^\pL\pN_-]|\pN\p{No}|^\pN+$"
    r"|^\d\d?-\pL{3}$|^(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)\pL* \d\d?$"
)


class Labels(NamedTuple):
    # Each row's index in `keys`, or -1 for a missing value.
    codes: NDArray[np.intp]
    # The distinct normalized labels, sorted.
    keys: list[str]


@dataclass(frozen=True)
class TextColumn:
    """A dictionary-encoded column of unparsed text, so that each distinct text is stored and parsed once.

    The private arrays have one element for each distinct text. The `read_` methods return one for each row, and
    raise InputError for a value that they cannot parse, with their `advice` argument appended to the message.
    """

    name: str
    # Each row's index in `texts`, which is an Arrow array.
    codes: NDArray[np.int32]
    texts: Any
    options: ParseOptions
    # Formats the location of a row for a message.
    describe_row: Callable[[int], str]
    # The column's type in a typed source.
    declared_type: ColumnType | None = None

    @cached_property
    def _label_texts(self) -> Any:
        """The texts without padding, and null for those that denote a missing label."""
        trimmed_texts = pc.utf8_trim(self.texts, PADDING)
        is_missing = pc.is_in(pc.utf8_lower(trimmed_texts), self.options.missing_markers)
        return pc.if_else(is_missing, None, trimmed_texts)

    @cached_property
    def _value_texts(self) -> Any:
        """The texts without padding, and null for those that denote a missing number or date."""
        is_missing = pc.is_in(pc.utf8_lower(self._label_texts), pa.array(_NUMERIC_MISSING_MARKERS))
        return pc.if_else(is_missing, None, self._label_texts)

    @cached_property
    def _row_counts(self) -> NDArray[np.intp]:
        """The number of rows with each text, or 0 where `_value_texts` is null."""
        return np.where(self._value_texts.is_valid(), np.bincount(self.codes, minlength=len(self.texts)), 0)

    @cached_property
    def _parsed_numbers(self) -> ParsedNumbers:
        texts = self._value_texts
        if self.declared_type == "number":
            return ParsedNumbers(np.asarray(texts.cast(pa.float64()).to_numpy(zero_copy_only=False)), None)
        numbers = parse_plain_numbers(texts, self.options.decimal_mark, self.options.uses_semicolons)
        if numbers is not None:
            return ParsedNumbers(numbers, find_plain_decimal_mark(texts))
        return self._parse_numbers(texts, self.options.decimal_mark)

    @property
    def _numbers(self) -> NDArray[np.float64]:
        return self._parsed_numbers.numbers

    @cached_property
    def _quantities(self) -> Quantities:
        return split_units(self._value_texts)

    @cached_property
    def _parsed_quantities(self) -> ParsedNumbers:
        if self.declared_type == "number":
            return self._parsed_numbers
        texts = self._quantities.number_texts
        decimal_mark = self.options.decimal_mark
        if decimal_mark is None and not self.options.uses_semicolons and suggests_thousands_commas(texts):
            decimal_mark = "point"
        return self._parse_numbers(texts, decimal_mark)

    def _parse_numbers(self, texts: Any, decimal_mark: DecimalMark | None) -> ParsedNumbers:
        try:
            return parse_numbers(texts, decimal_mark, self.options.uses_semicolons)
        except AmbiguousDecimalError as error:
            self._raise_input_error(
                error.index, "could be an integer or a fraction; set data.read.decimal to point or comma"
            )

    def with_native_nulls(self) -> TextColumn:
        """Return a copy in which only an empty text or one in `data.read.missing` is a missing label."""
        return replace(self, options=replace(self.options, has_native_nulls=True))

    def get_decimal_mark(self) -> DecimalMark | None:
        """Return the decimal mark that was applied to the numbers, or None if none of them has a separator."""
        if self.infer_type() == "quantity":
            return self._parsed_quantities.decimal_mark
        return self._parsed_numbers.decimal_mark

    def find_symbol(self) -> str:
        """Return the currency symbol or percent sign of the numbers, or "" if there is none."""
        return find_symbol(self._value_texts)

    def get_excerpt(self, row: int) -> str:
        """Return the text of a row, truncated for a message."""
        return str(self.texts[self.codes[row]].as_py()[:_MAX_EXCERPT_CHARACTERS])

    def list_values(self) -> list[str]:
        """Return the distinct texts, except those that denote a missing number."""
        return list(self._value_texts.drop_null().to_pylist())

    def to_list(self) -> list[str]:
        """Return the original text of each row."""
        return list(self.texts.take(self.codes).to_pylist())

    def is_empty(self) -> bool:
        """Return whether every row has a missing label."""
        return bool(self._label_texts.null_count == len(self.texts))

    def compute_distinct_fraction(self) -> float:
        """Return the number of distinct texts over the number of rows with a label, or NaN for an empty column."""
        if self.is_empty():
            return np.nan
        is_present = np.asarray(self._label_texts.is_valid())
        return float(is_present.sum() / is_present[self.codes].sum())

    # Type inference

    def infer_type(self) -> InferredType:
        return self._inferred_type

    def infer_time_format(self) -> TimeFormat:
        return infer_time_format(self._value_texts)

    def resembles_numbers(self) -> bool:
        """Return whether the column has many distinct texts, of which most look like numbers, times or dates."""
        texts = self._value_texts.drop_null()[:1000]
        if self.declared_type or len(texts) <= 20:
            return False
        return bool(pc.mean(pc.match_substring_regex(texts, _NUMBER_LIKE)).as_py() > 0.8)

    def is_numeric(self) -> bool:
        """Return whether every value is an unambiguous number, so that later batches cannot change the type."""
        if self.declared_type or self._is_mostly_words():
            return False
        try:
            return not self._row_counts[np.isnan(self._numbers)].any() and not self._has_inexact_codes()
        except InputError:
            return False

    @cached_property
    def _inferred_type(self) -> InferredType:
        if self.declared_type:
            return self.declared_type
        if self._is_mostly_words():
            return "category"
        if self._is_mostly_dates():
            return "date"
        is_number = ~np.isnan(self._numbers)
        if not self._row_counts[~is_number].any():
            return "number" if is_number.any() and not self._has_inexact_codes() else "category"
        has_units = self._has_units()
        is_time = ~np.isnan(parse_times(self._value_texts, self.infer_time_format()))
        if self._is_dominant_type(is_time) and not (has_units and self._prefers_units(is_time)):
            return "time"
        if has_units:
            return "quantity"
        return "number" if self._is_dominant_type(is_number) else "category"

    def _is_mostly_words(self) -> bool:
        """Test a sample of the rows, which avoids parsing millions of names as numbers and as dates."""
        sample = self._value_texts.take(self.codes[:: max(len(self.codes) // 500, 1)]).drop_null()
        if len(sample) < 100:
            return False
        is_word = pc.and_not(
            pc.match_substring_regex(sample, r"^\pL"),
            pc.match_substring_regex(sample, _VALUE_WITH_LEADING_LETTER),
        )
        is_word = pc.and_not(is_word, pa.array(match_date_patterns(sample.to_pandas())))
        return bool(pc.mean(is_word).as_py() > 0.9)

    def _is_mostly_dates(self) -> bool:
        texts = self._value_texts.to_pandas()
        is_date = match_date_patterns(texts)
        if not self._is_dominant_type(is_date):
            return False
        # Codes such as 40-47-84 match the patterns too, so a sample is parsed.
        sample_seconds = parse_dates(texts[is_date][:50], day_first=True).seconds
        return bool(np.isnan(sample_seconds).mean() < 0.5)

    def _is_dominant_type(self, is_parsed: NDArray[np.bool_]) -> bool:
        """Return whether the column has the type of the texts in the mask `is_parsed`, and the others are errors."""
        valid_counts, invalid_counts = self._row_counts[is_parsed], self._row_counts[~is_parsed]
        distinct_valid_count = np.count_nonzero(valid_counts)
        # Many distinct numbers beside a few words such as "unknown" are not categories, however frequent the words.
        if distinct_valid_count > 20 and distinct_valid_count > 5 * np.count_nonzero(invalid_counts):
            return True
        row_count, invalid_row_count = self._row_counts.sum(), invalid_counts.sum()
        if valid_counts.sum() <= invalid_row_count:
            return False
        max_invalid_count = max(_MAX_INVALID_FRACTION * row_count, 1)
        if invalid_row_count <= max_invalid_count:
            return True
        if distinct_valid_count > 20 and invalid_row_count <= 0.2 * row_count:
            return True
        # Other values with digits, such as "A/5 2117" or ">20", suggest codes or ranges. Plain words do not.
        has_digits = np.asarray(pc.match_substring_regex(self._value_texts, r"\d").fill_null(False))
        return bool(
            distinct_valid_count > 10 and self._row_counts[has_digits & ~is_parsed].sum() <= max_invalid_count
        )

    def _has_inexact_codes(self) -> bool:
        """Return whether integers have too many digits to stay distinct as numbers."""
        is_long = np.abs(self._numbers) > MAX_EXACT_INTEGER
        if not is_long.any():
            return False
        long_texts = self._value_texts.filter(is_long)
        if not pc.all(pc.utf8_is_digit(long_texts)).as_py():
            return False
        return len(np.unique(add_remainders(self._numbers[is_long], long_texts))) < len(pc.unique(long_texts))

    def _has_units(self) -> bool:
        number_texts, units, is_spaced = self._quantities
        has_unit = units != ""
        distinct_units = set(units[has_unit])
        if not 0 < len(distinct_units) <= _MAX_UNITS or distinct_units <= {"st", "nd", "rd", "th"}:
            return False
        # Without a space, a few values such as 4G and 5G are codes, and so are seats such as 12A and 12B.
        number_count = len(pc.unique(number_texts.filter(has_unit)))
        if is_spaced[has_unit].mean() < 0.5:
            if number_count < 5 or has_unit.sum() > 1.5 * number_count:
                return False
        elif number_count < max(3, len(distinct_units) + 1):
            return False
        if self._row_counts[has_unit].sum() <= _MAX_INVALID_FRACTION * self._row_counts.sum():
            return False
        is_parsed = ~np.isnan(self._parsed_quantities.numbers)
        if not (is_parsed & has_unit).any():
            return False
        return self._is_dominant_type(is_parsed | self._find_bare_units(distinct_units))

    def _prefers_units(self, is_time: NDArray[np.bool_]) -> bool:
        """Decide between quantities and times: durations in one unit keep it, and `5 m` beside `2 km` is a length."""
        has_unit = self._quantities.units != ""
        if (is_time & ~has_unit).any():
            return False
        if (has_unit & ~is_time).any():
            return True
        units = set(self._quantities.units[has_unit])
        return len(units) == 1 and units.isdisjoint(("am", "pm"))

    def _find_bare_units(self, units: Collection[str]) -> NDArray[np.bool_]:
        """Return a mask of the texts that are a unit without a number, which is how templates render a null."""
        is_bare = np.zeros(len(self.texts), bool)
        indices = np.flatnonzero(np.asarray(self._quantities.number_texts.is_null()) & (self._row_counts > 0))
        is_bare[indices] = [
            normalize_unit(text) in units for text in self._value_texts.take(indices).to_pylist()
        ]
        return is_bare

    # Parsing

    def read_numbers(self, advice: str = "") -> NDArray[np.float64]:
        self._check_parsed(~np.isnan(self._numbers), "a number", advice)
        return self._expand_to_rows(self._numbers)

    def read_exact_numbers(self, advice: str = "") -> Numbers:
        """Parse as `read_numbers` does, but keep all the digits of long integers."""
        self._check_parsed(~np.isnan(self._numbers), "a number", advice)
        return self._expand_to_rows(add_remainders(self._numbers, self._value_texts))

    def read_seconds(self, time_format: TimeFormat, advice: str = "") -> NDArray[np.float64]:
        """Parse times of day and durations."""
        seconds = parse_times(self._value_texts, time_format)
        if time_format == "seconds":
            seconds = np.where(np.isnan(seconds), self._numbers, seconds)
        self._check_parsed(~np.isnan(seconds), "a time of day or a duration", advice)
        return seconds[self.codes]

    def read_quantities(self, units: list[str] | None = None, advice: str = "") -> dict[str, Numbers]:
        """Return the numbers of each unit, with NaN in the rows of the other units.

        Args:
            units: The allowed units. By default, those of the column in descending order of frequency.
        """
        numbers, text_units = self._parsed_quantities.numbers, self._quantities.units
        # A zero needs no unit.
        needs_unit = ~np.isnan(numbers) & ((numbers != 0) | (text_units != ""))
        if units is None:
            row_counts = pd.Series(self._row_counts[needs_unit]).groupby(text_units[needs_unit]).sum()
            units = list(row_counts.sort_values(ascending=False, kind="stable").index)
        if "" not in units:
            takes_first_unit = (text_units == "") & (~needs_unit | (len(units) == 1))
            text_units = np.where(takes_first_unit, units[0], text_units)
        is_valid = (~np.isnan(numbers) & np.isin(text_units, units)) | self._find_bare_units(units)
        unit_names = " or ".join(repr(unit) for unit in units if unit)
        self._check_parsed(is_valid, f"a number in {unit_names}", advice)
        return {unit: self._expand_to_rows(np.where(text_units == unit, numbers, np.nan)) for unit in units}

    def read_dates(self, day_first: bool | None = None, advice: str = "") -> ParsedDates:
        """Parse dates. `day_first` applies if neither the dates nor `data.read.dayFirst` determine the order."""
        if self.options.read_options.day_first is not None:
            day_first = self.options.read_options.day_first
        texts = self._value_texts.to_pandas()
        if day_first is None and (index := find_year_first_date(texts)) is not None:
            self._raise_input_error(
                index,
                "could have the year first; write years with four digits, or set data.read.dayFirst to true or "
                "false if the year comes last",
            )
        if (index := find_ambiguous_century(texts)) is not None:
            self._raise_input_error(index, "could be in the 1900s or the 2000s; write years with four digits")
        try:
            dates = parse_dates(texts, day_first)
        except AmbiguousDateError as error:
            self._raise_input_error(
                error.index, "could have the day or the month first; set data.read.dayFirst to true or false"
            )
        self._check_parsed(~np.isnan(dates.seconds), "a date", advice)
        return ParsedDates(dates.seconds[self.codes], dates.day_first)

    def read_labels(self) -> Labels:
        """Parse labels. Texts that are equal after `normalize_name` have the same code."""
        read_options = self.options.read_options
        missing_keys = {normalize_name(marker) for marker in read_options.missing or ()}
        keys = np.full(len(self.texts), None, object)
        for index, text in enumerate(self._label_texts.to_pylist()):
            if text is not None:
                key = normalize_name(text, read_options.case_sensitive)
                if key not in missing_keys:
                    keys[index] = key
        label_codes, distinct_keys = pd.factorize(keys, sort=True)
        return Labels(label_codes[self.codes], list(distinct_keys))

    def find_spellings(self, labels: Labels, rows: RowIndices) -> dict[int, str]:
        """Return the most frequent spelling of each label in `rows`, by ascending label code."""
        row_counts = np.bincount(self.codes[rows], minlength=len(self.texts))
        label_codes = np.full(len(self.texts), -1)
        label_codes[self.codes[rows]] = labels.codes[rows]
        texts = self._label_texts.to_pylist()
        by_frequency = sorted(
            (row_counts[index], strip_padding(texts[index]), int(label_codes[index]))
            for index in np.flatnonzero(label_codes >= 0)
        )
        self._check_letter_case({spelling for _, spelling, _ in by_frequency if len(spelling) == 1})
        # A more frequent spelling comes later, and overwrites the others.
        spellings = {label_code: spelling for _, spelling, label_code in by_frequency}
        return dict(sorted(spellings.items()))

    def _check_letter_case(self, letters: set[str]) -> None:
        """Require `data.read.caseSensitive` if many one-letter labels occur in both cases."""
        paired_letters = sorted(
            letter for letter in letters if letter.islower() and letter.upper() in letters
        )
        if len(paired_letters) > 3 and self.options.read_options.case_sensitive is None:
            example = paired_letters[0]
            raise InputError(
                f"column {self.name!r} has both {example!r} and {example.upper()!r}, and {len(paired_letters) - 1} "
                "more such pairs; set data.read.caseSensitive to true if they differ in meaning, or else to false"
            )

    def _expand_to_rows(self, numbers: Numbers) -> Numbers:
        """Map a number for each distinct text to one for each row, and mask those in `data.read.missing`."""
        is_missing = np.isin(numbers, self.options.missing_numbers)
        return np.asarray(np.where(is_missing, np.nan, numbers)[self.codes])

    def _check_parsed(self, is_parsed: NDArray[np.bool_], expected: str, advice: str) -> None:
        """Raise InputError for the first row whose text is neither in the mask `is_parsed` nor a missing value."""
        is_invalid = ~is_parsed & (self._row_counts > 0)
        if not is_invalid.any():
            self._check_one_currency()
            return
        problem = f"is not {expected}"
        other_count = int(self._row_counts[is_invalid].sum()) - 1
        if other_count:
            problem += f" (nor are {other_count:,} more values)"
        self._raise_input_error(
            int(self.codes[is_invalid[self.codes].argmax()]),
            f"{problem}. Correct it, or list it in data.read.missing if it denotes a missing value{advice}",
        )

    def _check_one_currency(self) -> None:
        if (index := find_second_currency(self._value_texts)) is not None:
            self._raise_input_error(
                index, "has another currency symbol than earlier rows; convert the column to one currency"
            )

    def _raise_input_error(self, text_index: int, problem: str) -> NoReturn:
        row = int(np.argmax(self.codes == text_index))
        raise InputError(
            f"{self.describe_row(row)}, column {self.name!r}: {self.get_excerpt(row)!r} {problem}"
        ) from None
