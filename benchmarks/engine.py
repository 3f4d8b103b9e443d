"""The engine on the reference workload: quality, utilization, overhead, latency and memory.

python -m benchmarks.engine DATA_DIRECTORY [--minutes 5] [--only sqlite redis hot-start time-limit]
"""

import argparse
import subprocess
import sys
import time
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import psutil
import xgboost
from sklearn.metrics import roc_auc_score

from benchmarks.reference import make_reference_spec, read_result, start_run
from examples.predict_without_kubetune import predict
from kubetune_core.errors import KubetuneError
from kubetune_core.records import TrialRecord
from kubetune_core.storage import open_storage
from kubetune_core.storage.base import Lease
from kubetune_worker.data.loading import load_dataset
from kubetune_worker.history.activity_timer import ActivityTimer
from kubetune_worker.history.context import SearchContext
from kubetune_worker.learners.base import LearnerConfig
from kubetune_worker.learners.registry import make_learner
from kubetune_worker.models.impact import fit_impact_encoding
from kubetune_worker.runtime.trial_runner import TrialRunner
from kubetune_worker.search_space.space import SearchSpace
from kubetune_worker.study.planning import describe_learner
from kubetune_worker.study.trial import Trial
from tests.support.redis_server import RedisServer


def print_figure(label, value):
    print(f"  {label:58}{value}", flush=True)


def wait_for_first_result(location, name):
    while True:
        with suppress(KubetuneError), open_storage(location, name) as store:
            if store.get_statistics().incumbent:
                return
        time.sleep(0.05)


def measure_worker_memory(process, seconds):
    """Return the minimum and maximum of the workers' resident memory in each fifth of the search."""
    workers, samples = psutil.Process(process.pid).children(), []
    for _ in range(int(seconds) - 1):
        time.sleep(1)
        samples.append([worker.memory_info().rss / 2**20 for worker in workers])
    return ", ".join(f"{part.min():.0f} to {part.max():.0f}" for part in np.array_split(samples, 5))


