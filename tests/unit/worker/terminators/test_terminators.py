import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubetune_core.errors import InputError
from kubetune_core.records import Evaluation
from kubetune_core.spec import parse_spec
from kubetune_worker.history.progress import SearchProgress
from kubetune_worker.terminators.stagnation import PlateauCriterion, StagnationCriterion
from tests.support.objectives import SPACE_2D, compute_quadratic_loss, make_decreasing_loss
from tests.support.runs import make_fake_spec
from tests.support.studies import Simulation, simulate_search


def make_result(loss, stage=1, seconds=1.0, noise=0.1, **overrides):
    fields = {"trial": 0, "state": "complete", "params": {}, "worker": "", "rung_key": "", **overrides}
    folds = [loss - noise, loss + noise] if loss is not None and noise else []
    return Evaluation(stage=stage, loss=loss, folds=folds, seconds=seconds, **fields)


def count_results_until_met(criterion, results, final_stage=None):
    progress = SearchProgress(final_stage)
    for count, evaluation in enumerate(results, start=1):
        progress.add_evaluation(evaluation)
        if criterion.check_progress(progress):
            return count
    return None


def compute_fold_losses(params, *_):
    return [compute_quadratic_loss(params) + offset for offset in (-0.01, 0, 0.01)]


def test_stagnation_counts_from_the_last_best_and_can_be_raised():
    simulation = Simulation()
    spec = make_fake_spec(space=SPACE_2D, stop={"stagnation": 12})
    summary, _ = simulation.run(spec, compute_quadratic_loss)
    assert (summary.stop_reason, summary.trials) == ("Stagnation", summary.best.trial + 13)
    summary, _ = simulation.run(spec | {"stop": {"stagnation": 40}}, compute_quadratic_loss)
    assert summary.trials == summary.best.trial + 41
    assert "40 consecutive results" in summary.message


def test_intermediate_reports_count_once_and_trials_that_end_early_count_too():
    whole = [make_result(1 + trial, stage=3, trial=trial) for trial in range(22)]
    ending_early = [make_result(5, stage=stage, trial=trial) for trial in range(22, 99) for stage in (1, 2)]
    assert (
        count_results_until_met(StagnationCriterion(30), whole + ending_early, final_stage=3)
        == 22 + 2 * 9 - 1
    )


def test_stagnation_counts_at_the_highest_stage_with_twenty_results():
    results = (
        [make_result(5, stage=2)] * 19
        + [make_result(1, stage=2)]
        + [make_result(9)] * 100
        + [make_result(5, stage=2)] * 30
    )
    assert count_results_until_met(StagnationCriterion(25), results) == 145


def test_the_default_criterion_ignores_improvements_within_the_noise_and_counts_pruned_results():
    assert count_results_until_met(PlateauCriterion(2), [make_result(1 - 1e-5 * n) for n in range(200)]) == 50
    assert (
        count_results_until_met(
            PlateauCriterion(2), [make_result(1)] + [make_result(None, state="pruned")] * 200
        )
        == 50
    )
    assert count_results_until_met(PlateauCriterion(2), [make_result(None, state="failed")] * 200) is None


