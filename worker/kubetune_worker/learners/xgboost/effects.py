"""Find the parameters that XGBoost would ignore, so that none is tuned without having an effect."""

from collections.abc import Callable
from typing import Any

from kubetune_core.records import Params
from kubetune_core.spec.space import Parameter
from kubetune_worker.data.dataset import Schema
from kubetune_worker.learners.xgboost import objectives
from kubetune_worker.search_space.space import Dimension

_COLUMN_SAMPLING = ("colsample_bytree", "colsample_bylevel", "colsample_bynode")


def find_unmet_requirement(
    name: str, space: dict[str, Parameter], fixed_params: Params, schema: Schema, uses_impact: bool
) -> str | None:
    """Describe when the tuned parameter `name` has no effect, if that can happen. All names are canonical."""

    # It decides whether another parameter is active.
    if any(name in parameter.when for parameter in space.values()):
        return None

    def holds_for_all(other_name: str, condition: Callable[[Any], bool]) -> bool:
        return all(map(condition, _list_values(other_name, space[name], space, fixed_params)))

    def has_objective(*expected: str) -> bool:
        return holds_for_all(
            "objective", lambda value: objectives.get_objective({"objective": value}, schema.task) in expected
        )

    def is_below_one(other_name: str) -> bool:
        return holds_for_all(other_name, lambda value: value is not None and float(value) < 1)

    is_binned = holds_for_all("tree_method", lambda method: method != "exact")
    has_dropout = holds_for_all("rate_drop", bool) or holds_for_all("one_drop", bool)
    has_categories = not uses_impact and any(column.kind == "category" for column in schema.columns)
    requirements = [
        (("verbosity", "max_cached_hist_node"), False, "on the model"),
        (("multi_strategy",), schema.task == "multiclass", "without a multiclass task"),
        (("scale_pos_weight",), schema.task == "binary", "without a binary task"),
        (_COLUMN_SAMPLING, len(schema.columns) > 1 or uses_impact, "on a table with one feature"),
        (("max_cat_to_onehot", "max_cat_threshold"), has_categories, "without natively encoded categories"),
        (("max_bin", "max_leaves", "grow_policy", "colsample_bynode"), is_binned, "with tree_method exact"),
        (
            ("grow_policy",),
            "max_leaves" in space or bool(fixed_params.get("max_leaves")),
            "without max_leaves",
        ),
        (("sample_type", "normalize_type", "skip_drop"), has_dropout, "without rate_drop or one_drop"),
        (("sampling_method",), is_below_one("subsample"), "unless subsample is below 1"),
        (("booster",), False, "unless rate_drop is conditional on it, since dart is gbtree with dropout"),
        (
            ("seed",),
            has_dropout or any(map(is_below_one, ("subsample", *_COLUMN_SAMPLING))),
            "without row or column sampling",
        ),
        *(
            ((parameter,), has_objective(objective), f"unless objective is {objective}")
            for objective, parameter in objectives.LOSS_PARAMETERS.items()
        ),
    ]
    return next((reason for names, is_met, reason in requirements if name in names and not is_met), None)


def _list_values(name: str, child: Parameter, space: dict[str, Parameter], fixed_params: Params) -> list[Any]:
    """Return the values that `name` may have while `child` is active. For a range, return its midpoint."""
    if name in child.when:
        return Dimension(name, child).when[name]
    if name not in space:
        return [fixed_params.get(name)]
    dimension = Dimension(name, space[name])
    values = dimension.choices or [dimension.decode(0.5)]
    is_always_active = all(
        parent in child.when and all(value in allowed for value in child.when[parent])
        for parent, allowed in space[name].when.items()
    )
    return values if is_always_active else [*values, None]
