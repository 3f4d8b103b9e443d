import pytest
from scipy import stats

from kubetune_worker.samplers.levy import compute_step_length


def test_step_lengths_follow_the_published_power_law():
    assert compute_step_length(0.5, 0.001, 0.3) == pytest.approx(0.0058, abs=5e-5)
    assert compute_step_length(0.9, 0.001, 0.3) == pytest.approx(
        stats.truncpareto(0.3, 300, scale=0.001).ppf(0.9)
    )
