"""Infer the task from the target column, and encode its classes."""

import re
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
from numpy.typing import NDArray

from kubetune_core.errors import InputError, format_suggestion
from kubetune_core.spec.data import Data, Task
from kubetune_worker.data.dataset import RowIndices, WarningHandler
from kubetune_worker.data.encoding.levels import encode_levels
from kubetune_worker.data.encoding.roles import read_numeric_values
from kubetune_worker.data.parsing.names import normalize_name, strip_padding
from kubetune_worker.data.parsing.options import MISSING_MARKERS
from kubetune_worker.data.parsing.text_column import Labels, TextColumn

MAX_CLASSES = 1000
# Integers with more distinct values are a regression target, unless the column's name matches _CLASS_NAME.
_MAX_INTEGER_CLASSES = 20
_CLASS_NAME = re.compile(r"(?i)(^|[^a-z])(class|label|category|type|digit|species|cluster)")
_CLASSIFICATION_ADVICE = ". If the column holds classes, set data.task to binary or multiclass"
# kubectl parses YAML 1.1, which converts these unquoted words to booleans.
_BOOLEAN_SYNONYMS = {"true": ("yes", "y", "on"), "false": ("no", "n", "off")}


@dataclass(frozen=True)
class Target:
    task: Task
    classes: list[str]
    # The class code or the number of each table row, and NaN for a row without a target.
    values: NDArray[np.float64]
    # Whether the column was parsed as numbers, which class labels can be too.
    is_numeric: bool


def read_raw_target(
    column: TextColumn, data: Data, warn: WarningHandler, label_type: str | None = None
) -> tuple[NDArray[np.float64], bool]:
    """Return a value for each row, NaN if it has no target, and whether the values are numbers or label codes.

    Args:
        label_type: The type of the column's values in a typed source, as in `Table.value_types`.
    """
    is_numeric = data.task == "regression" or (data.task is None and _is_numeric_target(column, label_type))
    if is_numeric:
        values = _read_numeric_target(column, warn)
    else:
        codes = column.read_labels().codes
        values = np.where(codes < 0, np.nan, codes)
    if data.read.missing is None and (label := _find_dropped_label(column, values, is_numeric)):
        setting = "data.task to binary or multiclass" if is_numeric else "data.read.missing to []"
        warn(f"Rows whose target is {label!r} are dropped as unlabeled. If that is a class, set {setting}.")
    return values, is_numeric


def _find_dropped_label(column: TextColumn, values: NDArray[np.float64], is_numeric: bool) -> str | None:
    """Return a text that was parsed as a missing value, but could be a class."""
    for text_index in np.unique(column.codes[np.isnan(values)]):
        text = strip_padding(column.texts[text_index].as_py())
        if text and not (is_numeric and text.lower() in MISSING_MARKERS):
            return text
    return None


def _is_numeric_target(column: TextColumn, label_type: str | None) -> bool:
    column_type = column.infer_type()
    if column_type == "category":
        return False
    labels = column.list_values()
    is_repeated = len(labels) <= min(MAX_CLASSES, len(column.codes) / 3)
    if column_type == "date":
        return not is_repeated
    if column_type != "number":
        return len(labels) > _MAX_INTEGER_CLASSES
    if not all(label.isdecimal() for label in labels):
        return True
    # Digits are codes if they have leading zeros, are typed as text, or are too many for float64.
    if any(len(label) > 1 and label.startswith("0") for label in labels):
        return False
    if label_type == "string":
        return not is_repeated
    return not (is_repeated and np.iscomplexobj(column.read_exact_numbers()))


def _read_numeric_target(column: TextColumn, warn: WarningHandler) -> NDArray[np.float64]:
    column_type = column.infer_type()
    if column_type == "date":
        warn(f"The target {column.name!r} is predicted in seconds since 1970.")
        values = column.read_dates().seconds
    else:
        if column_type == "time":
            warn(f"The target {column.name!r} is predicted in seconds.")
        values = read_numeric_values(column, _CLASSIFICATION_ADVICE)
    is_infinite = np.isinf(values)
    if is_infinite.any():
        location = column.describe_row(int(is_infinite.argmax()))
        raise InputError(f"{location}, column {column.name!r}: a target must be finite")
    if column_type == "number" and 2 * len(np.unique(values)) < len(np.unique(column.read_exact_numbers())):
        raise InputError(
            f"the values of the target {column.name!r} differ only beyond the 16 digits of float64; "
            f"subtract a constant from them{_CLASSIFICATION_ADVICE}"
        )
    return values


