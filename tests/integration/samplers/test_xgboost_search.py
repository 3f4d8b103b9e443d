"""Searches with real workers and XGBoost."""

import pytest

from kubetune_core.errors import InputError
from kubetune_core.storage.sqlite import SqliteStorage
from kubetune_worker.learners.xgboost.params import DEFAULT_PARAMS
from tests.support.runs import run_workers
from tests.support.tables import make_table


@pytest.fixture
def run_search(tmp_path_factory):
    def run(trial_count, *, worker_count=1, **fields):
        directory = tmp_path_factory.mktemp("run")
        make_table(row_count=1500).to_csv(directory / "table.csv", index=False)
        SqliteStorage(directory / "run.db", create=True).close()
        spec = {"data": {"source": "table.csv", "target": "y"}, "stop": {"trials": trial_count}, **fields}
        return run_workers((directory, None), spec, workers=worker_count, base_dir=directory)

    return run


@pytest.mark.parametrize("algorithm", ["auto", "asha"])
def test_a_pruned_evaluation_has_no_score_and_ends_its_trial(run_search, algorithm):
    summary, evaluations = run_search(
        20, search={"algorithm": algorithm, "prune": True, "budget": {"max": 243}}
    )
    pruned = [evaluation for evaluation in evaluations if evaluation.state == "pruned"]
    complete = [evaluation for evaluation in evaluations if evaluation.state == "complete"]
    assert pruned and summary.failures == 0
    assert all(e.score is None and e.holdout is None and len(e.folds) < 3 for e in pruned)
    assert all(len(evaluation.folds) == 3 for evaluation in complete)
    assert summary.best.score == max(evaluation.score for evaluation in complete)
    last_stages = {evaluation.trial: evaluation.stage for evaluation in evaluations}
    assert all(last_stages[evaluation.trial] == evaluation.stage for evaluation in pruned)


def test_the_first_trial_reports_early_and_beats_the_defaults(run_search):
    summary, evaluations = run_search(3, metric="logloss")
    budgets = [stage.budget for stage in summary.stages]
    assert summary.incumbents[0].budget == budgets[0]
    assert [evaluation.budget for evaluation in evaluations if evaluation.trial == 0][:3] == budgets[:3]
    rates = {evaluation.trial: evaluation.params["eta"] for evaluation in evaluations}
    assert rates[1] == DEFAULT_PARAMS["eta"] > rates[2] > rates[0]
    assert all(incumbent.params["eta"] != DEFAULT_PARAMS["eta"] for incumbent in summary.incumbents)


def test_xgboost_accepts_the_proposals_of_concurrent_workers_in_a_space_with_special_values(run_search):
    space = {
        "grow_policy": {"type": "choice", "values": ["lossguide", "depthwise"]},
        "learning_rate": {"type": "choice", "values": [0, 0.05, 0.3]},
        "max_depth": {"type": "choice", "values": [None, 0, 2], "when": {"grow_policy": ["depthwise"]}},
    }
    summary, evaluations = run_search(12, worker_count=3, space=space, search={"budget": {"max": 27}})
    assert (summary.state, summary.failures) == ("Succeeded", 0)
    assert len({str(evaluation.params) for evaluation in evaluations}) == 12


def test_the_exact_tree_method_gets_a_default_space_that_it_supports(run_search):
    learner = {"params": {"tree_method": "exact"}}
    with pytest.raises(InputError, match="exact takes no categories"):
        run_search(2, learner=learner)
    summary, _ = run_search(2, learner=learner | {"encoding": "impact"}, search={"budget": {"max": 9}})
    assert (summary.state, summary.failures) == ("Succeeded", 0)
