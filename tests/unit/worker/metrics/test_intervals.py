"""Confidence intervals of the holdout score and of the gain."""

from types import SimpleNamespace

import numpy as np
import pytest

from kubetune_core.records import Evaluation
from kubetune_worker.metrics import find_metric
from kubetune_worker.metrics.intervals import score_holdout

BEST_EVALUATION = Evaluation(trial=0, stage=1, state="complete", params={}, worker="w", rung_key="1")
MAE = find_metric("mae", "regression", 0)


def score_predictions(
    target, tuned_predictions, baseline_predictions=None, metric=MAE, groups=None, times=None
):
    dataset = SimpleNamespace(
        target=target, holdout=np.arange(len(target)), get_weights=lambda _: None, groups=groups, times=times
    )
    return score_holdout(BEST_EVALUATION, dataset, metric, tuned_predictions, baseline_predictions)


def compute_width(interval):
    return interval[1] - interval[0]


@pytest.mark.parametrize("row_count", [400, 20_000])
def test_the_interval_of_a_mean_matches_the_normal_approximation(row_count):
    errors = np.random.default_rng(0).uniform(1, 2, row_count)
    result = score_predictions(np.zeros(row_count), errors)
    assert result.holdout == pytest.approx(errors.mean())
    assert result.baseline is None and result.gain_interval is None
    assert np.mean(result.holdout_interval) == pytest.approx(errors.mean(), abs=0.003)
    expected_width = 2 * 1.96 * errors.std() / row_count**0.5
    assert compute_width(result.holdout_interval) == pytest.approx(expected_width, rel=0.12)


def test_pairing_detects_a_small_consistent_gain_and_no_gain_from_noise():
    rng = np.random.default_rng(0)
    errors, noise = rng.uniform(1, 9, 300), rng.normal(size=300) / 20
    result = score_predictions(np.zeros(300), errors, errors + 0.05 + noise)
    assert 0 < result.gain_interval[0] < result.baseline - result.holdout < result.gain_interval[1]
    assert compute_width(result.gain_interval) < compute_width(result.holdout_interval) / 10
    low, high = score_predictions(np.zeros(300), errors, errors + noise - noise.mean()).gain_interval
    assert low < 0 < high


@pytest.mark.parametrize("cluster_field", ["groups", "times"])
def test_copies_of_a_row_do_not_narrow_the_interval(cluster_field):
    errors = np.random.default_rng(0).uniform(1, 2, 50)
    original = score_predictions(np.zeros(50), errors)
    copied = score_predictions(np.zeros(500), errors.repeat(10), **{cluster_field: np.arange(500) // 10})
    assert compute_width(copied.holdout_interval) > 0.85 * compute_width(original.holdout_interval)


def test_resamples_without_the_rare_class_are_skipped():
    target, predictions = (np.arange(40) < 2).astype(float), np.random.default_rng(0).random(40)
    result = score_predictions(target, predictions, 1 - predictions, find_metric("auc", "binary", 2))
    assert 0 <= result.holdout_interval[0] < result.holdout < result.holdout_interval[1] <= 1
    assert result.gain_interval[0] < result.holdout - result.baseline < result.gain_interval[1]


def test_too_few_groups_give_no_interval():
    result = score_predictions(np.zeros(30), np.arange(30.0), groups=np.arange(30) % 3)
    assert result.holdout_interval is None and "only 3 independent" in result.warnings[0]
