import math

import pytest

from kubetune_core.records import Evaluation
from kubetune_worker.samplers.observations import collect_observations


def make_evaluation(trial, state="complete", stage=1, score=None, folds=()):
    fields = {"params": {}, "worker": "w", "rung_key": str(stage)}
    return Evaluation(trial=trial, stage=stage, state=state, score=score, loss=score, folds=folds, **fields)


def collect_losses(evaluations, rank_by_stage=False):
    observations = collect_observations(evaluations, "minimize", rank_by_stage)
    return [(observation.evaluation.trial, observation.loss) for observation in observations]


@pytest.mark.parametrize("penalty", [0, 10])
def test_a_pruned_trial_stays_as_far_behind_the_best_as_on_its_first_folds(penalty):
    best = make_evaluation(0, score=2 + penalty, folds=[1, 2, 3])
    pruned = make_evaluation(1, "pruned", folds=[1.5])
    assert collect_losses([pruned, best]) == [(0, 2 + penalty), (1, 2.5 + penalty)]


def test_a_trial_is_observed_at_its_last_stage_and_a_failure_comes_last():
    evaluations = [
        make_evaluation(0, "failed"),
        make_evaluation(1, score=1),
        make_evaluation(1, stage=2, score=5),
        make_evaluation(2, score=3),
    ]
    assert collect_losses(evaluations) == [(2, 3), (1, 5), (0, math.inf)]
    assert collect_losses(evaluations, rank_by_stage=True) == [(1, 0), (2, 1), (0, 2)]
