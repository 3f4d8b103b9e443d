import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from kubetune_worker.search_space.transform import SearchSpaceTransform
from tests.support.runs import UNIT_INTERVAL
from tests.support.samplers import make_search_space

CONDITIONAL_SPACE = {
    "kernel": {"type": "choice", "values": ["linear", "poly", "rbf"]},
    "degree": {"type": "int", "low": 2, "high": 5, "when": {"kernel": ["poly"]}},
    "offset": UNIT_INTERVAL | {"when": {"degree": [3, 4]}},
    "depth": {"type": "int", "low": 1, "high": 64, "log": True},
}


@given(st.integers(0, 2**32), st.floats(0, 10))
def test_a_candidate_has_the_same_features_as_its_decoded_configuration(seed, step_size):
    space, rng = make_search_space(CONDITIONAL_SPACE), np.random.default_rng(seed)
    transform = SearchSpaceTransform(space)
    centers = transform.encode_params(map(space.decode, transform.sample_points(20, rng)))
    points = transform.perturb_points(centers, step_size * rng.normal(size=centers.shape), rng)
    assert ((points >= 0) & (points <= 1)).all()
    decoded_points = transform.encode_params(map(space.decode, points))
    assert np.allclose(transform.compute_features(points), transform.compute_features(decoded_points))
