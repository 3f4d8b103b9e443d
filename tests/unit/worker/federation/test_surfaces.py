import numpy as np
import pytest
from sklearn.ensemble import RandomForestRegressor

from kubetune_core.records import Evaluation
from kubetune_core.spec import parse_spec
from kubetune_worker.federation.surfaces import evaluate_surfaces, find_surface_minima
from tests.support.federation import make_federated_spec
from tests.support.runs import UNIT_INTERVAL


def make_pair(params, loss):
    return Evaluation(trial=0, stage=1, state="complete", worker="", rung_key="", params=params, loss=loss)


def make_function_spec(parameter_names):
    learner = {"type": "function", "function": "a:b", "direction": "minimize"}
    return parse_spec(
        make_federated_spec(learner=learner, space=dict.fromkeys(parameter_names, UNIT_INTERVAL))
    )


@pytest.mark.parametrize("party_count", [1, 3])
def test_surfaces_equal_their_definitions(party_count):
    rng = np.random.default_rng(0)
    data_by_party = [(rng.random((20, 2)), rng.random(20)) for _ in range(party_count)]
    candidates = rng.random((50, 2))
    surfaces = evaluate_surfaces(data_by_party, candidates, seed=0)
    predictions_by_party = [
        RandomForestRegressor(100, random_state=0).fit(*data).predict(candidates) for data in data_by_party
    ]
    assert surfaces["aplm"] == pytest.approx(np.mean(predictions_by_party, axis=0))
    assert surfaces["mplm"] == pytest.approx(np.max(predictions_by_party, axis=0))
    assert (surfaces["sgm+u"] > surfaces["sgm"]).all()
    if party_count == 1:
        assert surfaces["sgm"] == pytest.approx(surfaces["aplm"])


def test_mean_surface_follows_the_majority_and_maximum_surface_the_midpoint():
    def make_pairs(optimum):
        pairs = [make_pair({"x": x}, abs(x - optimum)) for x in np.linspace(0, 1, 51)]
        return sorted(pairs, key=lambda pair: pair.loss)

    minima = find_surface_minima(make_function_spec("x"), [make_pairs(0.2), make_pairs(0.2), make_pairs(0.8)])
    x_by_surface = {minimum.surface: minimum.params["x"] for minimum in minima}
    assert x_by_surface["aplm"] == pytest.approx(0.2, abs=0.03)
    assert x_by_surface["mplm"] == pytest.approx(0.5, abs=0.03)


def test_minima_lie_within_the_evaluated_region():
    rng = np.random.default_rng(0)
    pairs_by_party = [
        [make_pair(dict(zip("wxyz", rng.uniform(0.4, 0.6, 4), strict=True)), loss) for loss in range(5)]
        for _ in range(3)
    ]
    minima = find_surface_minima(make_function_spec("wxyz"), pairs_by_party)
    assert all(0.4 <= value <= 0.6 for minimum in minima for value in minimum.params.values())
