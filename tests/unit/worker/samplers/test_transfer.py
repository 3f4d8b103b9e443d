from statistics import median

import pytest

from kubetune_core.errors import InputError
from tests.support.objectives import SPACE_2D, compute_quadratic_loss
from tests.support.runs import UNIT_INTERVAL, make_fake_spec
from tests.support.samplers import make_warm_start_spec, simulate_run_directory
from tests.support.studies import simulate_search


def compute_median_loss(evaluations):
    return median(compute_quadratic_loss(evaluation.params) for evaluation in evaluations)


def test_the_search_starts_at_the_optimum_of_sources_with_different_scales(tmp_path):
    simulate_run_directory(
        tmp_path / "a",
        make_fake_spec("hyperband", SPACE_2D, stop={"trials": 40}),
        lambda params, stage: compute_quadratic_loss(params) + 1 / stage.budget,
    )
    _, random_evaluations = simulate_run_directory(
        tmp_path / "b",
        make_fake_spec("random", SPACE_2D, stop={"trials": 40}, seed=5),
        lambda params, _: 1e6 * compute_quadratic_loss(params) - 9,
    )
    spec = make_warm_start_spec(["a", "b"], SPACE_2D)
    _, evaluations = simulate_search(spec, compute_quadratic_loss, base_dir=tmp_path, worker_count=2)
    assert len(evaluations) == 5
    assert max(evaluation.loss for evaluation in evaluations) < compute_median_loss(random_evaluations) / 10


def test_the_search_recovers_from_a_misleading_source(tmp_path):
    source_spec = make_fake_spec("random", SPACE_2D, stop={"trials": 40})
    simulate_run_directory(
        tmp_path / "opposite", source_spec, lambda params, _: -compute_quadratic_loss(params)
    )
    spec = make_fake_spec(
        "hyperband-transfer", SPACE_2D, {"transferFrom": ["opposite"]}, stop={"trials": 45}, seed=1
    )
    summary, evaluations = simulate_search(spec, compute_quadratic_loss, base_dir=tmp_path)
    assert evaluations[0].score > 0.3 and summary.best.score < 0.02


def test_a_source_with_another_space_is_used_where_the_spaces_overlap(tmp_path):
    source_space = {
        "x": {"type": "float", "low": -1, "high": 2},
        "y": UNIT_INTERVAL,
        "removed": UNIT_INTERVAL,
    }
    source_spec = make_fake_spec("sobol", source_space, stop={"trials": 128})
    simulate_run_directory(tmp_path / "wider", source_spec, compute_quadratic_loss)
    space = SPACE_2D | {
        "parent": {"type": "choice", "values": [1, 2, 3]},
        "child": UNIT_INTERVAL | {"when": {"parent": [2]}},
    }
    _, evaluations = simulate_search(
        make_warm_start_spec(["wider"], space), compute_quadratic_loss, base_dir=tmp_path
    )
    assert compute_median_loss(evaluations) < 0.05


@pytest.mark.parametrize(
    ("source_space", "message"),
    [
        ({"z": UNIT_INTERVAL}, "it tuned z, and none of them is in spec.space"),
        ({"x": {"type": "float", "low": 5, "high": 6}}, "it has 0 evaluations within spec.space"),
        (None, "is not a run directory"),
    ],
)
def test_an_unusable_source_is_rejected_with_the_reason(tmp_path, source_space, message):
    if source_space:
        source_spec = make_fake_spec("random", source_space, stop={"trials": 12})
        simulate_run_directory(tmp_path / "other", source_spec, lambda *_: 1)
    with pytest.raises(InputError, match=f"transferFrom: cannot learn from 'other': .*{message}"):
        simulate_search(make_warm_start_spec(["other"], SPACE_2D), compute_quadratic_loss, base_dir=tmp_path)
