"""Fit the encoding of one table column as features, and apply fitted encodings to another table."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from kubetune_core.errors import InputError
from kubetune_worker.data.dataset import Column, DatePart, RowIndices, WarningHandler
from kubetune_worker.data.encoding.levels import encode_levels
from kubetune_worker.data.encoding.scaling import apply_scaling, fit_scaling, needs_exact_integers
from kubetune_worker.data.io.table import Table, format_category_advice
from kubetune_worker.data.parsing.dates import extract_date_part
from kubetune_worker.data.parsing.exact_integers import Numbers
from kubetune_worker.data.parsing.text_column import InferredType, TextColumn

# Each level is a bin in every histogram that XGBoost builds.
MAX_LEVELS = 10_000


class Feature(NamedTuple):
    column: Column
    # One value for each row of the table.
    values: Numbers


def fit_features(
    name: str,
    values: Numbers | TextColumn,
    column_type: InferredType,
    train_rows: RowIndices,
    warn: WarningHandler,
) -> list[Feature]:
    """Return the features of one table column.

    Only `train_rows` determine the categories and the date parts, so the holdout is encoded as new rows are.
    """
    if not isinstance(values, TextColumn):
        # A typed duration has already been converted to seconds.
        column = Column(name=name, kind="number", time_format="seconds" if column_type == "time" else None)
        return [_fit_numeric_feature(column, values)]
    if column_type == "date":
        return _fit_date_features(name, values, train_rows)
    if column_type == "time":
        time_format = values.infer_time_format()
        seconds = values.read_seconds(time_format, format_category_advice(name))
        return [_fit_numeric_feature(Column(name=name, kind="number", time_format=time_format), seconds)]
    if column_type == "quantity":
        return _fit_quantity_features(name, values, warn)
    return [_fit_category_feature(name, values, train_rows, warn)]


def _fit_numeric_feature(column: Column, numbers: Numbers) -> Feature:
    scaling = fit_scaling(numbers)
    values = apply_scaling(numbers, scaling).astype(np.float32, copy=False)
    return Feature(column.replace(scaling=scaling), values)


def _fit_date_features(name: str, text_column: TextColumn, train_rows: RowIndices) -> list[Feature]:
    seconds, day_first = text_column.read_dates(advice=format_category_advice(name))
    features = []
    for part in get_args(DatePart):
        values = extract_date_part(seconds, part)
        if part == "time" or np.fmin.reduce(values[train_rows]) < np.fmax.reduce(values[train_rows]):
            column = Column(name=f"{name}.{part}", kind="number", date=name, part=part, day_first=day_first)
            features.append(_fit_numeric_feature(column, values))
    return features


def _fit_quantity_features(name: str, text_column: TextColumn, warn: WarningHandler) -> list[Feature]:
    values_by_unit = text_column.read_quantities(advice=format_category_advice(name))
    has_several_units = len(values_by_unit) > 1
    features = []
    for unit, values in values_by_unit.items():
        feature_name = f"{name}.{unit}" if unit and has_several_units else name
        column = Column(name=feature_name, kind="number", quantity=name, unit=unit)
        features.append(_fit_numeric_feature(column, values))
    if has_several_units:
        feature_names = [feature.column.name for feature in features]
        warn(f"Column {name!r} has several units, each of which is a feature: {feature_names}.")
    return features


def _fit_category_feature(
    name: str, text_column: TextColumn, train_rows: RowIndices, warn: WarningHandler
) -> Feature:
    labels = text_column.read_labels()
    levels = text_column.find_spellings(labels, train_rows)
    if len(levels) > MAX_LEVELS:
        warn(
            f"Column {name!r} has {len(levels):,} categories. "
            f"All but the {MAX_LEVELS:,} most frequent are treated as missing."
        )
        # The shift drops code -1, which is a missing value.
        row_counts = np.bincount(labels.codes[train_rows] + 1)[1:]
        most_frequent_codes = np.argsort(-row_counts, kind="stable")[:MAX_LEVELS]
        levels = {code: levels[code] for code in sorted(most_frequent_codes.tolist())}
    # The extra last entry is for code -1.
    level_indices = np.full(len(labels.keys) + 1, np.nan, np.float32)
    level_indices[list(levels)] = np.arange(len(levels))
    return Feature(
        Column(name=name, kind="category", levels=list(levels.values())), level_indices[labels.codes]
    )


def transform_features(
    table: Table, columns: Sequence[Column], table_names: Mapping[str, str], warn: WarningHandler
) -> list[Feature]:
    """Compute the values of fitted `columns` for the rows of `table`.

    Args:
        table_names: For each `Column.source`, the name of the matching column in `table`.
    """
    features = []
    date_seconds = _read_date_columns(table, columns, table_names)
    for column in columns:
        name = table_names[column.source]
        table_values = table.columns[name]
        is_duration = table.value_types.get(name) == "timedelta64"
        if table.value_types.get(name) == "floating" and needs_exact_integers(column.scaling):
            raise InputError(
                f"column {name!r} of {table.origin} holds floats, which have lost the last digits of the integers "
                "that the model was trained on; load it with an integer dtype, such as Int64, or as text"
            )
        if not isinstance(table_values, TextColumn):
            values = table_values
        elif column.part:
            values = extract_date_part(date_seconds[column.source], column.part)
        elif column.time_format:
            values = table_values.read_seconds("seconds" if is_duration else column.time_format)
        elif column.unit is not None:
            if is_duration:
                raise InputError(
                    f"column {name!r} of {table.origin} holds durations; expected numbers in {column.unit!r}"
                )
            units = [other.unit or "" for other in columns if other.quantity == column.quantity]
            values = table_values.read_quantities(units)[column.unit]
        elif column.kind == "number":
            values = table_values.read_exact_numbers()
        else:
            values = _transform_categories(table_values, column, table.origin, warn)
        features.append(Feature(column, apply_scaling(values, column.scaling)))
    return features


def _transform_categories(
    text_column: TextColumn, column: Column, origin: str, warn: WarningHandler
) -> NDArray[np.float64]:
    codes, is_unseen = encode_levels(text_column, column.levels)
    if is_unseen.any():
        example = text_column.get_excerpt(int(is_unseen.argmax()))
        warn(
            f"Column {column.name!r} of {origin} has categories that were not seen in training, such as "
            f"{example!r}, in {is_unseen.sum():,} of {len(codes):,} rows. They are treated as missing."
        )
    return codes


def _read_date_columns(
    table: Table, columns: Sequence[Column], table_names: Mapping[str, str]
) -> dict[str, NDArray[np.float64]]:
    """Return the seconds since 1970 of each source column of dates.

    Ambiguous dates have the day and month order of training, unless another column shows that it has changed.
    """
    fitted_orders = {column.source: column.day_first for column in columns if column.part}
    text_columns = {source: table.get_text_column(table_names[source]) for source in fitted_orders}
    dates = {
        source: text_columns[source].read_dates(day_first) for source, day_first in fitted_orders.items()
    }
    new_orders = {parsed.day_first for parsed in dates.values()} - {None, *fitted_orders.values()}
    if len(new_orders) == 1:
        day_first = new_orders.pop()
        dates = {source: text_column.read_dates(day_first) for source, text_column in text_columns.items()}
    return {source: parsed.seconds for source, parsed in dates.items()}
