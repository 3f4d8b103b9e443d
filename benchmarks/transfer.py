"""Hyperband with transfer, leaving one data set out, against Hyperband and two kinds of random search.

python -m benchmarks.transfer DATA_DIRECTORY WORK_DIRECTORY [--seeds 2]

The space is that of Valkov et al., who did not log-scale it.
The runs stay in the work directory, so an interrupted benchmark resumes.
"""

import argparse
import math
from pathlib import Path

import numpy as np

from benchmarks.in_process import (
    BINARY_TARGETS,
    build_data_section,
    get_dataset_name,
    make_subsampled_xgboost_factory,
    run_search,
)

ROW_COUNT = 3000
# One iteration over Hyperband's brackets, and about as many rounds of random search.
HYPERBAND_TRIALS, RANDOM_TRIALS = 143, 26
RANGES = {
    "eta": (0, 1),
    "subsample": (0.5, 1),
    "colsample_bytree": (0.3, 1),
    "gamma": (2**-20, 64),
    "min_child_weight": (2**-8, 64),
    "alpha": (2**-20, 256),
    "lambda": (2**-10, 256),
    "max_depth": (2, 128),
}
LOG_SCALED = ("gamma", "min_child_weight", "alpha", "lambda", "max_depth")
METHODS = ("random", "log-random", "hyperband", "hyperband-transfer")


def make_spec(data_directory, file, method, seed, sources):
    space = {
        name: {
            "type": "int" if name == "max_depth" else "float",
            "low": low,
            "high": high,
            "log": method == "log-random" and name in LOG_SCALED,
        }
        for name, (low, high) in RANGES.items()
    }
    is_hyperband = method.startswith("hyperband")
    return {
        "data": build_data_section(data_directory, file),
        "validation": {"holdout": 0, "folds": 2},
        "space": space,
        "search": {
            "algorithm": method.removeprefix("log-"),
            "budget": {"min": 1 if is_hyperband else 81, "max": 81},
            "transferFrom": list(sources) if method == "hyperband-transfer" else [],
        },
        "stop": {"trials": HYPERBAND_TRIALS if is_hyperband else RANDOM_TRIALS},
        "seed": seed,
    }


def compute_curve(evaluations):
    """Return the cumulative rounds, with hot start, and the best AUC so far."""
    rounds_by_trial, added_rounds = {}, []
    for evaluation in evaluations:
        added_rounds.append(evaluation.budget - rounds_by_trial.get(evaluation.trial, 0))
        rounds_by_trial[evaluation.trial] = evaluation.budget
    return np.cumsum(added_rounds), np.maximum.accumulate(
        [evaluation.score or 0 for evaluation in evaluations]
    )


def compare_with_hyperband(curves):
    """Return each method's fraction of Hyperband's rounds to reach its final AUC, and the gain at equal rounds."""
    total, final = (series[-1] for series in curves["hyperband"])
    return [
        (
            rounds[best >= final][0] / total if best[-1] >= final else math.inf,
            best[rounds <= total][-1] - final,
        )
        for rounds, best in curves.values()
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--seeds", type=int, default=2)
    arguments = parser.parse_args()

    def get_run_directory(file, method, seed):
        return arguments.work.absolute() / f"{method}-{get_dataset_name(file)}-{seed}"

    def run_method(file, method, seed):
        # The earlier runs have another seed, so that no method has seen the configurations of another.
        sources = [
            str(get_run_directory(other, "hyperband", 100)) for other in BINARY_TARGETS if other != file
        ]
        spec = make_spec(arguments.data, file, method, seed, sources)
        return run_search(
            spec, make_subsampled_xgboost_factory(ROW_COUNT, 0), get_run_directory(file, method, seed)
        )

    for file in BINARY_TARGETS:
        run_method(file, "hyperband", 100)
    results = np.array(
        [
            compare_with_hyperband(
                {method: compute_curve(run_method(file, method, seed)) for method in METHODS}
            )
            for seed in range(arguments.seeds)
            for file in BINARY_TARGETS
        ]
    )
    print(
        f"{len(BINARY_TARGETS)} data sets, {arguments.seeds} seeds; rounds are a share of one Hyperband run's"
    )
    print("method              reaches its AUC  within half  median rounds  median AUC gain")
    for index, method in enumerate(METHODS):
        rounds, gain = results[:, index].T
        reached = f"{np.mean(rounds <= 1):15.0%}{np.mean(rounds <= 0.5):13.0%}"
        print(f"{method:20}{reached}{np.median(rounds):15.1%}{np.median(gain):+17.4f}")


if __name__ == "__main__":
    main()
