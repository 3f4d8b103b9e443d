from collections import Counter
from itertools import pairwise

from tests.support.runs import make_fake_spec
from tests.support.studies import simulate_search


def get_x(params, _):
    return params["x"]


def test_halving_keeps_about_a_third_at_each_stage():
    summary, evaluations = simulate_search(
        make_fake_spec("asha", stop={"trials": 600}), get_x, worker_count=3
    )
    counts = [stage.evaluations for stage in summary.stages]
    assert [stage.budget for stage in summary.stages] == [1, 3, 9, 27]
    assert counts[0] == summary.trials == 600
    assert all(1.8 < lower_count / upper_count < 4.5 for lower_count, upper_count in pairwise(counts))
    assert summary.best.score == min(evaluation.score for evaluation in evaluations)


def test_a_trial_continues_exactly_when_it_is_in_the_best_third():
    _, evaluations = simulate_search(make_fake_spec("asha", stop={"trials": 100}), get_x, worker_count=3)
    last_stage_by_trial = Counter(evaluation.trial for evaluation in evaluations)
    losses_by_stage = {1: [], 2: [], 3: []}
    for evaluation in evaluations:
        if evaluation.stage in losses_by_stage:
            losses = losses_by_stage[evaluation.stage]
            losses.append(evaluation.loss)
            is_in_best_third = sorted(losses).index(evaluation.loss) < max(len(losses) // 3, 1)
            assert (last_stage_by_trial[evaluation.trial] > evaluation.stage) == is_in_best_third


def test_a_failed_trial_ends_at_its_first_stage():
    def compute_loss(params, _):
        return float("nan") if params["x"] < 0.3 else params["x"]

    summary, evaluations = simulate_search(make_fake_spec("asha", stop={"trials": 40}), compute_loss)
    failures = [evaluation for evaluation in evaluations if evaluation.state == "failed"]
    assert summary.stop_reason == "TrialLimit" and summary.failures == len(failures) > 0
    assert {(failure.stage, failure.error) for failure in failures} == {(1, "the score is nan")}
