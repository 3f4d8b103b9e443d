"""The default sampler for learners other than boosting."""

import math
from statistics import median

import pytest

from tests.support.runs import UNIT_INTERVAL, make_fake_learner, make_fake_spec
from tests.support.studies import simulate_search

OPTIMUM = {"a": 0.1, "b": 0.8, "c": 0.3, "d": 0.65}


@pytest.mark.parametrize("worker_count", [1, 4])
def test_regret_is_far_lower_than_that_of_random_search(worker_count):
    def compute_loss(params, _stage):
        return sum((params[name] - value) ** 2 for name, value in OPTIMUM.items())

    def compute_regret(algorithm, seed):
        spec = make_fake_spec(
            algorithm, dict.fromkeys(OPTIMUM, UNIT_INTERVAL), stop={"trials": 60}, seed=seed
        )
        learner = make_fake_learner(None, budget=None)(None)
        summary, _ = simulate_search(spec, compute_loss, learner=learner, worker_count=worker_count)
        return summary.best.score

    auto_regret = median(compute_regret("auto", seed) for seed in range(3))
    assert auto_regret < median(compute_regret("random", seed) for seed in range(3)) / 10


@pytest.mark.parametrize("budget", [None, (1, 9)])
def test_the_optimum_is_found_despite_conditions_and_failures(budget):
    space = {
        "kind": {"type": "choice", "values": ["flat", "sloped", "broken"]},
        "x": UNIT_INTERVAL | {"when": {"kind": ["sloped"]}},
        "y": UNIT_INTERVAL,
    }

    def compute_loss(params, _stage):
        if params["kind"] == "sloped":
            return abs(params["x"] - 0.9) + params["y"]
        return 1.0 if params["kind"] == "flat" else math.nan

    spec = make_fake_spec("auto", space, stop={"trials": 60})
    summary, evaluations = simulate_search(
        spec, compute_loss, learner=make_fake_learner(None, budget=budget)(None)
    )
    assert summary.best.score < 0.1 and summary.failures < 15
    assert {evaluation.error for evaluation in evaluations} == {None, "the score is nan"}
