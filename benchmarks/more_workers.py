"""Measure whether `auto` reaches a lower error in the same time with more workers, through `kubetune.tune`.

python -m benchmarks.more_workers DATA_DIRECTORY [--seconds 6] [--workers 8] [--seeds 3]

Workers that share a core get that much more time, so that each computes for as long as it would on a core of its own.
"""

import argparse
import os
from tempfile import TemporaryDirectory

import numpy as np

import kubetune
from benchmarks.datasets import make_spec_fields
from benchmarks.time_to_quality import compute_error
from kubetune_core.spec.learner import get_loss_sign

TABLES = ("adult", "bank-marketing", "california-housing", "electricity", "magic-telescope")


def run_search(data, seconds, workers, seed):
    """Return the trial count, and the errors in cross-validation and on the holdout."""
    seconds *= max(workers / os.process_cpu_count(), 1)
    with TemporaryDirectory() as output_directory:
        settings = {
            "time": seconds,
            "workers": workers,
            "seed": seed,
            "out": output_directory,
            "progress": False,
        }
        result = kubetune.tune(data["source"], data=data, **settings)
    sign = get_loss_sign(result.summary.direction)
    return (
        result.summary.trials,
        compute_error(sign * result.best_score),
        compute_error(sign * result.holdout_score),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--seconds", type=float, default=6)
    parser.add_argument("--workers", type=int, default=8)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    print("| against one worker | configurations | CV error | holdout error |\n|---|--:|--:|--:|")
    for name in TABLES:
        data = make_spec_fields(options.data, f"{name}.csv.gz")["data"]
        ratios = [
            np.divide(*(run_search(data, options.seconds, count, seed) for count in (options.workers, 1)))
            for seed in range(options.seeds)
        ]
        print(
            f"| {name} | {' | '.join(f'{ratio - 1:+.1%}' for ratio in np.median(ratios, axis=0))} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
