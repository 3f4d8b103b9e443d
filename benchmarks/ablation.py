"""Measure the contribution of each part of `auto`: the error on fresh folds without it, relative to that with it.

python -m benchmarks.ablation DATA_DIRECTORY --curves FILE [--seconds 8] [--seeds 1] [--parts "quick trials"]

FILE may be that of benchmarks.time_to_quality, whose runs of the complete `auto` are then reused.
"""

from functools import partial
from unittest.mock import patch

import numpy as np

from benchmarks import race
from benchmarks.time_to_quality import compute_error, compute_median_loss, make_parser, run_tools
from kubetune_worker.samplers import boosting, learning_rates, meta_features, prior
from kubetune_worker.samplers.boosting_space import BoostingSpace


def make_patched_tool(target, **attributes):
    def run_patched(problem, seed):
        with patch.multiple(target, **attributes):
            race.run_kubetune(problem, seed)

    return run_patched


def run_without_prior(problem, seed):
    zeros = {key: np.zeros_like(prior.COEFFICIENTS[key]) for key in ("error", "seconds", "error_components")}
    make_patched_tool(prior, COEFFICIENTS=prior.COEFFICIENTS | zeros)(problem, seed)


def run_without_quick_trials(problem, seed):
    def find_single_trial_cycle(sample_index):
        return sample_index + 1, True

    with patch.object(learning_rates, "find_cycle", find_single_trial_cycle):
        make_patched_tool(boosting, find_cycle=find_single_trial_cycle)(problem, seed)


def predict_with_full_penalty(space, points, features, _penalty_weight, predict=BoostingSpace.predict_prior):
    return predict(space, points, features, 1)


ABLATIONS = {
    "the prior": run_without_prior,
    "locality": make_patched_tool(meta_features, compute_locality=lambda *_: 0.1),
    "rates that suit the table's size": make_patched_tool(learning_rates, _DURATION_EXPONENT=0),
    "quick trials": run_without_quick_trials,
    "lower rates": make_patched_tool(
        learning_rates, _INITIAL_SLOW_RATE=0.18, _DECAY_EXPONENT=0, _QUICK_RATE_FACTOR=1
    ),
    "the decay of the boundary penalty": make_patched_tool(
        BoostingSpace, predict_prior=predict_with_full_penalty
    ),
    "the time cost": make_patched_tool(boosting, _TIME_COST_WEIGHT=0),
    "racing and plateau stops": partial(race.run_kubetune, prune=False),
}


def main():
    parser = make_parser(__doc__, seconds=8, seed_count=1)
    parser.add_argument("--parts", nargs="+", choices=ABLATIONS, default=ABLATIONS)
    options = parser.parse_args()
    runs = run_tools(
        options, {"kubetune": race.run_kubetune} | {part: ABLATIONS[part] for part in options.parts}
    )
    # Averaged over intervals, because the error at a single time is mostly noise.
    intervals = [(options.seconds / 16, options.seconds / 4), (options.seconds / 4, options.seconds)]

    def compute_errors(file, tool, interval):
        tool_runs = [runs[file, tool, seed] for seed in range(options.seeds)]
        times = np.geomspace(*interval, 20)
        return np.array([compute_error(compute_median_loss(tool_runs, seconds)) for seconds in times])

    def compute_log_ratio(file, part, interval):
        """Average over the times at which both searches have a model."""
        ablated_errors = compute_errors(file, part, interval)
        baseline_errors = compute_errors(file, "kubetune", interval)
        has_both = np.isfinite(ablated_errors + baseline_errors)
        return np.log(ablated_errors[has_both] / baseline_errors[has_both]).mean()

    print(f"| without | {' | '.join(f'{start:g} to {end:g} s' for start, end in intervals)} |\n|---|--:|--:|")
    for part in options.parts:
        cells = []
        for interval in intervals:
            log_ratios = np.array([compute_log_ratio(file, part, interval) for file in options.tables])
            standard_error = log_ratios.std(ddof=1) / len(log_ratios) ** 0.5
            cells.append(f"{np.expm1(log_ratios.mean()):+.1%} ± {standard_error:.1%}")
        print(f"| {part} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
