"""The built-in metrics against scikit-learn's."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from kubetune_core.errors import InputError
from kubetune_worker.metrics import find_metric

SEEDS = st.integers(0, 10**6)


@given(SEEDS, st.sampled_from([2, 4]), st.booleans())
def test_classification_metrics_agree_with_scikit_learn(seed, class_count, is_weighted):
    rng = np.random.default_rng(seed)
    target = rng.permutation(np.arange(40) % class_count)
    # Few distinct values, so that there are ties.
    probabilities = rng.integers(1, 4, (40, class_count)).astype(float)
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    is_binary, predicted_classes = class_count == 2, probabilities.argmax(axis=1)
    predictions = probabilities[:, 1] if is_binary else probabilities
    weights = {"sample_weight": rng.uniform(0.1, 3, 40) if is_weighted else None}
    expected = {
        "auc": metrics.roc_auc_score(target, predictions, multi_class="ovr", **weights),
        "average_precision": metrics.average_precision_score(target, predictions, **weights),
        "logloss": metrics.log_loss(target, predictions, **weights),
        "neg_log_loss": -metrics.log_loss(target, predictions, **weights),
        "accuracy": metrics.accuracy_score(target, predicted_classes, **weights),
        "balanced_accuracy": metrics.balanced_accuracy_score(target, predicted_classes, **weights),
        "f1": metrics.f1_score(
            target, predicted_classes, average="binary" if is_binary else "macro", **weights
        ),
        "matthews_corrcoef": metrics.matthews_corrcoef(target, predicted_classes, **weights),
    }
    for name, value in expected.items():
        metric = find_metric(name, "binary" if is_binary else "multiclass", class_count)
        assert metric.score(target.astype(float), predictions, *weights.values()) == pytest.approx(value), (
            name
        )


@given(SEEDS, st.booleans())
def test_regression_metrics_agree_with_scikit_learn(seed, is_weighted):
    rng = np.random.default_rng(seed)
    target, predictions = rng.normal(size=(2, 30))
    weights = rng.uniform(0.1, 3, 30) if is_weighted else None
    reference_functions = {
        "rmse": metrics.root_mean_squared_error,
        "mse": metrics.mean_squared_error,
        "mae": metrics.mean_absolute_error,
        "r2": metrics.r2_score,
        "explained_variance": metrics.explained_variance_score,
    }
    for name, function in reference_functions.items():
        score = find_metric(name, "regression", 0).score(target, predictions, weights)
        assert score == pytest.approx(function(target, predictions, sample_weight=weights)), name


@pytest.mark.parametrize(("name", "task"), [("neg_log_loss", "regression"), ("precision", "multiclass")])
def test_a_scorer_for_another_task_is_rejected(name, task):
    with pytest.raises(InputError, match="does not suit"):
        find_metric(name, task, 3)
