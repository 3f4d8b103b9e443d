"""Parameters that name or order classes. The user writes labels, and the estimator is fitted on class codes."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from kubetune_core.errors import InputError
from kubetune_worker.data.parsing.names import normalize_name, strip_padding
from kubetune_worker.learners.sklearn.aliases import join_path
from kubetune_worker.learners.sklearn.families import matches_class

# One value for each class, in the order of the sorted labels.
_ORDERED_PARAMETERS = ("priors", "class_prior")
_LABEL_PARAMETERS = ("constant", "pos_label", "outlier_label")
# kubectl turns a bare yes or no into a boolean, and in Python True equals 1.
_BOOLEAN_SPELLINGS = {
    "true": ("yes", "y", "on", "1"),
    "false": ("no", "n", "off", "0"),
    "1": ("true",),
    "0": ("false",),
}


def find_class_parameters(components: Mapping[str, Any]) -> list[str]:
    # The estimators inside these are fitted on binary subproblems, whose labels are always 0 and 1.
    binarized_prefixes = tuple(
        join_path(path, "estimator")
        for path, component in components.items()
        if matches_class(component, "OneVsRest|OneVsOne|OutputCode")
    )
    return [
        join_path(path, name)
        for path, component in components.items()
        for name in ("class_weight", *_ORDERED_PARAMETERS, *_LABEL_PARAMETERS)
        if name in component.get_params(deep=False) and not path.startswith(binarized_prefixes)
    ]


def encode_class_parameter(parameter_path: str, value: Any, classes: Sequence[str]) -> Any:
    """Convert a value that refers to class labels into one that refers to class codes."""
    name = parameter_path.rpartition("__")[2]
    if value is None or (name, str(value)) == ("outlier_label", "most_frequent"):
        return value
    if name in _LABEL_PARAMETERS:
        return _find_class_code(value, classes)
    if isinstance(value, str):
        return value
    if name in _ORDERED_PARAMETERS:
        return _reorder_by_code(value, classes)
    if not isinstance(value, Mapping):
        raise InputError(f"expected a mapping from class labels to weights, got {value!r}")
    weights: dict[int, Any] = {}
    for label, weight in value.items():
        code = _find_class_code(label, classes)
        if code in weights:
            raise InputError(f"class {classes[code]!r} has more than one weight in {value!r}")
        if not 0 <= _parse_number(weight) < math.inf:
            raise InputError(f"the weight of class {label!r} must be a number of at least 0, got {weight!r}")
        weights[code] = float(weight)
    return dict.fromkeys(range(len(classes)), 1.0) | weights


def _reorder_by_code(values: Any, classes: Sequence[str]) -> list[Any]:
    is_numeric = not any(math.isnan(_parse_number(label)) for label in classes)
    sorted_labels = sorted(classes, key=float) if is_numeric else sorted(classes)
    if not hasattr(values, "__len__") or isinstance(values, Mapping) or len(values) != len(classes):
        raise InputError(
            f"expected a list with one value for each of the classes {sorted_labels}, got {values!r}"
        )
    values_by_label = dict(zip(sorted_labels, values, strict=True))
    return [values_by_label[label] for label in classes]


def _find_class_code(label: object, classes: Sequence[str]) -> int:
    text = strip_padding(str(label))
    # From the strictest comparison to the most lenient.
    for matches in (
        [name == text for name in classes],
        [normalize_name(name) == normalize_name(text) for name in classes],
        [_parse_number(name) == _parse_number(text) for name in classes],
        [normalize_name(name) in _BOOLEAN_SPELLINGS.get(normalize_name(text), ()) for name in classes],
    ):
        if matches.count(True) == 1:
            return matches.index(True)
    raise InputError(f"the target has no class {label!r}; expected one of {sorted(classes)[:20]}")


def _parse_number(value: Any) -> float:
    try:
        return float(value)
    except TypeError, ValueError:
        return math.nan
