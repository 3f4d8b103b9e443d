"""Measure the real worker loop on a real Redis, with a fake learner: many workers, and a long history.

python -m benchmarks.scale [--only workers history optuna] [--seconds 240] [--evaluations 500000]
"""

import argparse
import random
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.reference import SPACE
from benchmarks.trivial_function import measure_optuna_journal
from kubetune_core.artifacts.run_directory import export_run
from kubetune_core.experiment.summary import build_summary, read_summary
from kubetune_core.storage import open_storage
from kubetune_core.storage.redis import connect_redis
from kubetune_worker.runtime.process import generate_worker_name
from kubetune_worker.runtime.worker import Worker
from tests.support.redis_server import RedisServer
from tests.support.runs import create_experiment, make_fake_learner, make_fake_spec

WORKER_COUNT = 1280
PROCESS_COUNT = 8
# The training times that mlr3's report measured, with hot start.
SECONDS_BY_BUDGET = {9: 2, 27: 3, 81: 8, 243: 19, 729: 53, 2187: 135}
# With successive halving by a factor of 3.
EVALUATIONS_PER_TRIAL = 1.49
# A realistic namespace and UID, because the length of the keys affects the cost.
EXPERIMENT = "team-a/0b5c1d1e-6f0a-4c59-9d55-3d1f6f0c7a11"


def draw_random_loss(params, request):
    return random.random()


def compute_quadratic_loss(params, request):
    return params["x"] ** 2 + params["y"] ** 2


def simulate_training(params, request):
    end_time = time.monotonic() + SECONDS_BY_BUDGET[request.budget] * random.uniform(0.8, 1.2)
    while (remaining_seconds := end_time - time.monotonic()) > 0:
        request.raise_if_cancelled()
        time.sleep(min(remaining_seconds, 1))
    return random.random()


def run_workers(url, compute_loss, thread_count=1, experiment=EXPERIMENT):
    def run_worker(index):
        # Staggered over 16 s, as pods would start. Starting all at once saturates a small machine.
        time.sleep(0.1 * index)
        create_learner = make_fake_learner(compute_loss, budget=(9, 2187))
        with open_storage(url, experiment) as storage:
            Worker(storage, generate_worker_name(), create_learner=create_learner).run()

    with ThreadPoolExecutor(thread_count) as pool:
        list(pool.map(run_worker, range(thread_count)))


def read_redis_usage(url):
    """Return the server's CPU seconds and its memory in bytes."""
    info = connect_redis(url).info()
    return info["used_cpu_sys"] + info["used_cpu_user"], info["used_memory"]


def read_status(storage):
    return build_summary(storage.get_experiment(), storage.get_statistics(), [])


def measure_median_seconds(action, repeat_count=1):
    durations = []
    for _ in range(repeat_count):
        start_time = time.monotonic()
        action()
        durations.append(time.monotonic() - start_time)
    return median(durations)


def measure_many_workers(url, options):
    with open_storage(url, EXPERIMENT) as storage, ProcessPoolExecutor(PROCESS_COUNT) as pool:
        create_experiment(storage, make_fake_spec("asha", SPACE, stop={"time": options.seconds}))
        thread_count = WORKER_COUNT // PROCESS_COUNT
        futures = [
            pool.submit(run_workers, url, simulate_training, thread_count) for _ in range(PROCESS_COUNT)
        ]
        time.sleep(options.seconds - 5)
        status = read_status(storage)
        status_seconds = measure_median_seconds(lambda: read_status(storage), 5)
        for future in futures:
            future.result()
        summary = read_summary(storage)
    cpu_seconds, _ = read_redis_usage(url)
    print(f"{status.workers_alive:,} workers, {status.utilization:.2%} busy until 5 s before the limit")
    print(
        f"{summary.utilization:.2%} including the shutdown; reading their status takes {status_seconds:.3f} s"
    )
    print(f"{summary.evaluations / summary.seconds:.0f} evaluations per second")
    print(f"by stage {[stage.evaluations for stage in summary.stages]}")
    print(f"Redis used {cpu_seconds / summary.seconds:.1%} of a core, including heartbeats")


def measure_long_history(url, options):
    print(
        "| evaluations | Redis CPU per new evaluation | Redis memory per evaluation | per second, one worker |"
    )
    print("|--:|--:|--:|--:|")
    with open_storage(url, EXPERIMENT) as storage, TemporaryDirectory() as temporary_directory:
        previous_count, previous_seconds = 0, 0
        previous_cpu_seconds, initial_bytes = read_redis_usage(url)
        smaller_counts = [count for count in (1000, 10_000, 100_000) if count < options.evaluations]
        for target_count in (*smaller_counts, options.evaluations):
            trial_limit = round(target_count / EVALUATIONS_PER_TRIAL)
            create_experiment(storage, make_fake_spec("asha", SPACE, stop={"trials": trial_limit}))
            run_workers(url, draw_random_loss)
            summary = read_summary(storage)
            cpu_seconds, used_bytes = read_redis_usage(url)
            new_count = summary.evaluations - previous_count
            microseconds = 1e6 * (cpu_seconds - previous_cpu_seconds) / new_count
            byte_count = (used_bytes - initial_bytes) / summary.evaluations
            rate = new_count / (summary.seconds - previous_seconds)
            print(
                f"| {summary.evaluations:,} | {microseconds:.0f} µs | {byte_count:.0f} bytes | {rate:,.0f} |",
                flush=True,
            )
            previous_count, previous_seconds, previous_cpu_seconds = (
                summary.evaluations,
                summary.seconds,
                cpu_seconds,
            )

        def run_report():
            command = [sys.executable, "-m", "kubetune", "report", url, "--experiment", EXPERIMENT]
            subprocess.run(command, check=True, capture_output=True)

        print(f"status {measure_median_seconds(lambda: read_status(storage), 5):.4f} s")
        print(f"kubetune report {measure_median_seconds(run_report, 3):.2f} s")
        export_seconds = measure_median_seconds(lambda: export_run(storage, Path(temporary_directory)))
        print(f"export to a run directory {export_seconds:.1f} s")


def compare_with_optuna(url, options, seconds=5):
    space = {name: {"type": "float", "low": -10, "high": 10} for name in "xy"}
    kubetune_rates, optuna_rates, ratios = [], [], []
    for index in range(3):
        experiment = f"throughput-{index}"
        with open_storage(url, experiment) as storage:
            create_experiment(storage, make_fake_spec("random", space, stop={"time": seconds}))
            run_workers(url, compute_quadratic_loss, experiment=experiment)
            kubetune_rates.append(storage.get_statistics().trial_count / seconds)
        optuna_rates.append(measure_optuna_journal(url, seconds))
        ratios.append(kubetune_rates[-1] / optuna_rates[-1])
    print(
        f"{median(kubetune_rates):,.0f} trials per second against Optuna's {median(optuna_rates):,.0f}: "
        f"{median(ratios):.1f} times"
    )


def main():
    benchmarks = {
        "workers": measure_many_workers,
        "history": measure_long_history,
        "optuna": compare_with_optuna,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=benchmarks, default=benchmarks)
    parser.add_argument("--seconds", type=float, default=240)
    parser.add_argument("--evaluations", type=int, default=500_000)
    options = parser.parse_args()
    for name in options.only:
        # With the append-only file, as in the chart.
        with TemporaryDirectory() as directory, RedisServer(directory, "--appendonly", "yes") as redis:
            benchmarks[name](redis.url, options)


if __name__ == "__main__":
    main()
