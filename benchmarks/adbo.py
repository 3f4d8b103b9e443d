"""Compare ADBO's regret with that of random search, and measure a proposal's cost as the history grows.

python -m benchmarks.adbo [--seeds 10] [--only branin|hartmann6|cost]
"""

import argparse
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.reference import SPACE
from kubetune_core.records import Evaluation, WorkerReport
from kubetune_core.storage.base import Lease
from kubetune_core.storage.sqlite import SqliteStorage
from kubetune_worker.history.trial_history import TrialHistory
from kubetune_worker.samplers.adbo import AdboSampler
from tests.support.runs import UNIT_INTERVAL, make_fake_learner, make_fake_spec, run_workers
from tests.support.studies import Simulation

TRIAL_COUNT = 150
HARTMANN_HEIGHTS = np.array([1.0, 1.2, 3.0, 3.2])
HARTMANN_WIDTHS = np.array(
    [
        [10, 3, 17, 3.5, 1.7, 8],
        [0.05, 10, 17, 0.1, 8, 14],
        [3, 3.5, 1.7, 10, 17, 8],
        [17, 8, 0.05, 10, 0.1, 14],
    ]
)
HARTMANN_CENTERS = 1e-4 * np.array(
    [
        [1312, 1696, 5569, 124, 8283, 5886],
        [2329, 4135, 8307, 3736, 1004, 9991],
        [2348, 1451, 3522, 2883, 3047, 6650],
        [4047, 8828, 8732, 5743, 1091, 381],
    ]
)


def compute_branin(point):
    """Evaluate the Branin function at a point of the unit square, shifted to a minimum of 0."""
    x, y = 15 * point[0] - 5, 15 * point[1]
    valley = y - 5.1 * x**2 / (4 * np.pi**2) + 5 * x / np.pi - 6
    return valley**2 + 10 * (1 - 1 / (8 * np.pi)) * np.cos(x) + 10 - 0.397887


def compute_hartmann6(point):
    """Evaluate the six-dimensional Hartmann function, shifted to a minimum of 0."""
    return 3.32237 - HARTMANN_HEIGHTS @ np.exp(
        -np.sum(HARTMANN_WIDTHS * (point - HARTMANN_CENTERS) ** 2, axis=1)
    )


# Each function and its number of dimensions.
FUNCTIONS = {"branin": (compute_branin, 2), "hartmann6": (compute_hartmann6, 6)}


def measure_regret(function_name, algorithm, worker_count, seed):
    function, dimension_count = FUNCTIONS[function_name]
    rng = np.random.default_rng(seed)

    def compute_loss(params, _request):
        if worker_count > 1:
            # Long enough that the other workers' trials are running during each proposal.
            time.sleep(rng.uniform(0.3, 0.9))
        return float(function(np.array(list(params.values()))))

    space = {f"x{index}": UNIT_INTERVAL for index in range(dimension_count)}
    spec = make_fake_spec(algorithm, space, seed=seed, stop={"trials": TRIAL_COUNT})
    with TemporaryDirectory() as directory:
        SqliteStorage(Path(directory, "run.db"), create=True).close()
        summary, _ = run_workers(
            (directory,), spec, workers=worker_count, create_learner=make_fake_learner(compute_loss)
        )
    return summary.best.score


def report_regrets(function_name, seed_count):
    print(f"{function_name}: regret after {TRIAL_COUNT} trials, {seed_count} seeds")
    print("search  workers   median  quartiles        seeds that beat random")
    random_regrets = None
    # Random search's trials do not depend on the number of workers.
    for algorithm, worker_count in (("random", 1), ("adbo", 1), ("adbo", 16)):
        regrets = np.array(
            [measure_regret(function_name, algorithm, worker_count, seed) for seed in range(seed_count)]
        )
        if random_regrets is None:
            random_regrets = regrets
        low, middle, high = np.percentile(regrets, [25, 50, 75])
        win_count = sum(regrets < random_regrets)
        print(f"{algorithm:8}{worker_count:7}{middle:9.4f}  {low:.4f} {high:.4f}{win_count:8}", flush=True)


def report_proposal_cost():
    print("results  ms of CPU for a proposal: a worker's first, and the median of its next 20")
    with TemporaryDirectory() as directory, SqliteStorage(Path(directory, "run.db"), create=True) as storage:
        context = Simulation(storage=storage).create_study(make_fake_spec("adbo", SPACE)).context
        space, rng = context.search_space, np.random.default_rng(0)
        version = storage.update_experiment(lambda record: record.replace(state="Running")).version
        storage.record_heartbeat("filler", WorkerReport(), 3600)

        def append_random_evaluation(trial_number):
            lease, point = Lease("filler", str(trial_number)), rng.random(len(space))
            storage.claim_trial(lease, version, trial_number + 1)
            fields = {"params": space.decode(point), "loss": compute_hartmann6(point[:6]), "worker": "filler"}
            storage.append_evaluation(
                lease, Evaluation(trial=trial_number, stage=1, state="complete", rung_key="1", **fields)
            )

        evaluation_count = 0
        for history_size in (1000, 10_000, 100_000):
            sampler, history = AdboSampler(context), TrialHistory(storage, context.timer)
            milliseconds = []
            for sample_index in range(history_size, history_size + 21):
                while evaluation_count < sample_index:
                    append_random_evaluation(evaluation_count)
                    evaluation_count += 1
                history.observe_sample_index(sample_index)
                start_time = time.process_time()
                next(sampler.sample_params(history, space, rng))
                milliseconds.append(1000 * (time.process_time() - start_time))
            print(f"{history_size:7,}{milliseconds[0]:8.1f}{median(milliseconds[1:]):8.1f}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--only", choices=[*FUNCTIONS, "cost"])
    arguments = parser.parse_args()
    threadpool_limits(1)
    for function_name in FUNCTIONS:
        if arguments.only in (None, function_name):
            report_regrets(function_name, arguments.seeds)
    if arguments.only in (None, "cost"):
        report_proposal_cost()


if __name__ == "__main__":
    main()