@given(st.integers(1, 24), st.sampled_from([0, 0.1]))
def test_the_default_criterion_never_stops_steady_improvements(every, noise):
    assert (
        count_results_until_met(
            PlateauCriterion(2), [make_result(-(n // every), noise=noise) for n in range(300)]
        )
        is None
    )


def test_cheap_results_do_not_end_a_search_whose_top_stage_has_few_results_or_improves():
    cheap = [make_result(9, seconds=0.001)] * 500
    assert count_results_until_met(PlateauCriterion(2), [make_result(1, stage=3), *cheap]) is None
    gaining = [make_result(-n, stage=3) for n in range(25)]
    assert count_results_until_met(PlateauCriterion(2), gaining + cheap) is None
    assert (
        count_results_until_met(PlateauCriterion(2), gaining + cheap + [make_result(5, stage=3)] * 40) == 550
    )


@pytest.mark.parametrize("algorithm", ["random", "asha", "hyperband"])
def test_a_spec_without_stop_ends_on_a_plateau(algorithm):
    summary, _ = simulate_search(make_fake_spec(algorithm, SPACE_2D), compute_fold_losses)
    assert summary.stop_reason == "Plateau"
    assert summary.best.score < 0.03


def test_the_default_criterion_is_off_for_a_grid_and_beside_another_rule():
    assert simulate_search(make_fake_spec("grid", SPACE_2D, {"gridPoints": 9}), lambda *_: 1)[0].trials == 81
    assert simulate_search(make_fake_spec(stop={"trials": 80}), lambda *_: 1)[0].trials == 80


def test_a_criterion_waits_for_a_slow_trial():
    slow_params = {"x": 0.3, "y": 0.7}
    summary, _ = simulate_search(
        make_fake_spec(space=SPACE_2D, search={"startWith": [slow_params]}, stop={"stagnation": 5}),
        lambda params, _: 0 if params == slow_params else 1,
        worker_count=3,
        compute_seconds=lambda params, _: 0.04 if params == slow_params else 0.001,
    )
    assert (summary.stop_reason, summary.best.params) == ("Stagnation", slow_params)


def test_the_search_stops_at_the_first_result_that_reaches_the_score():
    summary, evaluations = simulate_search(
        make_fake_spec(stop={"score": 0.02}), lambda params, _: params["x"]
    )
    assert summary.stop_reason == "ScoreReached"
    assert [evaluation for evaluation in evaluations if evaluation.score <= 0.02] == evaluations[-1:]


@pytest.mark.parametrize(("make_message", "failure_count"), [(lambda _: "same", 8), (str, 50)])
def test_the_experiment_fails_if_all_first_trials_fail(make_message, failure_count):
    def raise_error(params, _):
        raise ArithmeticError(make_message(params))

    summary, _ = simulate_search(make_fake_spec(), raise_error)
    assert (summary.state, summary.stop_reason, summary.failures) == (
        "Failed",
        "LearnerFailed",
        failure_count,
    )


def test_improvements_keep_every_criterion_from_being_met():
    summary, _ = simulate_search(
        make_fake_spec(stop={"stagnation": 2, "converged": 0.5, "trials": 30}), make_decreasing_loss()
    )
    assert summary.stop_reason == "TrialLimit"
    assert [check.bound > check.threshold for check in summary.convergence] == [True] * 5


@pytest.mark.parametrize("algorithm", ["sobol", "asha"])
def test_convergence_is_recorded_and_named(algorithm):
    spec = make_fake_spec(algorithm, SPACE_2D, stop={"converged": True})
    summary, _ = simulate_search(spec, compute_fold_losses, worker_count=3)
    assert summary.stop_reason == "Converged"
    # The folds' standard deviation, times the square root of 1/3 + 1/2.
    assert summary.convergence[-1].threshold == pytest.approx(0.01 * (2 / 3 * 5 / 6) ** 0.5)
    assert any(
        check.bound < check.threshold
        and f"{check.bound:.3g}, is below the threshold, 0.00745" in summary.message
        for check in summary.convergence
    )
    assert summary.best.score < 0.01


def test_a_tighter_tolerance_extends_a_converged_run():
    simulation = Simulation()
    loose, _ = simulation.run(
        make_fake_spec("sobol", SPACE_2D, stop={"converged": 0.5}), compute_quadratic_loss
    )
    assert (loose.stop_reason, loose.trials) == ("Converged", 20)
    tight, _ = simulation.run(
        make_fake_spec("sobol", SPACE_2D, stop={"converged": 0.002}), compute_quadratic_loss
    )
    assert tight.stop_reason == "Converged" and tight.trials > 20 and tight.best.score < 0.002


def test_convergence_without_folds_asks_for_a_tolerance():
    summary, _ = simulate_search(
        make_fake_spec(space=SPACE_2D, stop={"converged": True}), compute_quadratic_loss
    )
    assert (summary.state, summary.stop_reason, summary.trials) == ("Failed", "BadInput", 1)
    assert "converged: 0.001" in summary.message


@pytest.mark.parametrize("tolerance", [0, -1, "yes", {}, float("nan")])
def test_a_bad_tolerance_is_refused(tolerance):
    with pytest.raises(InputError, match=r"spec\.stop\.converged: expected true, or a tolerance"):
        parse_spec(make_fake_spec(stop={"converged": tolerance}))


def test_a_tolerance_of_one_is_not_true():
    summary, _ = simulate_search(
        make_fake_spec(space=SPACE_2D, stop={"converged": 1}), compute_quadratic_loss
    )
    assert summary.convergence[0].threshold == 1


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_convergence_does_not_depend_on_the_scale_of_the_scores(scale):
    spec = make_fake_spec("sobol", SPACE_2D, stop={"converged": True})
    expected, _ = simulate_search(spec, compute_fold_losses)
    actual, _ = simulate_search(
        spec, lambda params, _: [scale * loss for loss in compute_fold_losses(params)]
    )
    assert (actual.stop_reason, actual.trials) == ("Converged", expected.trials)


@pytest.mark.parametrize(("text", "expected"), [("true", True), ("false", False), ("1e-3", 0.001)])
def test_the_command_lines_text_is_understood(text, expected):
    assert repr(parse_spec(make_fake_spec(stop={"converged": text})).stop.converged) == repr(expected)
