import math
from itertools import islice
from statistics import median

import numpy as np
import pytest
from scipy import stats

from kubetune_core.spec.search import Adbo
from kubetune_worker.samplers import adbo
from kubetune_worker.surrogates.extra_trees import ExtraTreesSurrogate
from tests.support.objectives import SPACE_2D, compute_quadratic_loss
from tests.support.runs import UNIT_INTERVAL, make_fake_spec
from tests.support.studies import create_study, simulate_search


def test_regret_is_lower_than_that_of_random_search():
    def compute_median_regret(algorithm):
        specs = [make_fake_spec(algorithm, SPACE_2D, seed=seed, stop={"trials": 45}) for seed in range(9)]
        return median(simulate_search(spec, compute_quadratic_loss)[0].best.score for spec in specs)

    assert compute_median_regret("adbo") < compute_median_regret("random") / 3


def test_the_initial_design_is_the_sobol_sequence():
    def list_params(algorithm, search=None):
        spec = make_fake_spec(algorithm, SPACE_2D, search, stop={"trials": 8})
        return [evaluation.params for evaluation in simulate_search(spec, compute_quadratic_loss)[1]]

    pairs = zip(list_params("adbo", {"adbo": {"startPoints": 6}}), list_params("sobol"), strict=True)
    assert [adbo_params == sobol_params for adbo_params, sobol_params in pairs] == [True] * 6 + [False] * 2


def test_concurrent_workers_learn_to_avoid_failing_choices():
    space = {
        "kind": {"type": "choice", "values": ["good", "bad", "worse"]},
        "x": UNIT_INTERVAL | {"when": {"kind": ["good"]}},
        "y": UNIT_INTERVAL,
    }

    def compute_loss(params, _stage):
        return compute_quadratic_loss(params) if params["kind"] == "good" else math.nan

    _, evaluations = simulate_search(
        make_fake_spec("adbo", space, stop={"trials": 50}), compute_loss, worker_count=4
    )
    assert len({str(evaluation.params) for evaluation in evaluations}) == 50
    # Random search would fail in 20 of these 30 trials.
    assert sum(evaluation.state == "failed" for evaluation in evaluations if evaluation.trial >= 20) < 15


def test_the_surrogate_is_fitted_on_running_trials_too(monkeypatch):
    fitted_features = []

    def record_fit(features, targets, rng):
        fitted_features.append(features.tolist())
        return ExtraTreesSurrogate(features, targets, rng)

    monkeypatch.setattr(adbo, "ExtraTreesSurrogate", record_fit)
    study = create_study(make_fake_spec("adbo", SPACE_2D, {"adbo": {"startPoints": 2}}, stop={"trials": 3}))
    running_trial, finished_trial = study.ask(), study.ask()
    study.tell(finished_trial, 1.0)
    study.ask()
    assert fitted_features == [
        [[trial.params["x"], trial.params["y"]] for trial in (finished_trial, running_trial)]
    ]


@pytest.mark.parametrize(
    "objective", [lambda params, _: params["x"], lambda *_: 1], ids=["linear", "constant"]
)
def test_a_finite_space_is_exhausted(objective):
    summary, _ = simulate_search(
        make_fake_spec("adbo", {"x": {"type": "int", "low": 1, "high": 14}}), objective
    )
    assert (summary.stop_reason, summary.trials, summary.best.score) == ("SpaceExhausted", 14, 1)


def test_the_exploration_weight_is_log_uniform_between_workers_and_decays_periodically():
    rng = np.random.default_rng(0)
    settings = Adbo(lambda_min=0.5, lambda_max=8, decay=0.2, period=4)
    initial_weights = [next(adbo.generate_exploration_weights(settings, rng)) for _ in range(2000)]
    assert stats.kstest(initial_weights, stats.loguniform(0.5, 8).cdf).pvalue > 0.01
    weights = np.array(list(islice(adbo.generate_exploration_weights(settings, rng), 6)))
    assert weights / weights[0] == pytest.approx(np.exp(-0.2 * np.array([0, 1, 2, 3, 0, 1])))


def test_log_losses_magnify_differences_among_the_best_and_are_finite_for_constant_losses():
    log_losses = adbo.compute_log_losses(np.array([2.0, 7.0, 12.0]))
    assert np.exp(log_losses) == pytest.approx([0, 0.5, 1], abs=0.01) and np.isfinite(log_losses).all()
    assert np.exp(adbo.compute_log_losses(np.array([-3.0, -3.0]))) == pytest.approx([0.5, 0.5])
