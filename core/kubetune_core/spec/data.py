"""The sections `data` and `validation`: the training table and its splits."""

from contextlib import suppress
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, TypeAdapter, WithJsonSchema, field_validator, model_validator

from kubetune_core.spec.base import Duration, Location, Name, Section, format_duration

Task = Literal["binary", "multiclass", "regression"]
Format = Literal["csv", "parquet", "excel", "arff", "libsvm"]
ColumnType = Literal["number", "category", "date"]
Names = Annotated[list[Name], Field(max_length=1000)]

# The value of `groupBy` that groups the rows which are equal in every feature.
GROUP_BY_DUPLICATE_ROWS = "*"


def _convert_boolean_label(label: Any) -> Any:
    return str(label).lower() if isinstance(label, bool) else label


Label = Annotated[
    Name,
    BeforeValidator(_convert_boolean_label),
    WithJsonSchema({"x-kubernetes-int-or-string": True, "maxLength": 253}),
]


class ReadOptions(Section):
    """File parsing options. They are needed only if detection is ambiguous, which an error message reports."""

    format: Format | None = None
    """The file format. Default: from the file extension, otherwise csv."""
    encoding: Annotated[str, Field(min_length=1, max_length=40)] | None = None
    """The text encoding, such as shift_jis. Default: UTF-8, UTF-16 or Windows-1252, as detected."""
    separator: Annotated[str, Field(min_length=1, max_length=1)] | None = None
    """The field delimiter. Default: comma, semicolon, tab, vertical bar or space, as detected."""
    header_line: int | None = Field(default=None, ge=1, le=1000)
    """The 1-based line number of the header. Default: the first complete line that contains the target's name."""
    sheet: Name | None = None
    """The sheet of a workbook. Default: the first sheet that has the target column."""
    decimal: Literal["point", "comma"] | None = None
    """The decimal separator in ambiguous numbers such as 1,234 and 1.234. Default: inferred from other numbers."""
    day_first: bool | None = None
    """Whether an ambiguous date such as 01/02/2024 has the day first. Default: inferred from the column."""
    missing: Annotated[list[Label], Field(max_length=100)] | None = None
    """Strings that mean a missing value, besides an empty cell. Default: NA, N/A, #N/A, NaN, null, ? and similar."""
    case_sensitive: bool | None = None
    """Whether labels that differ only in letter case are distinct. Default: false."""

    @field_validator("separator")
    @classmethod
    def _validate_separator(cls, separator: str) -> str:
        if not separator.isascii() or separator in '"\r\n\0':
            raise ValueError(
                f"expected an ASCII character other than a quote or a newline, got {separator!r}"
            )
        return separator


class Data(Section):
    """The training table."""

    source: Location | None = None
    """A file, a directory of part files, a URL (s3, gs, https), `openml://ID` or `sklearn://NAME`.
    A relative path is resolved against `volume` in a cluster, and against this file's directory locally.
    In a federation, each party has its own source instead."""
    volume: Name | None = None
    """The PersistentVolumeClaim that holds the data. Ignored locally."""
    target: Name | None = None
    """The column to predict. Quote it: kubectl reads a bare y or yes as a boolean."""
    positive: Label | None = None
    """The positive class of a binary task. Default: the rarer class."""
    task: Task | None = None
    """Default: inferred from the target, and reported."""
    weight: Name | None = None
    """The column of sample weights, for training and scoring. It is not a feature."""
    drop: Names = []
    """Columns to exclude from the features."""
    keep: Names = []
    """Columns to use as features even if they are detected as an identifier or as leaking the target."""
    types: dict[Name, ColumnType] = Field(default={}, max_length=1000)
    """The types of columns by name, such as category for numeric codes. Default: inferred."""
    read: ReadOptions = ReadOptions()
    """File parsing options, for cases in which detection is ambiguous."""


class Validation(Section):
    """How rows are split into folds and a holdout."""

    holdout: float = Field(default=0.2, ge=0, lt=1)
    """The fraction of rows that is held out for reporting and never influences the search. 0 disables it."""
    holdout_source: Location | None = None
    """A separate table to use as the holdout instead of a fraction of the rows. Same syntax as `data.source`."""
    folds: int = Field(default=3, ge=2, le=100)
    """The number of cross-validation folds."""
    holdout_for: Literal["incumbents", "all"] = "incumbents"
    """Which evaluations are also scored on the holdout."""
    group_by: Name | None = None
    """Rows that share this column's value stay on one side of every split. It is not a feature.
    The value "*" groups the rows that are equal in every feature."""
    order_by: Name | None = None
    """A column of dates or numbers. Every split trains on earlier rows and scores later ones. It is not a feature."""
    gap: Annotated[int | str, WithJsonSchema({"x-kubernetes-int-or-string": True, "maxLength": 32})] = 0
    """With `orderBy`, the gap between training and scored rows: a number of rows, or a duration such as 7d."""
    refit_on_all: bool = False
    """After scoring the holdout, refit the saved model on all rows, including the holdout."""

    @field_validator("gap", mode="before")
    @classmethod
    def _parse_gap(cls, gap: Any) -> int | str:
        if str(gap).isdecimal() and len(str(gap)) <= 9:
            return int(gap)
        if isinstance(gap, str) and gap[-1:].isalpha():
            with suppress(ValueError):
                return format_duration(TypeAdapter(Duration).validate_python(gap))
        raise ValueError(
            f"expected a number of rows, or a duration such as 12h or 7d of up to 366d, got {gap!r}"
        )

    @model_validator(mode="after")
    def _validate_gap_has_order(self) -> Self:
        if self.gap and not self.order_by:
            raise ValueError("gap needs orderBy")
        return self

    @property
    def gap_seconds(self) -> float | None:
        """The gap in seconds, or None if it is a number of rows."""
        return float(self.gap.removesuffix("s")) if isinstance(self.gap, str) else None
