"""What the stop rules save and lose against a fixed budget, by replaying recorded searches through them.

python -m benchmarks.termination DATA_DIRECTORY WORK_DIRECTORY [--orders 100] [--only random|asha|auto]

The runs stay in the work directory, so an interrupted benchmark resumes.
"""

import argparse
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.in_process import (
    BINARY_TARGETS,
    build_data_section,
    get_dataset_name,
    make_subsampled_xgboost_factory,
    run_search,
)
from kubetune_core.spec.search import Stop
from kubetune_core.storage import open_storage
from kubetune_worker.history.activity_timer import ActivityTimer
from kubetune_worker.history.context import SearchContext
from kubetune_worker.history.learner_info import LearnerInfo
from kubetune_worker.history.progress import SearchProgress
from kubetune_worker.search_space.space import SearchSpace
from kubetune_worker.study.algorithms import find_algorithm
from kubetune_worker.terminators.factory import create_stop_criteria

NAMES = (
    *("adult", "australian", "bank-marketing", "eeg-eye-state", "electricity", "german-credit"),
    *("magic-telescope", "phishing", "phoneme", "sick", "spambase", "svmguide1"),
)
# Halving needs many more trials, so it gets the cheaper ones.
NAMES_FOR_ASHA = ("adult", "bank-marketing", "german-credit", "sick")
ROWS, HOLDOUT_ROWS = 1500, 2000
TRIALS = {"random": 200, "asha": 1500, "auto": 200}
SPACE = {
    "eta": {"type": "float", "low": 0.01, "high": 0.5, "log": True},
    "max_depth": {"type": "int", "low": 2, "high": 12},
    "min_child_weight": {"type": "float", "low": 0.1, "high": 32, "log": True},
    "subsample": {"type": "float", "low": 0.5, "high": 1},
    "colsample_bytree": {"type": "float", "low": 0.3, "high": 1},
    "lambda": {"type": "float", "low": 0.01, "high": 100, "log": True},
    "alpha": {"type": "float", "low": 0.001, "high": 10, "log": True},
}
RULES = {"default": {}, "stagnation: 30": {"stagnation": 30}, "converged: true": {"converged": True}}


def record_search(data_directory, file, algorithm, directory):
    spec = {
        "data": build_data_section(data_directory, file),
        # In another order, any trial of random search may be the best so far.
        "validation": {"holdout": 0.4, "holdoutFor": "all" if algorithm == "random" else "incumbents"},
        "space": None if algorithm == "auto" else SPACE,
        "search": {"algorithm": algorithm},
        "stop": {"trials": TRIALS[algorithm]},
    }
    evaluations = run_search(spec, make_subsampled_xgboost_factory(ROWS, HOLDOUT_ROWS), directory)
    with open_storage(directory) as store:
        return store.get_experiment().plan, evaluations


def replay_search(plan, evaluations, stop):
    """Return whether the criterion was met, the fraction of time saved, and the relative rise of 1 - holdout AUC."""
    learner = LearnerInfo(is_boosting=True)
    context = SearchContext(
        plan.spec, SearchSpace(plan.spec.space), plan.stages, learner, ActivityTimer(lambda: 0)
    )
    [criterion] = create_stop_criteria(context, Stop.model_validate(stop))
    progress = SearchProgress(
        find_algorithm(plan.spec, learner.is_boosting).scheduler_class(context).final_stage
    )
    for evaluation in evaluations:
        progress.add_evaluation(evaluation)
        if decision := criterion.check_progress(progress):
            break
    best = min((each for each in evaluations if each.sort_key), key=lambda each: each.sort_key)
    saved = 1 - progress.overall.seconds / sum(evaluation.seconds for evaluation in evaluations)
    return decision is not None, saved, (1 - progress.incumbent.holdout) / (1 - best.holdout) - 1


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--orders", type=int, default=100)
    parser.add_argument("--only", choices=list(TRIALS))
    arguments = parser.parse_args()
    threadpool_limits(1)
    print(
        "search  rule              fires  time saved  more holdout error: mean, its standard error, median, worst"
    )
    for algorithm in [arguments.only] if arguments.only else TRIALS:
        files = [
            file
            for file in BINARY_TARGETS
            if get_dataset_name(file) in (NAMES_FOR_ASHA if algorithm == "asha" else NAMES)
        ]
        runs = [
            record_search(
                arguments.data, file, algorithm, arguments.work / f"{algorithm}-{get_dataset_name(file)}"
            )
            for file in files
        ]
        for rule, stop in RULES.items():
            dataset_means = []
            for plan, evaluations in runs:
                # Random search's trials are independent, so each order of them is as likely a run as any.
                count = arguments.orders // (10 if "converged" in stop else 1) if algorithm == "random" else 0
                orders = [np.random.default_rng(seed).permutation(len(evaluations)) for seed in range(count)]
                logs = [[evaluations[index] for index in order] for order in orders] or [evaluations]
                dataset_means.append(np.mean([replay_search(plan, log, stop) for log in logs], axis=0))
            fires, saved, error = np.transpose(dataset_means)
            lost = f"{error.mean():+10.1%}{error.std(ddof=1) / len(error) ** 0.5:8.1%}"
            lost += f"{np.median(error):+8.1%}{error.max():+8.1%}"
            print(f"{algorithm:8}{rule:16}{fires.mean():7.0%}{saved.mean():12.0%}{lost}", flush=True)


if __name__ == "__main__":
    main()
