"""The contract of a sampler. To test a new one, add a row to SAMPLER_CASES."""

import copy
import math
import pkgutil
from dataclasses import replace
from importlib import import_module
from itertools import islice
from typing import NamedTuple

import numpy as np
import pytest

from kubetune_worker import samplers
from kubetune_worker.history.trial_history import TrialHistory
from kubetune_worker.samplers.adbo import AdboSampler
from kubetune_worker.samplers.auto import AutoSampler
from kubetune_worker.samplers.base import Sampler
from kubetune_worker.samplers.boosting import BoostingSampler
from kubetune_worker.samplers.grid import GridSampler
from kubetune_worker.samplers.levy import LevySampler
from kubetune_worker.samplers.random import RandomSampler
from kubetune_worker.samplers.sobol import SobolSampler
from kubetune_worker.samplers.transfer import TransferSampler
from kubetune_worker.study.transfer import load_transfer_runs
from tests.support.runs import UNIT_INTERVAL, make_fake_spec
from tests.support.samplers import make_boosting_learner, simulate_run_directory
from tests.support.studies import Simulation

SPACE = {
    "eta": {"type": "float", "low": 0.01, "high": 0.5, "log": True},
    "max_depth": {"type": "int", "low": 2, "high": 11, "step": 3},
    "kernel": {"type": "choice", "values": ["linear", "poly", "rbf"]},
    "degree": {"type": "int", "low": 2, "high": 4, "when": {"kernel": ["poly", "rbf"]}},
    "offset": UNIT_INTERVAL | {"when": {"degree": [3, 4]}},
}
# Beyond every sampler's initial design, so that its model is in use.
TRIAL_COUNT = 22


class SamplerCase(NamedTuple):
    sampler_class: type[Sampler]
    algorithm: str
    search: dict | None = None


SAMPLER_CASES = [
    SamplerCase(RandomSampler, "random"),
    SamplerCase(SobolSampler, "sobol"),
    SamplerCase(GridSampler, "grid"),
    SamplerCase(AdboSampler, "adbo", {"adbo": {"startPoints": 8}}),
    SamplerCase(AutoSampler, "auto"),
    SamplerCase(BoostingSampler, "auto"),
    SamplerCase(TransferSampler, "hyperband-transfer", {"transferFrom": ["source"]}),
    SamplerCase(LevySampler, "agile", {"levels": [{"dataFraction": 0.3}, {"dataFraction": 1}]}),
]


class ReadOnlyStorage:
    def __init__(self, storage):
        self._storage = storage

    def __getattr__(self, name):
        assert name.startswith(("get_", "read_", "iterate_")), f"a sampler called Storage.{name}"
        return getattr(self._storage, name)


class SamplerHarness:
    """Runs one case's searches, and calls its sampler directly on their histories."""

    def __init__(self, case, base_dir):
        self.case = case
        self._base_dir = base_dir
        self._learner = make_boosting_learner() if case.sampler_class is BoostingSampler else None

    def _make_spec(self, seed):
        case = self.case
        return make_fake_spec(case.algorithm, SPACE, case.search, seed=seed, stop={"trials": TRIAL_COUNT})

    def run_search(self, objective, seed=0, worker_count=1):
        simulation = Simulation(self._base_dir, self._learner)
        _, evaluations = simulation.run(self._make_spec(seed), objective, worker_count=worker_count)
        return simulation, evaluations

    def prepare_sampling(self, simulation):
        """Return a new sampler, a history that cannot write, and the search space."""
        context = simulation.create_study(self._make_spec(seed=0)).context
        if context.spec.search.transfer_from:
            context = replace(
                context, transfer_runs=load_transfer_runs(context, simulation.storage, self._base_dir)
            )
        history = TrialHistory(ReadOnlyStorage(simulation.storage), context.timer)
        history.observe_sample_index(TRIAL_COUNT)
        return self.case.sampler_class(context), history, context.search_space


