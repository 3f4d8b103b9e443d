"""Measure how soon `auto` has a model as good as the best peer's last one.

python -m benchmarks.time_to_quality DATA_DIRECTORY --curves FILE [--seconds 60] [--seeds 3] [--from-r] [--plot PNG]

Each run is added to FILE as it ends, so the command can be interrupted and resumed.
"""

import argparse
import json
import time
from dataclasses import replace
from pathlib import Path
from statistics import median

import numpy as np
import vl_convert
from sklearn.model_selection import KFold, StratifiedKFold

from benchmarks import peers, race
from benchmarks.datasets import R_DATASETS, load_benchmark_dataset
from benchmarks.prior import fit_prior
from kubetune_worker.data.dataset import Fold
from kubetune_worker.history.activity_timer import ActivityTimer
from kubetune_worker.learners.base import EvaluationRequest, LearnerConfig
from kubetune_worker.learners.xgboost.learner import XGBoostLearner
from kubetune_worker.samplers import prior

TABLES = [
    f"{name}.csv.gz"
    for name in (
        *("abalone", "adult", "bank-marketing", "california-housing", "eeg-eye-state", "electricity"),
        *("german-credit", "magic-telescope", "phoneme", "satimage", "spambase", "wine-quality"),
    )
]
PEERS = {
    "optuna-stages": peers.run_optuna_by_stage,
    "optuna-rounds": peers.run_optuna_by_round,
    "flaml": peers.run_flaml_blend_search,
}
TOOLS = {"kubetune": race.run_kubetune, **PEERS}


def make_learner(spec, dataset):
    """Create a learner on other folds of the same rows, so that scores are free of selection bias."""
    rows, splitter_class = dataset.train, KFold if dataset.schema.task == "regression" else StratifiedKFold
    splits = splitter_class(3, shuffle=True, random_state=99).split(rows, dataset.target[rows])
    folds = [Fold(rows[train], rows[valid]) for train, valid in splits]
    return XGBoostLearner(LearnerConfig(spec, Path()), replace(dataset, folds=folds))


def rescore_incumbents(learner, incumbents, early_seconds=0):
    """Return each incumbent's time and fold losses, and the holdout losses at the end and at `early_seconds`."""
    curve, trainer, previous_params, early_holdout = [], None, None, None
    early_count = sum(seconds <= early_seconds for seconds, _, _ in incumbents)
    for seconds, params, rounds in incumbents:
        if params != previous_params:
            trainer, previous_params = learner.create_trainer(params, 99), params
        scores = trainer.evaluate(
            EvaluationRequest(rounds, 1.0, None, lambda: None, ActivityTimer(time.monotonic))
        )
        curve.append([round(seconds, 3), [float(f"{learner.to_loss(score):.7g}") for score in scores.folds]])
        if len(curve) == early_count:
            early_holdout = learner.to_loss(trainer.score_holdout())
    return {
        "curve": curve,
        "holdout": trainer and learner.to_loss(trainer.score_holdout()),
        "early_holdout": early_holdout,
    }


def run_tools(options, tools):
    """Return every run by table, tool and seed. Runs that the curves file lacks are executed and appended."""
    lines = options.curves.read_text().splitlines() if options.curves.exists() else []
    runs = {(run["table"], run["tool"], run["seed"]): run for run in map(json.loads, lines)}
    for file in options.tables:
        requested = [(tool, seed) for seed in range(options.seeds) for tool in tools]
        if missing := [(tool, seed) for tool, seed in requested if (file, tool, seed) not in runs]:
            spec, dataset = load_benchmark_dataset(options.data, file)
            prior.COEFFICIENTS = fit_prior(excluded_file=file)
            rescoring_learner = make_learner(spec, dataset)
        for tool, seed in missing:
            problem = race.run_tool(options.seconds, tools[tool], spec, dataset, seed)
            run = {"table": file, "tool": tool, "seed": seed, "trials": problem.trial_count}
            early_seconds = 0 if tool in PEERS else options.seconds / 10
            runs[file, tool, seed] = run | rescore_incumbents(
                rescoring_learner, problem.incumbents, early_seconds
            )
            with options.curves.open("a") as curves:
                print(json.dumps(runs[file, tool, seed]), file=curves)
    return runs


def compute_error(loss):
    """Convert a negated AUC to 1 - AUC. The other losses are errors already."""
    return 1 + loss if loss < 0 else loss


def compute_median_loss(runs, seconds=np.inf):
    def get_loss(run):
        reached = [losses for elapsed, losses in run["curve"] if elapsed <= seconds]
        return np.mean(reached[-1]) if reached else np.inf

    return median(map(get_loss, runs))


def find_time_to_loss(target_loss, runs):
    times = sorted(elapsed for run in runs for elapsed, _ in run["curve"])
    return next((elapsed for elapsed in times if compute_median_loss(runs, elapsed) <= target_loss), np.inf)


