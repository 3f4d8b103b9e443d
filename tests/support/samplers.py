"""Search spaces, a fake boosting learner and transfer sources, for tests of samplers."""

from kubetune_core.spec import parse_spec
from kubetune_core.storage import DATABASE_FILE
from kubetune_core.storage.sqlite import SqliteStorage
from kubetune_worker.learners.xgboost.params import ALIASES, DEFAULT_PARAMS
from kubetune_worker.search_space.space import SearchSpace
from tests.support.runs import UNIT_INTERVAL, make_fake_learner, make_fake_spec
from tests.support.studies import Simulation

# `degree` depends on a parameter that is itself conditional, and precedes it alphabetically.
NESTED_SPACE = {
    "model": {"type": "choice", "values": ["tree", "svm"]},
    "kernel": {"type": "choice", "values": ["rbf", "poly"], "when": {"model": ["svm"]}},
    "degree": {"type": "int", "low": 2, "high": 7, "step": 2, "when": {"kernel": ["poly"]}},
    "fraction": {"type": "float", "low": 0.1, "high": 0.35, "step": 0.1, "when": {"model": ["tree"]}},
}
NESTED_CONFIGURATIONS = [
    *({"model": "tree", "fraction": fraction} for fraction in (0.1, 0.2, 0.3)),
    {"model": "svm", "kernel": "rbf"},
    *({"model": "svm", "kernel": "poly", "degree": degree} for degree in (2, 4, 6)),
]
LEARNING_RATE_SPACE = {
    "eta": {"type": "float", "low": 0.001, "high": 0.3, "log": True},
    "gamma": UNIT_INTERVAL,
}


def make_search_space(parameters):
    return SearchSpace(parse_spec(make_fake_spec(space=parameters)).space)


def make_boosting_learner(budget=(1, 27)):
    """Return a learner that trains nothing, and gives strategies the facts about XGBoost."""

    class FakeBoostingLearner(make_fake_learner(None, budget=budget)):
        is_boosting = True
        default_params = DEFAULT_PARAMS
        parameter_aliases = ALIASES

    return FakeBoostingLearner(None)


def simulate_run_directory(run_directory, spec, objective):
    """Simulate or extend a search whose database is in `run_directory`, so that it can be a transfer source."""
    run_directory.mkdir(exist_ok=True)
    with SqliteStorage(run_directory / DATABASE_FILE, create=True) as storage:
        return Simulation(run_directory.parent, storage=storage).run(spec, objective)


def make_warm_start_spec(sources, space):
    """Return a spec of five one-stage trials. The transfer sampler proposes those from the sources alone."""
    search = {"transferFrom": sources, "budget": {"min": 27, "max": 27}}
    return make_fake_spec("hyperband-transfer", space, search, stop={"trials": 5}, seed=1)
