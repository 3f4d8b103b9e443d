"""The formulas of automatic termination (Makarova et al. 2022)."""

import numpy as np
import pytest

from kubetune_core.records import Evaluation
from kubetune_worker.history.progress import compute_cv_standard_error
from kubetune_worker.terminators.convergence import compute_beta, compute_regret_bound
from tests.support.objectives import SPACE_2D
from tests.support.samplers import make_search_space


def test_beta_and_the_standard_error_have_the_published_values():
    assert compute_beta(8, 20) == pytest.approx(4.348, abs=1e-3)
    fold_scores = np.random.default_rng(0).random(10)
    assert compute_cv_standard_error(fold_scores.tolist()) == pytest.approx(
        0.4595 * fold_scores.std(), rel=1e-4
    )


def test_the_bound_covers_the_regret_and_scales_with_the_losses():
    space, points = make_search_space(SPACE_2D), np.random.default_rng(0).random((20, 2))
    losses = np.sum((points - 0.3) ** 2, axis=1)

    def compute_bound(losses):
        fields = {"trial": 0, "stage": 1, "state": "complete", "worker": "", "rung_key": ""}
        evaluations = [
            Evaluation(params=space.decode(point), loss=loss, **fields)
            for point, loss in zip(points, losses, strict=True)
        ]
        return compute_regret_bound(space, evaluations, np.random.default_rng(1))

    assert losses.min() < compute_bound(losses) < losses.std()
    assert compute_bound(1000 * losses - 7) == pytest.approx(1000 * compute_bound(losses), rel=0.02)
