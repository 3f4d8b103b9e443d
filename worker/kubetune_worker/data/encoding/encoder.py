"""Encode tables as feature matrices, identically in training and in prediction."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from kubetune_core.errors import InputError
from kubetune_core.spec.data import ReadOptions
from kubetune_worker.data.dataset import Column, Matrix, RowIndices, Schema, WarningHandler, ignore_warning
from kubetune_worker.data.encoding.features import transform_features
from kubetune_worker.data.encoding.matrices import (
    align_sparse_columns,
    build_dense_matrix,
    build_sparse_matrix,
)
from kubetune_worker.data.encoding.roles import ColumnRoles
from kubetune_worker.data.encoding.selection import select_features
from kubetune_worker.data.encoding.target import Target
from kubetune_worker.data.io.table import ReadMode, Table

# The fields of `data.read` that describe values. The others describe one file, and do not apply to new ones.
_INHERITED_READ_OPTIONS = {"decimal", "day_first", "missing", "case_sensitive"}


@dataclass(frozen=True)
class TableEncoder:
    """Converts the columns of a table to float32 features.

    `fit` makes every decision about a table and stores it in `schema`: which columns are features, and their
    types, categories, units, time formats, date orders, decimal marks and scalings. `transform` applies those
    decisions and infers no column type or encoding. It departs from a stored decimal mark or date order only if
    the new table has values that contradict it.
    """

    schema: Schema

    @classmethod
    def fit(
        cls,
        table: Table,
        roles: ColumnRoles,
        target: Target,
        rows: RowIndices,
        train_rows: RowIndices,
        warn: WarningHandler = ignore_warning,
    ) -> tuple[Self, Matrix]:
        """Fit an encoder to a table whose columns have been read.

        Args:
            rows: The indices of the table rows that have a target.
            train_rows: The subset of `rows` that determines the categories and the date parts.

        Returns:
            The encoder, and the features of `rows`, so that the table is parsed only once.
        """
        selected = select_features(table, roles, rows, train_rows, warn)
        decimal_marks = table.decimal_marks | selected.decimal_marks
        for name in (roles.target if target.is_numeric else None, roles.weight):
            if name and (decimal_mark := table.get_text_column(name).get_decimal_mark()):
                decimal_marks[name] = decimal_mark
        read_options = table.options.read_options.model_dump(by_alias=False, include=_INHERITED_READ_OPTIONS)
        schema = Schema(
            columns=selected.columns,
            target=roles.target,
            task=target.task,
            classes=target.classes,
            sparse=table.sparse is not None,
            read=ReadOptions(**read_options),
            decimals=decimal_marks,
            semicolons=table.options.uses_semicolons,
            symbols=None if table.sparse is not None else _find_symbols(table, selected.columns),
            label_type=table.value_types.get(roles.target) if target.classes else None,
        )
        return cls(schema), selected.matrix

    def transform(
        self, table: Table, text_columns: Sequence[str] = (), warn: WarningHandler = ignore_warning
    ) -> Matrix:
        """Read an unread table, and return the features of all its rows.

        Args:
            text_columns: Further columns to read, for `table.get_text_column`.
        """
        schema = self.schema
        if table.sparse is not None and not schema.sparse:
            raise InputError(
                f"{table.origin} is sparse, but the model was trained on a table with named columns"
            )
        dense_columns = schema.columns if table.sparse is None else []
        table_names = {column.source: table.header.find_column(column.source) for column in dense_columns}
        read_modes = {table_names[column.source]: _choose_read_mode(column) for column in dense_columns}
        numeric_sources = _find_numeric_sources(dense_columns)
        table.inherit_decimal_marks(schema)
        table.read_columns(read_modes | dict.fromkeys(text_columns, "text"))
        for warning in table.warnings:
            warn(warning)
        if schema.symbols is not None:
            for name, table_name in table_names.items():
                if name in numeric_sources:
                    _check_symbol(table, table_name, schema.symbols.get(name, ""), warn)

        if table.sparse is not None:
            matrix = align_sparse_columns(table.sparse, table.sparse_names, schema.columns)
            return build_sparse_matrix(matrix, schema.columns, warn)
        if schema.sparse:
            # `build_sparse_matrix` applies the scalings, since zeros must stay unscaled.
            unscaled_columns = [column.replace(scaling=None) for column in schema.columns]
            features = transform_features(table, unscaled_columns, table_names, warn)
            matrix = np.column_stack([feature.values for feature in features])
            return build_sparse_matrix(matrix, schema.columns, warn)
        features = transform_features(table, schema.columns, table_names, warn)
        return build_dense_matrix(features, np.arange(table.row_count), warn)


def _find_numeric_sources(columns: Sequence[Column]) -> set[str]:
    return {
        column.source
        for column in columns
        if column.kind == "number" and not (column.part or column.time_format)
    }


def _find_symbols(table: Table, columns: Sequence[Column]) -> dict[str, str]:
    return {
        name: symbol for name in sorted(_find_numeric_sources(columns)) if (symbol := table.find_symbol(name))
    }


def _check_symbol(table: Table, name: str, fitted_symbol: str, warn: WarningHandler) -> None:
    """Reject another symbol than in training, and warn if only one of the tables has percent signs."""
    symbol = table.find_symbol(name)
    if symbol == fitted_symbol:
        return
    if symbol and fitted_symbol:
        raise InputError(
            f"column {name!r} of {table.origin} is in {symbol!r}, but the model was trained on {fitted_symbol!r}; "
            "convert its values"
        )
    if "%" in (symbol, fitted_symbol):
        warn(
            f"Column {name!r} has percent signs in only one of {table.origin} and the training data. "
            "12% is read as 0.12, so the numbers without the sign must be fractions."
        )


def _choose_read_mode(column: Column) -> ReadMode:
    if column.kind == "category" or column.part or column.quantity or column.time_format:
        return "text"
    return "exact" if column.scaling else "numbers"
