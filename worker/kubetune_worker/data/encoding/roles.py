"""Resolve the role of each column, and read the weight, group and order columns."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kubetune_core.errors import InputError, format_suggestion
from kubetune_core.spec.data import GROUP_BY_DUPLICATE_ROWS, ColumnType, Data, Validation
from kubetune_worker.data.dataset import RowIndices
from kubetune_worker.data.io.table import ReadMode, Table
from kubetune_worker.data.parsing.exact_integers import MAX_FLOAT64_INTEGER
from kubetune_worker.data.parsing.text_column import TextColumn

_READ_MODE_BY_TYPE: dict[ColumnType | None, ReadMode] = {
    None: "infer",
    "number": "numbers",
    "category": "text",
    "date": "text",
}


@dataclass(frozen=True)
class ColumnRoles:
    """The columns that the spec refers to, by their names in the table's header."""

    target: str
    weight: str | None
    group: str | None
    order: str | None
    features: list[str]
    # `data.keep` and `data.types`.
    kept: set[str]
    types: dict[str, ColumnType]

    def choose_read_modes(self, table: Table) -> dict[str, ReadMode]:
        """Return the argument of `table.read_columns`."""
        read_modes: dict[str, ReadMode] = {}
        if table.sparse is None:
            read_modes = {name: _READ_MODE_BY_TYPE[self.types.get(name)] for name in self.features}
        for name in (self.target, self.weight, self.group, self.order):
            if name:
                read_modes[name] = "text"
        return read_modes


def find_roles(table: Table, data: Data, validation: Validation) -> ColumnRoles:
    """Match the spec's column names to the table's header. Raise InputError if one is absent or has two roles."""

    def find_optional_column(name: str | None, setting: str) -> str | None:
        return None if name is None else table.header.find_column(name, setting)

    def find_columns(names: Iterable[str], setting: str) -> list[str]:
        return [table.header.find_column(name, setting) for name in names]

    target = _find_target(table, data)
    weight = find_optional_column(data.weight, "data.weight")
    group = None
    if validation.group_by != GROUP_BY_DUPLICATE_ROWS:
        group = find_optional_column(validation.group_by, "validation.groupBy")
    order = find_optional_column(validation.order_by, "validation.orderBy")
    dropped = set(find_columns(data.drop, "data.drop"))
    kept = set(find_columns(data.keep, "data.keep"))
    types = dict(zip(find_columns(data.types, "data.types"), data.types.values(), strict=True))

    for setting, name in {
        "data.weight": weight,
        "validation.groupBy": group,
        "validation.orderBy": order,
    }.items():
        if name == target:
            raise InputError(f"{setting}: {name!r} is the target")
        if name in kept:
            raise InputError(f"data.keep: {name!r} is used as {setting}, so it cannot be a feature")
    if target in dropped:
        raise InputError(f"data.drop: {target!r} is the target")
    if dropped & kept:
        raise InputError(f"{min(dropped & kept)!r} is in both data.drop and data.keep")
    role_names = {target, weight, group, order}
    if table.sparse is not None and (types or not role_names.isdisjoint(table.sparse_names)):
        raise InputError(
            f"{table.origin} is sparse, so its columns can only be numeric features, or be dropped"
        )
    features = [name for name in table.header.names if name not in dropped and name not in role_names]
    return ColumnRoles(target, weight, group, order, features, kept, types)


def _find_target(table: Table, data: Data) -> str:
    # A LIBSVM file has no column names, so any `data.target` refers to its label.
    if table.sparse is not None and table.default_target and data.target not in table.header.names:
        return table.default_target
    if data.target is not None:
        return table.header.find_column(data.target, "data.target")
    if table.default_target:
        return table.default_target
    raise InputError(
        f"data.target (--target) must name the column to predict; {format_suggestion('', table.header.names)}"
    )


def read_weights(column: TextColumn, rows: RowIndices) -> NDArray[np.float64]:
    weights = column.read_numbers()[rows]
    is_valid = (weights >= 0) & np.isfinite(weights)
    _check_rows(is_valid, column, rows, "a weight must be finite and at least 0")
    return weights


def read_groups(column: TextColumn, rows: RowIndices) -> NDArray[np.intp]:
    """Return a group code for each row. A row with a missing value is a separate group."""
    labels = column.read_labels()
    groups = labels.codes[rows]
    return np.where(groups < 0, len(labels.keys) + np.arange(len(rows)), groups)


def read_times(
    column: TextColumn, rows: RowIndices, declared_type: ColumnType | None, validation: Validation
) -> NDArray[np.float64]:
    """Return each row's sort key for `validation.orderBy`, as described at `Dataset.times`."""
    column_type = declared_type or column.infer_type()
    if column_type == "category":
        raise InputError(
            f"validation.orderBy: {column.name!r} must hold dates or numbers, "
            f"got values such as {column.get_excerpt(rows[0])!r}"
        )
    if column_type in ("number", "quantity") and validation.gap_seconds:
        raise InputError(
            f"validation.gap is a duration, but {column.name!r} holds no dates; set it to a number of rows"
        )
    all_times = column.read_dates().seconds if column_type == "date" else read_numeric_values(column)
    times = all_times[rows]
    _check_rows(np.isfinite(times), column, rows, "validation.orderBy needs a value in every row")
    if column_type == "number" and np.abs(times).max() >= MAX_FLOAT64_INTEGER:
        # Only the order matters, and ranks preserve it where float64 would merge values or overflow.
        return np.unique(column.read_exact_numbers()[rows], return_inverse=True)[1].astype(np.float64)
    return times


def read_numeric_values(column: TextColumn, advice: str = "") -> NDArray[np.float64]:
    """Return one number for each row of a column of plain numbers, numbers in one unit, or times in seconds."""
    column_type = column.infer_type()
    if column_type == "time":
        return column.read_seconds(column.infer_time_format(), advice)
    if column_type != "quantity":
        return column.read_numbers(advice)
    values_by_unit = column.read_quantities(advice=advice)
    if len(values_by_unit) > 1:
        raise InputError(
            f"column {column.name!r} has the units {list(values_by_unit)}; convert its values to one unit"
        )
    return next(iter(values_by_unit.values()))


def _check_rows(is_valid: NDArray[np.bool_], column: TextColumn, rows: RowIndices, requirement: str) -> None:
    if not is_valid.all():
        row = int(rows[is_valid.argmin()])
        raise InputError(
            f"{column.describe_row(row)}, column {column.name!r}: {requirement}, got {column.get_excerpt(row)!r}"
        )
