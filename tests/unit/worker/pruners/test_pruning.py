"""Fold racing and early stopping, on learning curves that are given by formulas."""

import math
import pickle
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubetune_worker.history.activity_timer import ActivityTimer
from kubetune_worker.learners.base import EvaluationRequest
from kubetune_worker.learners.evaluation import score_folds, score_learning_curves
from kubetune_worker.pruners.criteria import PruningCriteria
from kubetune_worker.pruners.early_stopping import generate_eval_steps
from kubetune_worker.pruners.fold_racing import estimate_fold_noise
from kubetune_worker.pruners.thresholds import PruningThresholds, ReferenceScores
from kubetune_worker.study.trial import StageResult
from tests.support.runs import make_fake_learner, make_fake_spec
from tests.support.studies import Simulation

MAX_ROUNDS = 2000
INCUMBENT = ReferenceScores([1.0, 1.0, 1.0], 1, 0.01)
LAST_STAGE = PruningThresholds(INCUMBENT, INCUMBENT, MAX_ROUNDS)


def make_halving_thresholds(incumbent_budget):
    return PruningThresholds(None, INCUMBENT, MAX_ROUNDS, incumbent_budget)


def evaluate_curves(compute_loss, thresholds=None, learning_rate=0.1, completed_budget=0):
    """Return the scores, and the number of rounds that each fold was trained for."""
    trained_rounds = Counter()

    def score_fold(fold_index, round_count):
        trained_rounds[fold_index] = max(trained_rounds[fold_index], round_count)
        return compute_loss(fold_index, round_count)

    # As a subprocess receives them.
    criteria = pickle.loads(pickle.dumps(PruningCriteria(9, thresholds)))
    request = EvaluationRequest(MAX_ROUNDS, 1.0, criteria, lambda: None, ActivityTimer(lambda: 0.0))
    scores = score_learning_curves(
        score_fold, 3, request, loss_sign=1, learning_rate=learning_rate, completed_budget=completed_budget
    )
    return scores, trained_rounds


@given(st.integers(1, 50), st.integers(0, 5000))
def test_steps_increase_from_the_minimum_to_the_maximum(min_rounds, extra_rounds):
    steps = list(generate_eval_steps(min_rounds, min_rounds + extra_rounds))
    assert steps == sorted(set(steps)) and (steps[0], steps[-1]) == (min_rounds, min_rounds + extra_rounds)


def test_one_round_count_is_selected_on_the_mean_of_the_folds():
    scores, trained_rounds = evaluate_curves(lambda fold, rounds: math.log(rounds / (9, 27, 81)[fold]) ** 2)
    assert scores.budget == 27 and scores.is_final and max(trained_rounds.values()) < 100


def test_a_much_worse_trial_is_pruned_early_in_its_first_fold():
    scores, trained_rounds = evaluate_curves(lambda _, rounds: 2 + 1 / rounds, LAST_STAGE)
    assert scores.is_pruned and len(scores.folds) == 1
    assert list(trained_rounds) == [0] and trained_rounds[0] < 30


def test_a_promoted_trial_is_not_pruned_within_the_rounds_of_its_previous_stage():
    scores, trained_rounds = evaluate_curves(
        lambda _, rounds: 2 + 1 / rounds, LAST_STAGE, completed_budget=81
    )
    assert scores.is_pruned and trained_rounds[0] > 81


@pytest.mark.parametrize("learning_rate", [0.3, 0.03, 0.003])
@pytest.mark.parametrize("thresholds", [LAST_STAGE, make_halving_thresholds(MAX_ROUNDS)])
def test_a_slowly_improving_trial_that_ends_better_is_not_pruned(thresholds, learning_rate):
    def compute_loss(_, rounds):
        return 0.9 + 3 * math.exp(-learning_rate * rounds)

    scores, _ = evaluate_curves(compute_loss, thresholds, learning_rate)
    assert not scores.is_pruned and max(scores.folds) < 0.92


@pytest.mark.parametrize(("incumbent_budget", "is_pruned"), [(None, False), (MAX_ROUNDS, False), (50, True)])
def test_under_halving_a_trial_must_reach_the_incumbent_within_its_budget(incumbent_budget, is_pruned):
    thresholds = make_halving_thresholds(incumbent_budget)
    scores, trained_rounds = evaluate_curves(
        lambda _, rounds: 1.7 - 0.1 * math.log(rounds), thresholds, 0.003
    )
    assert scores.is_pruned == is_pruned
    if is_pruned:
        assert trained_rounds[0] < 30
    else:
        assert max(scores.folds) < 1


