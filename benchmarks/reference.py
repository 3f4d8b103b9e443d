"""The reference workload: the one in mlr3's report "Asynchronous Optimization Runtime Benchmarks"."""

import json
import subprocess
import sys
from pathlib import Path

SPACE = {
    "eta": {"type": "float", "low": 1e-4, "high": 1, "log": True},
    "max_depth": {"type": "int", "low": 1, "high": 20},
    "colsample_bytree": {"type": "float", "low": 0.1, "high": 1},
    "colsample_bylevel": {"type": "float", "low": 0.1, "high": 1},
    "subsample": {"type": "float", "low": 0.1, "high": 1},
    "lambda": {"type": "float", "low": 1e-3, "high": 1e3, "log": True},
    "alpha": {"type": "float", "low": 1e-3, "high": 1e3, "log": True},
}


def make_reference_spec(data_directory, algorithm="asha", **search):
    return {
        "data": {"source": str(Path(data_directory, "bank-marketing.csv.gz").absolute()), "target": "y"},
        "validation": {"holdout": 0.2, "folds": 3},
        "metric": "auc",
        "learner": {"encoding": "impact"},
        "space": SPACE,
        "search": {"algorithm": algorithm, "budget": {"min": 9, "max": 2187, "factor": 3}, **search},
    }


def start_run(spec, run_directory, *flags):
    """Start `kubetune run` in a subprocess that writes its results to `run_directory`."""
    file = Path(f"{run_directory}.yaml")
    file.write_text(json.dumps({"metadata": {"name": Path(run_directory).name}, "spec": spec}))
    command = [sys.executable, "-m", "kubetune", "run", file, "--out", run_directory, *flags]
    return subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)


def read_result(run_directory):
    return json.loads(Path(run_directory, "result.json").read_text())
