"""`Study` through `ask` and `tell`."""

import pytest

from kubetune_core.errors import InputError, KubetuneError
from kubetune_worker.study.trial import StageResult
from tests.support.runs import make_fake_spec
from tests.support.studies import Simulation, create_study, simulate_search

CUSTOM_SAMPLER = """
class Descending:
    def sample_params(self, history, search_space, rng):
        incumbent = history.get_incumbent()
        yield {"x": incumbent.params["x"] / 2 if incumbent else 0.8}

instance = Descending()
"""


def get_x(params, _):
    return params["x"]


def test_ask_and_tell_record_scores_until_the_trial_limit():
    simulation = Simulation()
    study = simulation.create_study(make_fake_spec(stop={"trials": 3}))
    study.tell(study.ask(), 0.5)
    study.tell(study.ask(), [0.1, 0.3])
    study.tell(study.ask(), state="failed")
    assert study.ask() is None and not study.is_running
    evaluations = list(simulation.storage.iterate_evaluations())
    assert [(each.trial, each.state, each.score) for each in evaluations] == [
        (0, "complete", 0.5),
        (1, "complete", 0.2),
        (2, "failed", None),
    ]
    assert study.history.get_incumbent() == evaluations[1]
    assert simulation.storage.get_experiment().stop_reason == "TrialLimit"


def test_several_trials_can_be_open_and_finish_in_any_order():
    simulation = Simulation()
    study = simulation.create_study(make_fake_spec(stop={"trials": 3}))
    trials = [study.ask() for _ in range(3)]
    assert study.ask() is None and study.is_running
    for trial in reversed(trials):
        study.tell(trial, trial.number)
    assert study.ask() is None and not study.is_running
    assert [simulation.storage.get_trial(number).state for number in range(3)] == ["complete"] * 3
    with pytest.raises(KubetuneError, match="trial 0 is finished"):
        study.tell(trials[0], 1)


def test_a_promoted_trial_moves_to_the_next_stage():
    study = create_study(make_fake_spec("asha"))
    trial, budgets = study.ask(), []
    while not trial.is_finished:
        budgets.append(trial.stage_info.budget)
        study.tell(trial, 1)
    assert budgets == [1, 3, 9, 27]


def test_a_result_after_the_lease_has_expired_is_discarded_and_the_trial_is_retried():
    simulation = Simulation()
    spec = make_fake_spec(stop={"trials": 1})
    first_study, second_study = simulation.create_study(spec), simulation.create_study(spec)
    trial = first_study.ask()
    simulation.storage.deregister_worker("worker-0", lost=True)
    retried_trial = second_study.ask()
    assert (retried_trial.number, retried_trial.params) == (trial.number, trial.params)
    first_study.tell(trial, 1)
    second_study.tell(retried_trial, 2)
    assert [evaluation.score for evaluation in simulation.storage.iterate_evaluations()] == [2]


@pytest.mark.parametrize("scores", [[[float("nan")]], [[1e308, 1e308]], [], [[]], [[1], [1, 2]]])
def test_a_result_without_a_finite_mean_score_is_a_failure(scores):
    study = create_study(make_fake_spec())
    study.tell_result(study.ask(), StageResult(scores=scores))
    assert (
        study.history.latest_evaluation.state == "failed" and "score" in study.history.latest_evaluation.error
    )


def test_the_score_is_the_mean_over_seeds_plus_the_penalties():
    simulation = Simulation()
    search = {"levels": [{"seeds": 2}], "penalties": {"spread": 3, "cost": 100}}
    study = simulation.create_study(make_fake_spec(search=search))
    trial = study.ask()
    simulation.advance_clock(0.5)
    study.tell_result(trial, StageResult(scores=[[1], [5]]))
    # The standard deviation of the seeds is 2, and each took 0.25 s.
    assert study.history.get_incumbent().score == pytest.approx(3 + 3 * 2 + 100 * 0.25)


def test_the_time_limit_ends_the_search():
    spec = make_fake_spec(stop={"time": "10s"})
    summary, evaluations = simulate_search(spec, get_x, compute_seconds=lambda *_: 3)
    assert (summary.stop_reason, len(evaluations)) == ("TimeLimit", 3)


def test_the_default_time_limit_waits_for_a_first_result():
    summary, evaluations = simulate_search(make_fake_spec(), get_x, compute_seconds=lambda *_: 700)
    assert (summary.stop_reason, len(evaluations)) == ("TimeLimit", 1)


@pytest.mark.parametrize("algorithm", ["random", "sobol", "grid", "asha"])
def test_eight_workers_exhaust_a_finite_space_without_duplicates(algorithm):
    space = {
        "x": {"type": "int", "low": 1, "high": 5},
        "y": {"type": "choice", "values": ["a", "b", "c", None]},
    }
    spec = make_fake_spec(algorithm, space, {"startWith": [{"x": 3, "y": "b"}]})
    summary, evaluations = simulate_search(spec, get_x, worker_count=8)
    configurations = [tuple(each.params.values()) for each in evaluations if each.stage == 1]
    assert len(configurations) == len(set(configurations)) == summary.trials == 20
    assert summary.stop_reason == "SpaceExhausted"


def test_sobol_fills_the_space_evenly_with_several_workers():
    _, evaluations = simulate_search(make_fake_spec("sobol", stop={"trials": 32}), get_x, worker_count=3)
    assert sorted(int(evaluation.params["x"] * 32) for evaluation in evaluations) == list(range(32))


def test_a_grid_spreads_its_points_on_the_parameters_scale():
    space = {"x": {"type": "float", "low": 0.001, "high": 10, "log": True}}
    _, evaluations = simulate_search(make_fake_spec("grid", space), get_x)
    assert [evaluation.params["x"] for evaluation in evaluations] == [0.001, 0.01, 0.1, 1.0, 10.0]


@pytest.mark.parametrize("name", ["Descending", "instance"])
def test_a_users_sampler_is_imported_by_its_path(name, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path / "unrelated")
    (tmp_path / f"sampler_{name}.py").write_text(CUSTOM_SAMPLER)
    spec = make_fake_spec(search={"sampler": f"sampler_{name}:{name}"}, stop={"trials": 3})
    _, evaluations = simulate_search(spec, get_x, base_dir=tmp_path)
    assert [evaluation.params["x"] for evaluation in evaluations] == [0.8, 0.4, 0.2]


@pytest.mark.parametrize(
    ("path", "message"),
    [("missing:Sampler", "No module named 'missing'"), ("math:pi", "no method sample_params")],
)
def test_a_path_that_names_no_sampler_is_refused(path, message, monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(InputError, match=f"spec.search.sampler: .*{message}"):
        create_study(make_fake_spec(search={"sampler": path}))


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"x": 2}, "expected a value of"),
        ({"x": 0.5, "z": 1}, "'z' is not in the space"),
        ({}, "'x'"),
        (3, "dict"),
    ],
)
def test_a_users_sampler_may_propose_only_what_the_space_holds(params, message):
    class Constant:
        def sample_params(self, history, search_space, rng):
            yield params

    with pytest.raises(InputError, match=message):
        create_study(make_fake_spec(), Constant()).ask()
