import numpy as np
import pandas as pd
import pytest
from scipy import stats

from kubetune.search_cv.space import CandidateSpace


def test_distributions_keep_their_shape_and_the_estimators_current_values_are_found_in_them():
    class CustomDistribution:
        def rvs(self, random_state):
            return random_state.choice(["a", "b"])

    distributions = {
        "n": stats.norm(5, 2),
        "p": stats.poisson(3),
        "custom": CustomDistribution(),
        "kind": ["x", None],
        "far": stats.uniform(),
    }
    candidates = CandidateSpace(
        distributions, {"n": 7.0, "kind": None, "far": 2.0}, np.random.RandomState(0), 200
    )
    assert candidates.find_initial_coordinates() == {"0:n": pytest.approx(0.841, abs=0.001), "0:kind": 1}
    samples = [
        candidates.decode_params(
            {f"0:{name}": (n + 0.5) / 200 for name in distributions} | {"0:kind": 0, "0:custom": n}
        )
        for n in range(200)
    ]
    table = pd.DataFrame(samples)
    assert (table["n"].mean(), table["n"].std(), table["p"].mean()) == pytest.approx((5, 2, 3), abs=0.03)
    assert table["p"].dtype == int and set(table["custom"]) == {"a", "b"}
