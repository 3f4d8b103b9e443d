"""Compare the regret of `auto` and of Optuna's TPE on test functions, for which `auto` has no prior.

python -m benchmarks.plain_functions [--seeds 5] [--trials 100]
"""

import argparse
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import optuna
from threadpoolctl import threadpool_limits

from benchmarks.adbo import compute_branin, compute_hartmann6
from kubetune_core.storage.sqlite import SqliteStorage
from tests.support.runs import UNIT_INTERVAL, make_fake_learner, make_fake_spec, run_workers


def compute_rosenbrock(point):
    x = 15 * point - 5
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (x[:-1] - 1) ** 2)


def compute_rastrigin(point):
    # Shifted, since `auto` starts in the middle.
    x = 10.24 * (point - np.linspace(0.15, 0.8, len(point)))
    return np.sum(x**2 + 10 - 10 * np.cos(2 * np.pi * x))


def compute_steps(point):
    return np.sum(np.floor(10 * np.abs(point - np.linspace(0.1, 0.9, len(point)))))


FUNCTIONS = {
    compute_branin: 2,
    compute_hartmann6: 6,
    compute_rosenbrock: 4,
    compute_rastrigin: 5,
    compute_steps: 12,
}


def run_auto(function, names, trial_count, seed):
    learner = {"type": "function", "function": "unused:unused", "direction": "minimize"}
    space = dict.fromkeys(names, UNIT_INTERVAL)
    spec = make_fake_spec("auto", space, data=None, learner=learner, seed=seed, stop={"trials": trial_count})
    create_learner = make_fake_learner(
        lambda params, _: float(function(np.array([params[name] for name in names]))), budget=None
    )
    with TemporaryDirectory() as directory:
        SqliteStorage(Path(directory, "run.db"), create=True).close()
        summary, _ = run_workers((directory,), spec, create_learner=create_learner)
    return summary.best.score


def run_tpe(function, names, trial_count, seed):
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    study.optimize(
        lambda trial: function(np.array([trial.suggest_float(name, 0, 1) for name in names])), trial_count
    )
    return study.best_value


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--trials", type=int, default=100)
    options = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    print("| function | parameters | auto | TPE |\n|---|--:|--:|--:|")
    for function, dimension_count in FUNCTIONS.items():
        names = [f"x{axis}" for axis in range(dimension_count)]
        with threadpool_limits(1):
            regrets = [
                median(run_search(function, names, options.trials, seed) for seed in range(options.seeds))
                for run_search in (run_auto, run_tpe)
            ]
        name = function.__name__.removeprefix("compute_")
        print(f"| {name} | {dimension_count} | {regrets[0]:.2g} | {regrets[1]:.2g} |", flush=True)


if __name__ == "__main__":
    main()
