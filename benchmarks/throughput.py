"""Configurations per minute under pruned ASHA on the reference workload, beside Optuna sampling at random.

python -m benchmarks.throughput DATA_DIRECTORY [--seconds 240] [--seeds 0 1 2]
"""

import argparse
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks import peers, race
from benchmarks.reference import make_reference_spec
from benchmarks.time_to_quality import make_learner, rescore_incumbents
from kubetune_core.spec import parse_spec
from kubetune_worker.data.loading import load_dataset

TOOLS = {
    "kubetune": partial(race.run_kubetune, algorithm="asha", prune=True),
    "optuna-stages": partial(peers.run_optuna_by_stage, sample_randomly=True),
    "optuna-rounds": partial(peers.run_optuna_by_round, sample_randomly=True),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--seconds", type=float, default=240)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=TOOLS)
    options = parser.parse_args()
    spec = parse_spec(make_reference_spec(options.data))
    dataset = load_dataset(spec, Path())
    print(
        "| tool | seed | configurations a minute | complete first stages | best on fresh folds | its holdout |"
    )
    print("|---|--:|--:|--:|--:|--:|")
    for seed, tool in product(options.seeds, options.tools):
        problem = race.run_tool(options.seconds, TOOLS[tool], spec, dataset, seed)
        rescored = rescore_incumbents(make_learner(spec, dataset), problem.incumbents[-1:])
        rates = [
            f"{60 * count / options.seconds:.0f}"
            for count in (problem.trial_count, problem.first_stage_count)
        ]
        scores = [f"{-loss:.4f}" for loss in (np.mean(rescored["curve"][0][1]), rescored["holdout"])]
        print("| " + " | ".join([tool, str(seed), *rates, *scores]) + " |", flush=True)


if __name__ == "__main__":
    main()
