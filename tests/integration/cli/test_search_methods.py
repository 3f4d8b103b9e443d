import json
from pathlib import Path

from tests.support.command import invoke_kubetune
from tests.support.worker_threads import use_worker_threads

EXAMPLES = Path(__file__).parents[3] / "examples"


def test_validate_estimates_the_cost_of_levels_and_refuses_decreasing_ones():
    output = invoke_kubetune("validate", EXAMPLES / "levels.yaml", "--set", "workers.count=4")
    assert "up to 18.0s, or 1m12s of worker time" in output
    decreasing_levels = "search.levels=[{dataFraction: 1}, {dataFraction: 0.5}]"
    assert "must not go down" in invoke_kubetune(
        "validate", EXAMPLES / "levels.yaml", "--set", decreasing_levels, exit_code=2
    )


@use_worker_threads()
def test_xgboost_runs_every_level_and_another_run_transfers_from_it(tmp_path):
    flags = "--workers", 1, "--set", "search.budget={min: 3, max: 9}"
    invoke_kubetune("run", EXAMPLES / "levels.yaml", "--out", tmp_path / "levels", "--trials", 12, *flags)
    result = json.loads((tmp_path / "levels" / "result.json").read_text())
    assert [(stage["dataFraction"], stage["seeds"]) for stage in result["stages"]] == [
        (0.2, 1),
        (0.5, 2),
        (1, 3),
    ]
    assert all(stage["evaluations"] for stage in result["stages"]) and result["best"]["holdout"] > 0.9

    # Relative to the file, not to the working directory, and under XGBoost's other name for eta.
    spec = {
        "data": {"source": "sklearn://wine"},
        "space": {"learning_rate": {"type": "float", "low": 0.001, "high": 1, "log": True}},
        "search": {"algorithm": "hyperband-transfer", "transferFrom": ["levels"]},
    }
    (tmp_path / "next.yaml").write_text(json.dumps({"metadata": {"name": "next"}, "spec": spec}))
    assert "Succeeded" in invoke_kubetune(
        "run", tmp_path / "next.yaml", "--out", tmp_path / "next", "--trials", 3, *flags
    )