def compute_loss(params, _stage):
    """Fail for one choice, so that the history has failures and inactive parameters."""
    if params["kernel"] == "rbf" and params["degree"] == 2:
        return math.nan
    return abs(math.log(params["eta"] / 0.1)) + params["max_depth"] / 10 + params.get("offset", 0.5)


def assert_within_space(params):
    assert type(params["eta"]) is float and 0.01 <= params["eta"] <= 0.5
    assert type(params["max_depth"]) is int and params["max_depth"] in (2, 5, 8, 11)
    assert params["kernel"] in ("linear", "poly", "rbf")
    assert params.get("degree", 2) in (2, 3, 4)
    assert 0 <= params.get("offset", 0) <= 1


def assert_conditions_hold(params):
    expected_names = {"eta", "max_depth", "kernel"}
    if params["kernel"] != "linear":
        expected_names.add("degree")
    if params.get("degree") in (3, 4):
        expected_names.add("offset")
    assert params.keys() == expected_names


@pytest.fixture(scope="module")
def base_dir(tmp_path_factory):
    directory = tmp_path_factory.mktemp("runs")
    simulate_run_directory(
        directory / "source", make_fake_spec("random", SPACE, stop={"trials": 20}), compute_loss
    )
    return directory


@pytest.fixture(scope="module", params=SAMPLER_CASES, ids=lambda case: case.sampler_class.__name__)
def harness(request, base_dir):
    return SamplerHarness(request.param, base_dir)


@pytest.fixture(scope="module")
def finished_search(harness):
    return harness.run_search(compute_loss, worker_count=3)


@pytest.fixture(scope="module")
def all_params(harness, finished_search):
    """The configurations of a search's trials, and further candidates for the next trial."""
    simulation, evaluations = finished_search
    sampler, history, search_space = harness.prepare_sampling(simulation)
    candidates = list(islice(sampler.sample_params(history, search_space, np.random.default_rng(0)), 30))
    assert candidates
    return [evaluation.params for evaluation in evaluations] + candidates


def test_every_built_in_sampler_has_a_case():
    for module in pkgutil.iter_modules(samplers.__path__):
        import_module(f"{samplers.__name__}.{module.name}")
    built_in_classes = {
        subclass for subclass in Sampler.__subclasses__() if subclass.__module__.startswith(samplers.__name__)
    }
    assert built_in_classes == {case.sampler_class for case in SAMPLER_CASES}


def test_configurations_are_within_the_space(all_params):
    for params in all_params:
        assert_within_space(params)


def test_configurations_have_exactly_the_active_parameters(all_params):
    for params in all_params:
        assert_conditions_hold(params)


def test_concurrent_workers_get_distinct_configurations(finished_search):
    _, evaluations = finished_search
    params_by_trial = {evaluation.trial: repr(evaluation.params) for evaluation in evaluations}
    assert len(set(params_by_trial.values())) == len(params_by_trial) == TRIAL_COUNT


def test_the_seed_determines_the_trials(harness, finished_search):
    def list_params(seed):
        _, evaluations = harness.run_search(compute_loss, seed, worker_count=3)
        return [evaluation.params for evaluation in evaluations]

    expected_params = [evaluation.params for evaluation in finished_search[1]]
    assert list_params(seed=0) == expected_params
    if harness.case.sampler_class is not GridSampler:
        assert list_params(seed=1) != expected_params


def test_sampling_changes_neither_the_storage_nor_the_history(harness, finished_search):
    sampler, history, search_space = harness.prepare_sampling(finished_search[0])
    expected_evaluations = copy.deepcopy(history.get_evaluations())
    for params in islice(sampler.sample_params(history, search_space, np.random.default_rng(0)), 30):
        # A candidate must not share its dictionary with an evaluation.
        params.clear()
    assert history.get_evaluations() == expected_evaluations
    assert history.sample_index == TRIAL_COUNT


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_constant_loss_does_not_break_sampling(harness):
    _, evaluations = harness.run_search(lambda *_: 1.0)
    assert len({evaluation.trial for evaluation in evaluations}) == TRIAL_COUNT
