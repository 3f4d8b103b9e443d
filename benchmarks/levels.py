"""How soon levels reach the score that random search on all rows ends with, for a support vector machine.

python -m benchmarks.levels DATA_DIRECTORY WORK_DIRECTORY [--seeds 3]

The runs stay in the work directory, so an interrupted benchmark resumes.
"""

import argparse
import math
from pathlib import Path

import numpy as np

from benchmarks.in_process import build_data_section, get_dataset_name, run_search
from kubetune_worker.learners.registry import make_local_learner

FILES = ("phoneme.csv.gz", "spambase.csv.gz")
SECONDS = 30
# The ranges that LIBSVM's guide recommends.
SPACE = {
    "C": {"type": "float", "low": 2**-5, "high": 2**15, "log": True},
    "gamma": {"type": "float", "low": 2**-15, "high": 2**3, "log": True},
}
FRACTIONS, TIME_FRACTIONS = (0.1, 0.3, 1), (0.2, 0.3, 0.5)


def build_spec(data_directory, file, algorithm, seed):
    seconds = SECONDS if algorithm == "random" else SECONDS / 2
    levels = [
        {"dataFraction": fraction, "timeLimit": share * seconds if algorithm == "agile" else None}
        for fraction, share in zip(FRACTIONS, TIME_FRACTIONS, strict=True)
    ]
    return {
        "data": build_data_section(data_directory, file),
        "validation": {"holdout": 0},
        # Without a limit, one fit with a large C can take all of the time.
        "learner": {"type": "sklearn", "estimator": "sklearn.svm.SVC", "params": {"max_iter": 100_000}},
        "space": SPACE,
        "search": {"algorithm": algorithm, "levels": [] if algorithm == "random" else levels},
        "stop": {"time": seconds},
        "seed": seed,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()

    def get_full_data_evaluations(file, algorithm, seed):
        directory = arguments.work / f"{algorithm}-{get_dataset_name(file)}-{seed}"
        evaluations = run_search(
            build_spec(arguments.data, file, algorithm, seed), make_local_learner, directory
        )
        top = 1 if algorithm == "random" else len(FRACTIONS)
        return [evaluation for evaluation in evaluations if evaluation.stage == top and evaluation.score]

    print(f"data      search  median AUC  share of random search's {SECONDS} s to its final AUC, by seed")
    for file in FILES:
        for algorithm in ("random", "asha", "agile"):
            scores, shares = [], []
            for seed in range(arguments.seeds):
                target = max(
                    evaluation.score for evaluation in get_full_data_evaluations(file, "random", seed)
                )
                evaluations = get_full_data_evaluations(file, algorithm, seed)
                scores.append(max(evaluation.score for evaluation in evaluations))
                shares.append(
                    min((e.at for e in evaluations if e.score >= target), default=math.inf) / SECONDS
                )
            by_seed = "  ".join(f"{share:.0%}" if share < math.inf else "never" for share in shares)
            print(f"{get_dataset_name(file):10}{algorithm:8}{np.median(scores):10.4f}  {by_seed}", flush=True)


if __name__ == "__main__":
    main()
