from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from kubetune_worker.search_space.grid import make_exhaustive_grid
from tests.support.runs import UNIT_INTERVAL
from tests.support.samplers import NESTED_CONFIGURATIONS, NESTED_SPACE, make_search_space


@given(st.lists(st.floats(0, 1), min_size=4, max_size=4))
def test_every_point_decodes_to_a_configuration_that_round_trips(point):
    space = make_search_space(NESTED_SPACE)
    params = space.decode(point)
    assert params in NESTED_CONFIGURATIONS
    assert space.decode(space.encode(params)) == params


@given(
    st.integers(-1000, 1000), st.integers(1, 50), st.integers(1, 30), st.sampled_from([1, 10, 1000, 10**7])
)
def test_stepped_values_are_exact_and_equally_likely(low, step, step_count, scale):
    high = low + step_count * step
    space = make_search_space(
        {"x": {"type": "float", "low": low / scale, "high": high / scale, "step": step / scale}}
    )
    point_count = 3 * (step_count + 1)
    value_counts = Counter(space.decode([(index + 0.5) / point_count])["x"] for index in range(point_count))
    assert value_counts == {(low + index * step) / scale: 3 for index in range(step_count + 1)}
    assert make_exhaustive_grid(space).size == step_count + 1
    assert all(space.validate_params({"x": value}, "") == {"x": value} for value in value_counts)


def test_a_condition_distinguishes_one_from_true():
    space = make_search_space(
        {"a": {"type": "choice", "values": [1, True]}, "b": UNIT_INTERVAL | {"when": {"a": [True]}}}
    )
    assert "b" not in space.decode([0, 0])
    assert "b" in space.decode([1, 0])


def test_the_grid_enumerates_a_conditional_space_once_from_any_start():
    grid = make_exhaustive_grid(make_search_space(NESTED_SPACE))
    configurations = list(grid.iterate_from(3))
    assert len(configurations) == len(NESTED_CONFIGURATIONS)
    assert all(params in configurations for params in NESTED_CONFIGURATIONS)
    assert configurations[0] == grid[3]
