"""Convert the columns in monotone and interaction constraints to XGBoost's feature indexes."""

import ast
from typing import Any

from kubetune_core.errors import InputError, format_suggestion
from kubetune_core.records import Params
from kubetune_worker.data.dataset import Schema


def resolve_constraints(params: Params, schema: Schema, uses_impact: bool) -> Params:
    # Impact encoding replaces a category by one feature for each class of a multiclass task.
    category_width = len(schema.classes) if uses_impact and schema.task == "multiclass" else 1
    column_of_feature = [
        index
        for index, column in enumerate(schema.columns)
        for _ in range(category_width if column.kind == "category" else 1)
    ]
    resolved = dict(params)
    if "monotone_constraints" in params:
        signs = _resolve_signs(_parse_literal(params["monotone_constraints"]), schema, uses_impact)
        resolved["monotone_constraints"] = tuple(signs[index] for index in column_of_feature)
    if "interaction_constraints" in params:
        groups = _resolve_groups(_parse_literal(params["interaction_constraints"]), schema)
        features = [
            [feature for feature, index in enumerate(column_of_feature) if index in group] for group in groups
        ]
        resolved["interaction_constraints"] = str(features) if features else ""
    return resolved


def _parse_literal(value: Any) -> Any:
    """Parse a constraint that is given as text, which XGBoost accepts, such as "(1,0)"."""
    if not isinstance(value, str):
        return value
    try:
        return ast.literal_eval(value or "()")
    except ValueError, SyntaxError:
        return value


def _resolve_signs(constraints: Any, schema: Schema, uses_impact: bool) -> list[int]:
    names = [column.name for column in schema.columns]
    if isinstance(constraints, int):
        constraints = [constraints]
    if isinstance(constraints, list | tuple) and len(constraints) <= len(names):
        constraints = dict(zip(names, constraints, strict=False))
    if not isinstance(constraints, dict) or any(sign not in (-1, 0, 1) for sign in constraints.values()):
        raise InputError(
            f"monotone_constraints: expected -1, 0 or 1 by feature name, or a list of at most {len(names)} of "
            f"them; got {constraints!r}"
        )
    if unknown_names := [name for name in constraints if name not in names]:
        name = unknown_names[0]
        raise InputError(
            f"monotone_constraints: there is no feature {name!r}; {format_suggestion(str(name), names)}"
        )
    for column in schema.columns:
        if constraints.get(column.name) and column.kind == "category" and not uses_impact:
            raise InputError(
                f"monotone_constraints: {column.name!r} is a category, which has no order; "
                "remove its constraint, or encode it as numbers"
            )
    return [int(constraints.get(name, 0)) for name in names]


def _resolve_groups(groups: Any, schema: Schema) -> list[set[int]]:
    if not isinstance(groups, list | tuple) or not all(isinstance(group, list | tuple) for group in groups):
        raise InputError(
            f"interaction_constraints: expected lists of feature names, such as [[a, b], [c]]; got {groups!r}"
        )
    return [{index for feature in group for index in _find_columns(feature, schema)} for group in groups]


def _find_columns(feature: Any, schema: Schema) -> list[int]:
    """Return the indexes of `feature`. The name of a date column stands for all features derived from it."""
    indexes = [
        index for index, column in enumerate(schema.columns) if feature in (index, column.name, column.source)
    ]
    if not indexes:
        names = [column.name for column in schema.columns]
        raise InputError(
            f"interaction_constraints: there is no feature {feature!r}; {format_suggestion(str(feature), names)}"
        )
    return indexes