def infer_task(
    name: str, values: NDArray[np.float64], is_numeric: bool, data: Data, warn: WarningHandler
) -> Task:
    """Return `data.task`, or else the task that the `values` from `read_raw_target` suggest."""
    distinct_values, row_counts = np.unique(values, return_counts=True)
    distinct_count = len(distinct_values)
    if distinct_count < 2:
        raise InputError(f"the target {name!r} has the same value in every row")
    if data.task:
        return data.task
    if distinct_count == 2:
        return "binary"
    if not is_numeric:
        return "multiclass"
    has_class_name = bool(_CLASS_NAME.search(name))
    max_class_count = MAX_CLASSES if has_class_name else _MAX_INTEGER_CLASSES
    if distinct_count > min(max_class_count, len(values) / 3) or (distinct_values % 1).any():
        return "regression"
    task: Task = "multiclass"
    alternative_task = "regression"
    if _is_unimodal(row_counts) and not has_class_name:
        task, alternative_task = "regression", "multiclass"
    warn(
        f"The target {name!r} has {distinct_count} distinct integers, so the inferred task is {task}. "
        f"If that is wrong, set data.task to {alternative_task}."
    )
    return task


def _is_unimodal(row_counts: NDArray[np.intp]) -> bool:
    """Return whether frequencies fall steadily on both sides of the mode, as for ratings but not for class codes."""
    if len(row_counts) < 5 or row_counts.min() >= row_counts.max() / 10:
        return False
    directions = np.where(np.arange(len(row_counts) - 1) < row_counts.argmax(), 1, -1)
    # Two standard deviations of a Poisson count.
    tolerances = 2 * np.sqrt(row_counts[1:])
    return bool((np.diff(row_counts) * directions >= -tolerances).all())


def fit_target(
    column: TextColumn,
    raw_values: NDArray[np.float64],
    is_numeric: bool,
    task: Task,
    train_rows: RowIndices,
    data: Data,
) -> Target:
    """Encode the result of `read_raw_target` for `task`. Only `train_rows` determine the classes and their order."""
    if data.positive is not None and task != "binary":
        raise InputError(f"data.positive is for a binary task, but the task is {task}")
    if task == "regression":
        return Target(task, [], raw_values, is_numeric)
    labels = column.read_labels()
    spellings = column.find_spellings(labels, train_rows)
    _check_class_count(column.name, list(spellings.values()), task)
    label_codes = list(spellings)
    if all(re.fullmatch(r"-?\d+(\.\d+)?", labels.keys[code]) for code in label_codes):
        label_codes.sort(key=lambda code: Decimal(labels.keys[code]))
    if task == "binary":
        positive_code = _find_positive_code(label_codes, labels, train_rows, spellings, data)
        label_codes.remove(positive_code)
        label_codes.append(positive_code)
    classes = [spellings[code] for code in label_codes]
    return Target(task, classes, encode_classes(column, classes, ~np.isnan(raw_values)), is_numeric)


def _check_class_count(name: str, classes: list[str], task: Task) -> None:
    if len(classes) < 2:
        raise InputError(f"the target {name!r} has only one class in the rows outside the holdout")
    if len(classes) > (2 if task == "binary" else MAX_CLASSES):
        examples = ", ".join(repr(label[:40]) for label in classes[:6])
        limit = "a binary task has 2" if task == "binary" else f"the limit is {MAX_CLASSES:,}"
        raise InputError(f"the target {name!r} has {len(classes):,} classes, such as {examples}; {limit}")


def _find_positive_code(
    label_codes: list[int], labels: Labels, train_rows: RowIndices, spellings: dict[int, str], data: Data
) -> int:
    """Return the label code of `data.positive`, or else of the rarer class, or on a tie of the later one."""
    if data.positive is None:
        train_codes = labels.codes[train_rows]
        return min(reversed(label_codes), key=lambda code: np.count_nonzero(train_codes == code))
    positive_key = normalize_name(data.positive, data.read.case_sensitive)
    for candidate_key in (positive_key, *_BOOLEAN_SYNONYMS.get(positive_key, ())):
        for code in label_codes:
            if labels.keys[code] == candidate_key:
                return code
    suggestion = format_suggestion(data.positive, spellings.values())
    raise InputError(f"data.positive: there is no class {data.positive!r}; {suggestion}")


def encode_classes(
    column: TextColumn, classes: list[str], is_labeled: NDArray[np.bool_] | bool = True
) -> NDArray[np.float64]:
    """Return each row's index in `classes`. Raise InputError if a row in the mask `is_labeled` has another label."""
    codes, is_unseen = encode_levels(column, classes)
    is_unseen = is_unseen & is_labeled
    if is_unseen.any():
        row = int(is_unseen.argmax())
        raise InputError(
            f"{column.describe_row(row)}: class {column.get_excerpt(row)!r} is only in the holdout, "
            "so no model can learn it; correct it, merge it with another class or remove its rows"
        )
    return codes