def compare_with_best_peer(by_tool, tool):
    """Return the best peer, and its and `tool`'s time to its median final loss plus one paired standard error."""
    peer = min(PEERS.keys() & by_tool, key=lambda name: compute_median_loss(by_tool[name]))
    pairs = [(a, b) for a, b in zip(by_tool[tool], by_tool[peer], strict=True) if a["curve"] and b["curve"]]
    differences = np.concatenate([np.subtract(a["curve"][-1][1], b["curve"][-1][1]) for a, b in pairs])
    target_loss = compute_median_loss(by_tool[peer]) + differences.std(ddof=1) / np.sqrt(len(differences))
    return peer, find_time_to_loss(target_loss, by_tool[peer]), find_time_to_loss(target_loss, by_tool[tool])


def report_changes(label, changes):
    print(f"{label}: {np.mean(changes):+.1%} on average, lower on {sum(c < 0 for c in changes)}.")


def compute_median_holdout(runs, key="holdout"):
    return median(run[key] or np.inf for run in runs)


def report_growth(by_table, seconds):
    kubetune_runs = [by_tool["kubetune"] for by_tool in by_table.values()]
    report_changes(
        "Error on fresh folds against our own at a tenth of the time",
        [
            compute_error(compute_median_loss(runs)) / compute_error(compute_median_loss(runs, seconds / 10))
            - 1
            for runs in kubetune_runs
        ],
    )
    report_changes(
        "Holdout error against our own at a tenth of the time",
        [
            compute_error(compute_median_holdout(runs))
            / compute_error(compute_median_holdout(runs, "early_holdout"))
            - 1
            for runs in kubetune_runs
        ],
    )


def report_against_peers(by_table):
    print("| table | best peer | its time | ours | ratio | its score | ours | its holdout | ours |")
    print("|---|---|" + "--:|" * 7)
    ratios, holdout_changes = [], []
    for name, by_tool in by_table.items():
        peer, peer_seconds, kubetune_seconds = compare_with_best_peer(by_tool, "kubetune")
        final_losses = [compute_median_loss(by_tool[tool]) for tool in (peer, "kubetune")]
        holdouts = [compute_median_holdout(by_tool[tool]) for tool in (peer, "kubetune")]
        ratios.append(peer_seconds / kubetune_seconds)
        holdout_changes.append(compute_error(holdouts[1]) / compute_error(holdouts[0]) - 1)
        times = [
            f"{elapsed:.2f} s" if elapsed < np.inf else "never"
            for elapsed in (peer_seconds, kubetune_seconds)
        ]
        scores = [f"{abs(loss):.5g}" for loss in final_losses + holdouts]
        print("| " + " | ".join([name, peer, *times, f"{ratios[-1]:.1f}", *scores]) + " |")
    print(
        f"\nMedian ratio {median(ratios):.1f}; at least 2 on {sum(r >= 2 for r in ratios)} of {len(ratios)}."
    )
    report_changes("Holdout error against the best peer's", holdout_changes)


def plot_curves(by_table, seconds, path):
    rows = []
    for name, by_tool in by_table.items():
        min_error = min(compute_error(compute_median_loss(runs)) for runs in by_tool.values())
        for tool, runs in by_tool.items():
            for elapsed in np.geomspace(0.2, seconds, 50):
                excess = compute_error(compute_median_loss(runs, elapsed)) / min_error - 1
                if excess < np.inf:
                    rows.append({"table": name, "tool": tool, "seconds": elapsed, "excess": excess})
    axes = {
        "x": {
            "field": "seconds",
            "scale": {"type": "log", "nice": False},
            "axis": {"values": [1, 10, seconds]},
        },
        "y": {
            "field": "excess",
            "scale": {"domain": [-0.01, 0.12]},
            "axis": {"format": "%", "title": "more error"},
        },
    }
    colors = {"domain": list(TOOLS), "range": ["#2f7de1", "#e8830c", "#d6455d", "#8a8f9c"]}
    encoding = {channel: axis | {"type": "quantitative"} for channel, axis in axes.items()}
    encoding["color"] = {"field": "tool", "scale": colors, "legend": {"orient": "top", "title": None}}
    encoding["facet"] = {"field": "table", "columns": 4, "title": None}
    mark = {"type": "line", "interpolate": "step-after", "clip": True, "strokeWidth": 1.5}
    chart = {"data": {"values": rows}, "mark": mark, "encoding": encoding, "width": 180, "height": 120}
    path.write_bytes(vl_convert.vegalite_to_png(chart, scale=1.5))


def make_parser(description, seconds, seed_count):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data")
    parser.add_argument("--curves", type=Path, required=True)
    parser.add_argument("--seconds", type=float, default=seconds)
    parser.add_argument("--seeds", type=int, default=seed_count)
    parser.add_argument("--tables", nargs="+", default=TABLES)
    return parser


def main():
    parser = make_parser(__doc__, seconds=60, seed_count=3)
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=TOOLS)
    parser.add_argument("--from-r", dest="tables", action="store_const", const=list(R_DATASETS))
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()
    runs = run_tools(options, {tool: TOOLS[tool] for tool in options.tools})
    by_table = {
        file.partition(".")[0]: {
            tool: [runs[file, tool, seed] for seed in range(options.seeds)] for tool in options.tools
        }
        for file in options.tables
    }
    if "kubetune" in options.tools:
        if len(options.tools) > 1:
            report_against_peers(by_table)
        report_growth(by_table, options.seconds)
    if options.plot:
        plot_curves(by_table, options.seconds, options.plot)


if __name__ == "__main__":
    main()
