"""Check before the search that the splits can be scored, and warn if the scores may be too optimistic."""

import json
import re
from collections.abc import Iterator

import numpy as np

from kubetune_core.errors import InputError
from kubetune_core.spec.data import Validation
from kubetune_worker.data.dataset import Dataset, RowIndices
from kubetune_worker.data.encoding.identifiers import IDENTIFIER_NAME
from kubetune_worker.data.validation.row_hashing import hash_rows

_SUBJECT_NAME = re.compile(
    r"(?i)^(account|client|customer|device|household|patient|session|subject|user)(id)?$"
)
_TIME_NAME = re.compile(r"(?i)(^|[^a-z])(date|datetime|timestamp)$")
_RARE_CLASS_FRACTION = 0.1
_MAX_DUPLICATE_FRACTION = 0.05


def check_splits(dataset: Dataset, validation: Validation) -> None:
    """Raise InputError if a split has no usable rows, or lacks a class that training or scoring requires."""
    is_random = not (validation.group_by or validation.order_by)
    is_binary = len(dataset.schema.classes) == 2
    advice = "use fewer validation.folds" if is_random else "change validation.folds, groupBy or orderBy"
    for number, fold in enumerate(dataset.folds, 1):
        _check_split(
            dataset, f"the training set of fold {number}", fold.train, advice, needs_all_classes=True
        )
    for number, fold in enumerate(dataset.folds, 1):
        name = f"the validation set of fold {number}"
        _check_split(dataset, name, fold.valid, advice, needs_all_classes=is_random or is_binary)
    if len(dataset.holdout):
        advice = "change the holdout, or set validation.holdout to 0"
        _check_split(dataset, "the holdout", dataset.holdout, advice, needs_all_classes=is_binary)


def _check_split(
    dataset: Dataset, name: str, rows: RowIndices, advice: str, *, needs_all_classes: bool
) -> None:
    if not len(rows):
        raise InputError(f"{name} has no rows; use fewer validation.folds")
    if dataset.weights is not None:
        rows = rows[dataset.weights[rows] > 0]
        if not len(rows):
            raise InputError(f"{name} has no row with a weight above 0")
    classes = dataset.schema.classes
    if not classes or not needs_all_classes:
        return
    class_counts = np.bincount(dataset.target[rows].astype(np.intp), minlength=len(classes))
    if class_counts.all():
        return
    class_code = int(class_counts.argmin())
    row_count = int(np.count_nonzero(dataset.target == class_code))
    noun = "row" if row_count == 1 else "rows"
    subject = "none" if dataset.weights is None else "none with a weight above 0"
    if len(classes) > 2 and all(label.isdecimal() for label in classes):
        advice += ". If the target is a quantity, set data.task to regression"
    raise InputError(
        f"class {classes[class_code]!r} of {dataset.schema.target!r} is too rare: of its {row_count:,} {noun}, "
        f"{subject} is in {name}. Merge it with another class, remove its rows, or {advice}"
    )


def collect_warnings(dataset: Dataset, validation: Validation, metric: str | None) -> Iterator[str]:
    """Yield a warning for each sign that random splits, or the default metric, overestimate the model's quality."""
    if not validation.order_by and (date_name := _find_date_column(dataset)):
        yield (
            f"Column {date_name!r} holds dates. If the model is to predict later rows, random splits overestimate "
            f"its quality; add validation: {{orderBy: {_quote(date_name)}}}"
        )
    if not validation.group_by:
        yield from _collect_group_warnings(dataset)
    if dataset.schema.task == "binary" and metric in (None, "auc", "roc_auc", "accuracy"):
        yield from _collect_imbalance_warnings(dataset)


def _find_date_column(dataset: Dataset) -> str | None:
    for column in dataset.schema.columns:
        if column.part or _TIME_NAME.search(column.name):
            return column.source
    return None


def _collect_group_warnings(dataset: Dataset) -> Iterator[str]:
    row_count = len(dataset.train)
    if identifier := _find_repeated_identifier(dataset):
        name, distinct_count = identifier
        yield (
            f"Column {name!r} looks like an identifier, with {distinct_count:,} values in {row_count:,} rows. "
            "If the model is to predict for unseen identifiers, random splits overestimate its quality; "
            f"add validation: {{groupBy: {_quote(name)}}}"
        )
    hashes = np.sort(hash_rows(dataset.features)[dataset.train])
    duplicate_count = np.count_nonzero(hashes[1:] == hashes[:-1])
    if duplicate_count > _MAX_DUPLICATE_FRACTION * row_count:
        yield (
            f"{duplicate_count / row_count:.0%} of the rows repeat an earlier row's features. If they are "
            'duplicates, the model is scored on its training rows; add validation: {groupBy: "*"}'
        )


def _find_repeated_identifier(dataset: Dataset) -> tuple[str, int] | None:
    """Return the name and the distinct count of the first feature that seems to identify groups of rows."""
    if dataset.schema.sparse:
        return None
    row_count = len(dataset.train)
    for index, column in enumerate(dataset.schema.columns):
        distinct_count = len(column.levels)
        min_distinct_count = max(100, row_count / 20)
        if IDENTIFIER_NAME.search(column.name) or _SUBJECT_NAME.search(column.name):
            min_distinct_count = 10
            if not column.levels:
                distinct_count = len(np.unique(dataset.features[dataset.train, index]))
        if min_distinct_count <= distinct_count <= 0.95 * row_count:
            return column.name, distinct_count
    return None


def _collect_imbalance_warnings(dataset: Dataset) -> Iterator[str]:
    positive_fraction = float(dataset.target[dataset.train].mean())
    rare_fraction = min(positive_fraction, 1 - positive_fraction)
    if rare_fraction >= _RARE_CLASS_FRACTION:
        return
    negative_class, positive_class = dataset.schema.classes
    settings = "metric: average_precision"
    if positive_fraction < 0.5:
        rare_class = positive_class
    else:
        rare_class = negative_class
        settings += f" and data: {{positive: {_quote(rare_class)}}}"
    yield (
        f"Class {rare_class!r} is only {rare_fraction:.1%} of the rows. Average precision is a better measure "
        f"of how well a rare class is detected; add {settings}"
    )


def _quote(name: str) -> str:
    """Format `name` as a YAML string."""
    return json.dumps(name, ensure_ascii=False)
