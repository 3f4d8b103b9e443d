from collections import Counter

import pytest

from kubetune_core.errors import InputError
from kubetune_core.spec import parse_spec
from tests.support.objectives import SPACE_2D, compute_quadratic_loss, make_decreasing_loss
from tests.support.runs import make_fake_spec
from tests.support.studies import simulate_search

LEVELS = [{"dataFraction": 0.2}, {"dataFraction": 0.5, "seeds": 2}, {"seeds": 3}]


def filter_stage(evaluations, stage):
    return [evaluation for evaluation in evaluations if evaluation.stage == stage]


def compute_biased_loss(params, stage):
    """Less data gives a better score, which must not win."""
    return compute_quadratic_loss(params) + stage.data_fraction


@pytest.mark.parametrize(
    ("search", "message"),
    [
        ({"levels": LEVELS[::-1]}, "must not go down, but dataFraction falls from 1 to 0.5 at level 2"),
        ({"levels": [{"dataFraction": 0.5, "seeds": 2}, {}]}, "seeds falls from 2 to 1"),
        ({"levels": [{}, {}]}, "level 2 needs more data or more seeds"),
        ({"levels": [{"timeLimit": "1m"}]}, "timeLimit is for algorithm agile"),
        ({"levels": "standard"}, "levelPreset"),
        ({"levels": LEVELS, "levelPreset": "minimal"}, "exclude each other"),
        ({"levels": LEVELS, "algorithm": "adbo"}, "takes one level"),
        ({"penalties": {"spread": 1}}, "at least 2 seeds"),
        ({"adbo": {"period": 3}}, "is for algorithm adbo"),
        ({"transferFrom": ["a"]}, "is for algorithm hyperband-transfer"),
        ({"algorithm": "hyperband-transfer"}, "needs earlier runs"),
    ],
)
def test_settings_that_cannot_apply_are_refused(search, message):
    with pytest.raises(InputError, match=message):
        parse_spec(make_fake_spec("asha", search=search))


@pytest.mark.parametrize("algorithm", ["asha", "hyperband", "auto"])
def test_under_halving_the_levels_are_the_stages(algorithm):
    summary, evaluations = simulate_search(
        make_fake_spec(algorithm, SPACE_2D, {"levelPreset": "standard"}, stop={"trials": 30}),
        compute_biased_loss,
    )
    assert [(s.data_fraction, s.seeds) for s in summary.stages] == [(0.2, 2), (0.5, 3), (1, 5)]
    assert summary.best.score == min(each.score for each in filter_stage(evaluations, 3)) > 1


def test_agile_promotes_the_best_and_adds_new_trials():
    spec = make_fake_spec("agile", SPACE_2D, {"levels": LEVELS})
    summary, evaluations = simulate_search(spec, compute_biased_loss, worker_count=3)
    assert (summary.stop_reason, summary.message) == ("LevelsFinished", "the last level stopped improving")
    assert max(Counter((each.trial, each.stage) for each in evaluations).values()) == 1
    for stage in (2, 3):
        lower, upper = filter_stage(evaluations, stage - 1), filter_stage(evaluations, stage)
        before = [each for each in lower if each.at < upper[0].at]
        assert min(before, key=lambda each: each.loss).trial in {each.trial for each in upper}
        assert {each.trial for each in upper} - {each.trial for each in lower}
    assert 1 < summary.best.score < 1.005


def test_a_level_that_keeps_improving_ends_on_its_time_limit():
    levels = [level | {"timeLimit": "200ms"} for level in LEVELS]
    summary, evaluations = simulate_search(
        make_fake_spec("agile", SPACE_2D, {"levels": levels}), make_decreasing_loss()
    )
    assert summary.message == "the last level reached its time limit"
    assert [each.stage for each in evaluations] == sorted(each.stage for each in evaluations)
    for stage in (1, 2, 3):
        assert filter_stage(evaluations, stage)[-1].at >= 0.2 * stage - 0.001


def test_a_level_waits_for_the_previous_levels_best_trial_however_slow():
    best_params = {"x": 0.3, "y": 0.7}

    def compute_seconds(params, stage):
        return 0.3 if params == best_params and stage.data_fraction == 1 else 0.001

    search = {"levels": [{"dataFraction": 0.5}, {"timeLimit": "1ms"}], "startWith": [best_params]}
    spec = make_fake_spec("agile", SPACE_2D, search)
    summary, evaluations = simulate_search(
        spec, compute_quadratic_loss, worker_count=2, compute_seconds=compute_seconds
    )
    assert summary.best.params == best_params and evaluations[-1].stage == 2


def test_a_best_result_that_arrives_after_the_promotions_is_promoted_too():
    best_params = {"x": 0.3, "y": 0.7}

    def compute_seconds(params, stage):
        return 0.05 if params == best_params and stage.data_fraction < 1 else 0.01

    search = {"levels": [{"dataFraction": 0.5, "timeLimit": "15ms"}, {}], "startWith": [best_params]}
    spec = make_fake_spec("agile", SPACE_2D, search)
    _, evaluations = simulate_search(
        spec, compute_quadratic_loss, worker_count=2, compute_seconds=compute_seconds
    )
    first, second = (evaluation for evaluation in evaluations if evaluation.params == best_params)
    assert (first.stage, second.stage) == (1, 2) and filter_stage(evaluations, 2)[0].at < first.at


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"stop": {"trials": 9}}, "TrialLimit"),
        ({"space": {"x": {"type": "int", "low": 1, "high": 9}}}, "SpaceExhausted"),
    ],
)
def test_the_best_are_promoted_after_the_last_trial(fields, reason):
    spec = make_fake_spec("agile", search={"levels": LEVELS}, **fields)
    summary, evaluations = simulate_search(spec, lambda params, _: params["x"], worker_count=2)
    assert summary.stop_reason == reason
    assert [stage.evaluations for stage in summary.stages] == [9, 3, 1]
    assert evaluations[-1].score == min(each.score for each in evaluations)


def test_a_level_at_which_everything_fails_ends_the_search():
    summary, _ = simulate_search(
        make_fake_spec("agile", search={"levels": LEVELS}), lambda _, a: 1 / (a.data_fraction != 0.5)
    )
    assert (summary.stop_reason, summary.stages[2].evaluations) == ("LevelFailed", 0)


def test_no_criterion_ends_agile_before_the_last_level():
    summary, _ = simulate_search(
        make_fake_spec("agile", search={"levels": LEVELS}, stop={"stagnation": 3}), lambda *_: 1
    )
    assert summary.stop_reason == "Stagnation" and 3 < summary.stages[2].evaluations < 20
