"""Measure FLoRA's relative regret for each surface, on the paper's learner and space, and a joint training's cost.

python -m benchmarks.federation DATA_DIRECTORY WORK_DIRECTORY [--trials 100] [--central 200] [--only regret joint]

The runs stay in the work directory, so an interrupted benchmark resumes.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from scipy.stats import loguniform, randint
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import StratifiedKFold, cross_val_score
from threadpoolctl import threadpool_limits

import kubetune
from benchmarks.in_process import BINARY_TARGETS, get_dataset_name

# For each file, the number of parties and whether their class distributions are skewed.
SPLITS = {
    "eeg-eye-state.csv.gz": [(3, False), (10, False), (3, True)],
    "electricity.csv.gz": [(3, False), (10, False)],
    "pollen.csv.gz": [(3, False), (10, False)],
}
SPACE = {
    "max_iter": {"type": "int", "low": 10, "high": 200},
    "learning_rate": {"type": "float", "low": 0.001, "high": 1, "log": True},
    "min_samples_leaf": {"type": "int", "low": 1, "high": 40},
    "l2_regularization": {"type": "float", "low": 0.0001, "high": 1, "log": True},
}
# For each of the two classes, the fraction of its rows that each of three parties gets.
SKEWED_FRACTIONS = [0.55, 0.33, 0.12], [0.12, 0.33, 0.55]
METRIC = "balanced_accuracy"


def run_federation(table, target, directory, party_count, is_skewed=False, **spec_fields):
    """Assign the rows of each class to the parties at random, run the federation and return its summary."""
    directory.mkdir(parents=True, exist_ok=True)
    rng, party_indexes = np.random.default_rng(0), np.empty(len(table), int)
    for label, fractions in zip(table[target].unique(), SKEWED_FRACTIONS, strict=True):
        rows = np.flatnonzero(table[target] == label)
        party_indexes[rows] = rng.choice(party_count, len(rows), p=fractions if is_skewed else None)
    parties = [
        {"name": f"p{index}", "source": str(directory.absolute() / f"{index}.parquet")}
        for index in range(party_count)
    ]
    for index, party in enumerate(parties):
        table[party_indexes == index].to_parquet(party["source"], index=False)
    spec = {
        "data": {"target": target},
        "federation": {"parties": parties},
        # A long lease, since there may be far more processes than cores.
        "workers": {"count": 1, "lease": "10m"},
    }
    experiment = kubetune.Experiment.model_validate(
        {"metadata": {"name": "flora"}, "spec": spec | spec_fields}
    )
    return kubetune.tune(experiment, out=directory / "run", progress=False).summary


def make_distribution(parameter):
    if parameter.get("log"):
        return loguniform(parameter["low"], parameter["high"])
    return randint(parameter["low"], parameter["high"] + 1)


def measure_regret(options):
    print(
        "| data | parties | heterogeneity | SGM | SGM+U | MPLM | APLM | bytes of pairs | trainings to match APLM |"
    )
    print("|---|" + "--:|" * 8)
    model = HistGradientBoostingClassifier(early_stopping=False, random_state=0)
    scoring = {"scoring": METRIC, "cv": StratifiedKFold(3, shuffle=True, random_state=0)}
    distributions = {name: make_distribution(parameter) for name, parameter in SPACE.items()}
    for file_name, splits in SPLITS.items():
        dataset_name, target = get_dataset_name(file_name), BINARY_TARGETS[file_name]
        table = pd.read_csv(options.data / file_name)
        features, labels = table.drop(columns=target), table[target]
        default_score = cross_val_score(model, features, labels, **scoring).mean()
        central_search = kubetune.SearchCV(
            model, distributions, n_iter=options.central, refit=False, random_state=0, **scoring
        ).fit(features, labels)
        best_score = central_search.best_score_
        for party_count, is_skewed in splits:
            federation = run_federation(
                table,
                target,
                options.work / f"{dataset_name}-{party_count}-{is_skewed}",
                party_count,
                is_skewed,
                learner={"type": "sklearn", "estimator": "sklearn.ensemble.HistGradientBoostingClassifier"},
                metric=METRIC,
                space=SPACE,
                validation={"holdout": 0},
                search={"levels": [{"dataFraction": 1}]},
                stop={"trials": options.trials},
            ).federation
            scores = [
                cross_val_score(clone(model).set_params(**minimum.params), features, labels, **scoring).mean()
                for minimum in federation.choices
            ]
            matching_trials = np.flatnonzero(central_search.cv_results_["mean_test_score"] >= scores[-1])
            row = [
                dataset_name,
                f"{party_count}, skewed" if is_skewed else str(party_count),
                f"{federation.heterogeneity:.2f}",
                *(f"{(best_score - score) / (best_score - default_score):.2f}" for score in scores),
                f"{sum(party.pair_bytes for party in federation.parties):,}",
                str(matching_trials[0] + 1) if len(matching_trials) else f"over {options.central}",
            ]
            print(f"| {' | '.join(row)} |", flush=True)
        print(
            f"{dataset_name}: the defaults score {default_score:.3f}, and the central search {best_score:.3f}"
        )


def get_loopback_bytes_sent():
    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent


def measure_joint_training(options):
    """The byte count is that of the loopback interface, so nothing else should use it meanwhile."""
    table = pd.read_csv(options.data / "bank-marketing.csv.gz", sep=";")
    initial_byte_count = get_loopback_bytes_sent()
    summary = run_federation(table, "y", options.work / "joint", 3, stop={"trials": 15})
    megabytes = (get_loopback_bytes_sent() - initial_byte_count) / 1e6
    holdout_alone = np.mean([party.holdout_alone for party in summary.federation.parties])
    print(f"Holdout AUC {summary.best.holdout:.4f} jointly, and {holdout_alone:.4f} alone")
    print(
        f"{summary.best.budget} rounds of depth {summary.best.params['max_depth']} took {megabytes:,.0f} MB in all"
    )


def main():
    measurements = {"regret": measure_regret, "joint": measure_joint_training}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--trials", type=int, default=100, help="the number of trials of each party")
    parser.add_argument("--central", type=int, default=200, help="the number of trials on the pooled rows")
    parser.add_argument("--only", nargs="+", choices=measurements, default=measurements)
    options = parser.parse_args()
    threadpool_limits(1)
    for name in options.only:
        measurements[name](options)


if __name__ == "__main__":
    main()
