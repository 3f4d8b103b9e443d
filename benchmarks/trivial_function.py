"""Measure kubetune's overhead as the trials per second of a trivial function.

python -m benchmarks.trivial_function [--seconds 5] [--repeats 3]
"""

import argparse
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import kubetune
from tests.support.redis_server import RedisServer

SPACE = {"x": kubetune.Float(-10, 10), "y": kubetune.Float(-10, 10)}


def measure_kubetune(url: str | None, algorithm: str, seconds: float) -> float:
    with TemporaryDirectory() as directory:

        def objective(trial):
            return trial.params["x"] ** 2 + trial.params["y"] ** 2

        # The name of the experiment on the server.
        objective.__name__ = Path(directory).name
        summary = kubetune.tune(
            objective,
            space=SPACE,
            algorithm=algorithm,
            time=seconds,
            store=url,
            out=directory,
            progress=False,
        ).summary
    return summary.evaluations / summary.seconds


def measure_optuna_journal(url: str, seconds: float) -> float:
    import optuna
    from optuna.storages.journal import JournalRedisBackend, JournalStorage

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    storage = JournalStorage(JournalRedisBackend(url, prefix=f"optuna-{time.time()}"))
    study = optuna.create_study(storage=storage, sampler=optuna.samplers.RandomSampler())
    start_time = time.monotonic()
    study.optimize(
        lambda trial: trial.suggest_float("x", -10, 10) ** 2 + trial.suggest_float("y", -10, 10) ** 2,
        timeout=seconds,
    )
    elapsed = time.monotonic() - start_time
    return len(study.get_trials(deepcopy=False)) / elapsed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=5)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with TemporaryDirectory() as directory, RedisServer(directory) as server:
        variants = {
            "kubetune, random, Redis": lambda: measure_kubetune(server.url, "random", options.seconds),
            "kubetune, random, SQLite": lambda: measure_kubetune(None, "random", options.seconds),
            "kubetune, auto, Redis": lambda: measure_kubetune(server.url, "auto", options.seconds),
            "Optuna, random, Redis journal": lambda: measure_optuna_journal(server.url, options.seconds),
        }
        # Interleaved, so that a change in the machine's load affects all variants alike.
        rounds = [[measure() for measure in variants.values()] for _ in range(options.repeats)]
    print("| one worker | trials a second, median | range |\n|---|--:|--:|")
    for name, rates in zip(variants, zip(*rounds, strict=True), strict=True):
        print(f"| {name} | {median(rates):,.0f} | {min(rates):,.0f} to {max(rates):,.0f} |")


if __name__ == "__main__":
    main()