def reproduce_holdout_scores(directory, source):
    rows = np.loadtxt(directory / "model" / "holdout_rows.txt", dtype=int)
    table = pd.read_csv(source, sep=";")
    command = [sys.executable, "-m", "kubetune", "predict", directory, source, "--out", directory / "p.csv"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    all_predictions = pd.read_csv(directory / "p.csv")["probability_yes"], predict(directory / "model", table)
    return [roc_auc_score(table["y"][rows] == "yes", predictions[rows]) for predictions in all_predictions]


def compare_with_bare_xgboost(directory):
    """Time the run's first 200 configurations, alternating between kubetune and bare `Booster.update`."""
    with open_storage(directory) as store:
        plan = store.get_experiment().plan
        first_stage = [evaluation for evaluation in store.iterate_evaluations() if evaluation.stage == 1][
            :200
        ]
    learner, timer = make_learner(LearnerConfig(plan.spec, directory)), ActivityTimer(time.monotonic)
    context = SearchContext(
        plan.spec, SearchSpace(plan.spec.space), plan.stages, describe_learner(learner), timer
    )
    dataset, matrices = load_dataset(plan.spec, directory), []
    for fold in range(3):
        rows = dataset.get_fold_rows(fold, 1)
        matrices.append(
            xgboost.QuantileDMatrix(fit_impact_encoding(dataset, rows, 0)[0], dataset.target[rows], nthread=1)
        )
    kubetune_seconds = bare_seconds = 0
    for evaluation in first_stage:
        record = TrialRecord(number=0, params=evaluation.params)
        trial = Trial(record, Lease("", ""), evaluation.params, 1, plan.stages[0], timer.clock())
        with TrialRunner(context, learner, lambda: None) as runner:
            assert runner.evaluate_stage(trial, None).state == "complete"
            kubetune_seconds += timer.clock() - trial.start_time
        params = evaluation.params | {
            "objective": "binary:logistic",
            "nthread": 1,
            "seed_per_iteration": True,
        }
        for matrix in matrices:
            booster = xgboost.Booster(params, [matrix])
            start_time = time.monotonic()
            for number in range(9):
                booster.update(matrix, number)
            bare_seconds += time.monotonic() - start_time
    return kubetune_seconds / len(first_stage), bare_seconds / len(first_stage)


def benchmark_long_run(data, directory, seconds, server=None):
    spec, start_time = make_reference_spec(data), time.monotonic()
    process = start_run(
        spec, directory, "--workers", 2, "--time", seconds, *(["--store", server] if server else [])
    )
    wait_for_first_result(server or directory, directory.name)
    print_figure("first result after", f"{time.monotonic() - start_time:.1f} s")
    print_figure("MB per worker in each fifth of the run", measure_worker_memory(process, seconds - 2))
    assert process.wait() == 0
    result = read_result(directory)
    scores = [result["best"]["holdout"], *reproduce_holdout_scores(directory, spec["data"]["source"])]
    print_figure(
        "holdout AUC: reported, kubetune predict, plain XGBoost",
        ", ".join(f"{score:.6f}" for score in scores),
    )
    print_figure("holdout AUC of XGBoost's defaults", f"{result['baseline']['holdout']:.4f}")
    print_figure("utilization", f"{result['utilization']:.2%}")
    print_figure("configurations per minute", round(result["configsPerMinute"]))
    counts = [stage["evaluations"] for stage in result["stages"]]
    print_figure(
        "evaluations per stage", f"{counts}, ratios {[round(a / b, 1) for a, b in pairwise(counts) if b]}"
    )
    print_figure("search ended after its limit by", f"{result['seconds'] - seconds:.2f} s")
    kubetune_seconds, bare_seconds = compare_with_bare_xgboost(directory)
    print_figure(
        "first stage against bare XGBoost",
        f"{kubetune_seconds * 1000:.1f} ms / {bare_seconds * 1000:.1f} ms = {kubetune_seconds / bare_seconds:.2f}",
    )


def benchmark_hot_start(data, temporary_directory):
    """Run with and without hot starts concurrently, so that both have the same machine noise."""
    directories = {hot: temporary_directory / f"hot-{hot}".lower() for hot in (True, False)}
    flags = "--workers", 1, "--trials", 60
    for process in [
        start_run(make_reference_spec(data, hotStart=hot), f, *flags) for hot, f in directories.items()
    ]:
        assert process.wait() == 0
    hot, cold = (pd.read_csv(directory / "evaluations.csv") for directory in directories.values())
    compared_columns = ["trial", "stage", "score"]
    print_figure(
        f"the same scores in all {len(hot)} evaluations", hot[compared_columns].equals(cold[compared_columns])
    )
    ratios = hot.groupby("stage")["seconds"].sum() / cold.groupby("stage")["seconds"].sum()
    print_figure("time of hot over cold, by stage", ratios.round(2).tolist())
    later = hot["stage"] > 1
    print_figure(
        "from the second stage on", f"{hot['seconds'][later].sum() / cold['seconds'][later].sum():.2f}"
    )


def benchmark_time_limit(data, temporary_directory):
    """The second trial is a deep one of 2,187 rounds, and is running when time runs out."""
    quick, slow = {"max_depth": 1, "colsample_bytree": 0.1}, {"max_depth": 20, "eta": 0.001, "alpha": 0.001}
    spec = make_reference_spec(data, budget={"min": 2187, "max": 2187}, startWith=[quick, slow])
    overruns = []
    for repeat in range(3):
        directory = temporary_directory / f"limit-{repeat}"
        assert start_run(spec, directory, "--workers", 1, "--time", 12).wait() == 0
        result = read_result(directory)
        assert (result["trials"], result["evaluations"]) == (2, 1)
        overruns.append(result["workerSeconds"] - 12)
    print_figure("the worker released the trial after the limit by", f"{median(overruns):.2f} s")


def main():
    parts = ["sqlite", "redis", "hot-start", "time-limit"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--minutes", type=float, default=5)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    options = parser.parse_args()
    for part in options.only:
        print(part)
        with TemporaryDirectory() as name, RedisServer(name) as redis:
            if part in ("sqlite", "redis"):
                benchmark_long_run(
                    options.data,
                    Path(name, part),
                    60 * options.minutes,
                    redis.url if part == "redis" else None,
                )
            else:
                (benchmark_hot_start if part == "hot-start" else benchmark_time_limit)(
                    options.data, Path(name)
                )


if __name__ == "__main__":
    main()