@pytest.mark.parametrize(("learning_rate", "continues"), [(0.0001, False), (0.02, True), (0.5, False)])
def test_under_halving_decaying_improvements_end_a_trial_except_during_the_warmup(learning_rate, continues):
    thresholds = make_halving_thresholds(400)
    _, trained_rounds = evaluate_curves(lambda _, rounds: 1.1 + 1 / rounds, thresholds, learning_rate)
    assert (trained_rounds[0] > 27) == continues


def test_a_low_learning_rate_continues_for_improvements_that_would_stop_a_high_one():
    thresholds = PruningThresholds(None, None, MAX_ROUNDS)
    high_rate_scores, low_rate_scores = (
        evaluate_curves(lambda _, rounds: 0.5 * rounds**-0.003, thresholds, rate)[0] for rate in (0.3, 0.02)
    )
    assert high_rate_scores.budget < 100 and low_rate_scores.budget == MAX_ROUNDS


def test_a_trial_that_is_worse_by_no_more_than_the_noise_continues():
    scores, _ = evaluate_curves(lambda fold, _: (1.01, 0.98, 0.98)[fold], LAST_STAGE)
    assert scores.folds == [1.01, 0.98, 0.98] and not scores.is_pruned


def test_few_equally_good_trials_are_pruned():
    rng = np.random.default_rng(0)
    fold_errors = rng.normal(0, 0.01, (4000, 3))
    noise = estimate_fold_noise(fold_errors + rng.normal(size=(4000, 1)) + [0, 0.05, -0.02])
    assert noise == pytest.approx(0.01 * math.sqrt(2), rel=0.05)
    pairs = (fold_errors - fold_errors.mean(axis=1, keepdims=True)).reshape(-1, 2, 3)
    is_pruned = [
        ReferenceScores(first, 1, noise).is_significantly_worse(second[:1]) for first, second in pairs
    ]
    assert 0 < np.mean(is_pruned) < 0.09


def test_nothing_is_pruned_while_the_noise_is_unknown():
    reference = ReferenceScores([0, 0, 0], 1, estimate_fold_noise(np.ones((2, 3))))
    assert not reference.is_significantly_worse([99])


def test_with_few_results_the_noise_is_a_fraction_of_the_spread_of_the_folds():
    assert estimate_fold_noise(np.array([[1, 2, 3]]), prior_fold_noise=0.5) == 0.5


def test_a_learning_curve_is_compared_with_the_penalized_incumbent():
    incumbent = ReferenceScores([1.0, 1.0, 1.0], 1, 0.01, penalty=2)
    thresholds = PruningThresholds(incumbent, incumbent, MAX_ROUNDS)
    assert not evaluate_curves(lambda _, rounds: 2 + 1 / rounds, thresholds)[0].is_pruned
    assert evaluate_curves(lambda _, rounds: 4 + 1 / rounds, thresholds)[0].is_pruned


@pytest.mark.parametrize(("direction", "sign"), [("minimize", 1), ("maximize", -1)])
def test_pruning_compares_penalized_losses_as_ranking_does(direction, sign):
    # By configuration: the loss, and the seconds for each of 3 folds.
    configurations = {"accurate": (1, 1), "fast": (2, 0.1), "inaccurate": (9, 0.1), "slow": (0.5, 5)}
    learner = make_fake_learner(None)(None)
    learner.direction, learner.supports_pruning = direction, True
    simulation = Simulation(learner=learner)
    space = {"x": {"type": "choice", "values": list(configurations)}}
    search = {"prune": True, "penalties": {"cost": 1}, "startWith": [{"x": name} for name in configurations]}
    study = simulation.create_study(make_fake_spec("random", space, search))

    def evaluate_trial(trial):
        loss, fold_seconds = configurations[trial.params["x"]]

        def score_fold(fold_index):
            simulation.advance_clock(fold_seconds)
            return sign * (loss + fold_index / 100)

        timer = ActivityTimer(simulation.clock)
        request = EvaluationRequest(27, 1.0, study.get_stopping_criteria(trial), lambda: None, timer)
        scores = score_folds(score_fold, 3, request)
        state = "pruned" if scores.is_pruned else "complete"
        return StageResult(state, scores=[scores.folds], budget=27)

    while trial := study.ask():
        study.tell_result(trial, evaluate_trial(trial))
    states = [evaluation.state for evaluation in simulation.storage.iterate_evaluations()]
    incumbent = study.history.get_incumbent()
    assert states == ["complete", "complete", "pruned", "pruned"]
    assert (incumbent.params["x"], incumbent.score) == ("fast", pytest.approx(sign * 2.31))
