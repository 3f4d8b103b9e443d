"""The stages at which the trials of a boosting search report."""

from kubetune_worker.study.trial import StageResult
from tests.support.runs import make_fake_spec
from tests.support.samplers import LEARNING_RATE_SPACE, make_boosting_learner
from tests.support.studies import simulate_search


def test_only_likely_incumbents_report_intermediate_stages():
    best_rounds = 150

    def evaluate_trial(params, _stage):
        return StageResult(scores=[[1 + params["eta"]]], budget=best_rounds)

    spec = make_fake_spec("auto", LEARNING_RATE_SPACE, stop={"trials": 6})
    summary, evaluations = simulate_search(spec, evaluate_trial, learner=make_boosting_learner((9, 729)))
    all_budgets = [stage.budget for stage in summary.stages]
    budgets_by_trial = [
        [all_budgets[e.stage - 1] for e in evaluations if e.trial == trial] for trial in range(6)
    ]
    assert budgets_by_trial[0] == all_budgets and len(all_budgets) > 1
    assert budgets_by_trial[1:5] == [[729]] * 4
    # The second slow trial has a lower rate than the incumbent, so it reports from the incumbent's rounds on.
    assert budgets_by_trial[5] == [budget for budget in all_budgets if budget >= best_rounds]


def test_stagnation_counts_each_trial_once_however_many_stages_it_reports():
    # The first trial reports at several stages, and the second, with the default learning rate, is best.
    spec = make_fake_spec("auto", LEARNING_RATE_SPACE, stop={"stagnation": 25, "trials": 100})
    summary, evaluations = simulate_search(
        spec, lambda params, _: 1 - params["eta"], learner=make_boosting_learner((1, 81))
    )
    assert (summary.stop_reason, summary.trials) == ("Stagnation", 2 + 25)
    assert len(evaluations) > summary.trials
