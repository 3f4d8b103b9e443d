"""A command or a call imports only the libraries that it uses, since imports dominate its start-up time."""

import subprocess
import sys

import kubetune

TABLE_LIBRARIES = {"duckdb", "pandas", "pyarrow", "scipy", "sklearn", "xgboost"}


def list_imported_modules(*arguments, cwd=None):
    command = [sys.executable, "-X", "importtime", *map(str, arguments)]
    process = subprocess.run(command, capture_output=True, text=True, check=True, cwd=cwd)
    return {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}


def test_importing_the_package_imports_no_library():
    assert not list_imported_modules("-c", "import kubetune") & {"numpy", "pydantic", "sklearn"}
    assert all(getattr(kubetune, name).__name__ == name for name in [*kubetune.__all__, "submit", "attach"])


def test_help_imports_no_large_library():
    modules = list_imported_modules("-m", "kubetune", "--help")
    assert "typer" in modules
    assert not modules & {*TABLE_LIBRARIES, "numpy", "streamlit", "kubernetes", "redis"}


def test_report_imports_no_table_library(finished_run):
    modules = list_imported_modules("-m", "kubetune", "report", finished_run / "run")
    assert not modules & {*TABLE_LIBRARIES, "numpy"}


def test_tuning_and_loading_a_function_import_no_table_library(tmp_path):
    code = """
import inspect, kubetune
def objective(trial: kubetune.Trial):
    return trial.params["x"]
kubetune.tune(objective, space={"x": [1]}, algorithm="random", out="run")
assert kubetune.load("run").best_params == {"x": 1}
assert "sampler" in inspect.signature(kubetune.tune).parameters
"""
    assert not list_imported_modules("-c", code, cwd=tmp_path) & TABLE_LIBRARIES


def test_an_xgboost_learner_with_a_built_in_metric_does_not_import_scikit_learn(finished_run):
    code = """
import sys
from pathlib import Path
from kubetune_core.spec import parse_spec
from kubetune_worker.learners.base import LearnerConfig
from kubetune_worker.learners.registry import make_learner
make_learner(LearnerConfig(parse_spec({"data": {"source": "train.csv", "target": "y"}}), Path()))
print("xgboost" in sys.modules, "sklearn" in sys.modules)
"""
    assert (
        subprocess.check_output([sys.executable, "-c", code], cwd=finished_run, text=True) == "True False\n"
    )
