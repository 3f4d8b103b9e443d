"""Select the columns of a training table that become features, and fit their encodings."""

from collections.abc import Sequence
from typing import NamedTuple

from kubetune_core.errors import InputError
from kubetune_worker.data.dataset import Column, DecimalMark, Matrix, RowIndices, WarningHandler
from kubetune_worker.data.encoding.features import Feature, fit_features
from kubetune_worker.data.encoding.identifiers import is_identifier_column
from kubetune_worker.data.encoding.matrices import build_dense_matrix, build_sparse_matrix, fit_sparse_columns
from kubetune_worker.data.encoding.roles import ColumnRoles
from kubetune_worker.data.io.table import Table, format_category_advice
from kubetune_worker.data.parsing.exact_integers import Numbers
from kubetune_worker.data.parsing.names import deduplicate_names
from kubetune_worker.data.parsing.text_column import InferredType, TextColumn

_MAX_LISTED_NAMES = 10


class SelectedFeatures(NamedTuple):
    columns: list[Column]
    matrix: Matrix
    # The decimal marks of the numeric columns that the table had kept as text.
    decimal_marks: dict[str, DecimalMark]


def select_features(
    table: Table, roles: ColumnRoles, rows: RowIndices, train_rows: RowIndices, warn: WarningHandler
) -> SelectedFeatures:
    """Fit and encode every feature column of `table` that is neither empty nor an identifier.

    Args:
        rows: The indices of the table rows to encode.
        train_rows: The subset of `rows` that determines the categories and the date parts.
    """
    if table.sparse is not None:
        return _select_sparse_features(table, roles, rows, warn)
    features: list[Feature] = []
    decimal_marks: dict[str, DecimalMark] = {}
    empty_names, identifier_names = [], []
    for name in roles.features:
        values = table.columns[name]
        column_type: InferredType | None = roles.types.get(name)
        is_forced = name in roles.kept or column_type == "category"
        if isinstance(values, TextColumn):
            if values.is_empty() and name not in roles.kept:
                empty_names.append(name)
                continue
            column_type = column_type or values.infer_type()
            if column_type in ("number", "quantity") and (decimal_mark := values.get_decimal_mark()):
                decimal_marks[name] = decimal_mark
            if column_type == "number":
                values = values.read_exact_numbers(format_category_advice(name))
        elif table.value_types.get(name) == "timedelta64":
            column_type = "time"
        column_type = column_type or "number"
        if (
            column_type in ("number", "category")
            and not is_forced
            and is_identifier_column(name, values, rows)
        ):
            identifier_names.append(name)
            continue
        if column_type == "category" and name not in roles.types:
            _warn_about_unparsed_values(values, warn)
        features += fit_features(name, values, column_type, train_rows, warn)
    _warn_about_dropped_columns(empty_names, identifier_names, warn)
    if not features:
        raise _make_no_features_error(table, identifier_names)
    columns = _deduplicate_feature_names([feature.column for feature in features])
    return SelectedFeatures(columns, build_dense_matrix(features, rows, warn), decimal_marks)


def _select_sparse_features(
    table: Table, roles: ColumnRoles, rows: RowIndices, warn: WarningHandler
) -> SelectedFeatures:
    assert table.sparse is not None
    feature_names = set(roles.features)
    indices = [index for index, name in enumerate(table.sparse_names) if name in feature_names]
    if not indices:
        raise _make_no_features_error(table, [])
    matrix = table.sparse[rows][:, indices]
    columns = fit_sparse_columns(matrix, [table.sparse_names[index] for index in indices])
    return SelectedFeatures(columns, build_sparse_matrix(matrix, columns, warn), {})


def _deduplicate_feature_names(columns: list[Column]) -> list[Column]:
    """Rename derived features, such as `day.month`, whose names collide with those of table columns."""
    # Derived features come last, so that they get the suffix.
    indices = sorted(range(len(columns)), key=lambda index: columns[index].name != columns[index].source)
    names = dict(zip(indices, deduplicate_names(columns[index].name for index in indices), strict=True))
    return [column.model_copy(update={"name": names[index]}) for index, column in enumerate(columns)]


def _warn_about_unparsed_values(values: Numbers | TextColumn, warn: WarningHandler) -> None:
    if isinstance(values, TextColumn) and values.resembles_numbers():
        warn(
            f"Column {values.name!r} is read as categories, because values such as {values.list_values()[0][:80]!r} "
            "are in no supported format of numbers, times or dates. Convert them, or confirm it with "
            f"data.types: {{{values.name!r}: category}}."
        )


def _warn_about_dropped_columns(
    empty_names: Sequence[str], identifier_names: Sequence[str], warn: WarningHandler
) -> None:
    # A trailing separator on each line makes an unnamed empty column, which needs no warning.
    empty_names = [name for name in empty_names if not name.startswith("Unnamed: ")]
    if empty_names:
        warn(f"Dropped empty columns: {_format_names(empty_names)}.")
    if identifier_names:
        warn(
            f"Dropped identifier columns: {_format_names(identifier_names)}. "
            "To use one, add it to data.keep (--keep)."
        )


def _make_no_features_error(table: Table, identifier_names: Sequence[str]) -> InputError:
    message = f"{table.origin} has no column left to use as a feature"
    if identifier_names:
        message += f"; add {_format_names(identifier_names)} to data.keep unless it is only an identifier"
    return InputError(message)


def _format_names(names: Sequence[str]) -> str:
    text = ", ".join(repr(name[:80]) for name in names[:_MAX_LISTED_NAMES])
    if len(names) > _MAX_LISTED_NAMES:
        text += f" and {len(names) - _MAX_LISTED_NAMES:,} more"
    return text
