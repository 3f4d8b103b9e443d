"""Measure how soon SearchCV reaches the best score that RandomizedSearchCV finds with 50 candidates.

python -m benchmarks.search_cv DATA_DIRECTORY [--seeds 0 1 2] [--only phoneme] [--jobs 1]

Both get the same estimator, distributions, five folds and one thread. Times are CPU seconds, without the refit.
"""

import argparse
import math
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from statistics import fmean, median
from typing import NamedTuple

import pandas as pd
from joblib import Parallel, delayed
from scipy.stats import loguniform, randint, uniform
from sklearn.base import is_classifier
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestRegressor
from sklearn.metrics import get_scorer
from sklearn.model_selection import KFold, RandomizedSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from kubetune import SearchCV

CANDIDATES, FOLDS = 50, 5
# By data set: the target, the metric, the estimator and its distributions.
CASES = {
    "german-credit": (
        "class",
        "roc_auc",
        make_pipeline(StandardScaler(), SVC()),
        {
            "svc__C": loguniform(0.01, 1000),
            "svc__gamma": loguniform(1e-5, 1),
            "svc__class_weight": [None, "balanced"],
        },
    ),
    "phoneme": (
        "Class",
        "roc_auc",
        HistGradientBoostingClassifier(max_iter=50, random_state=0),
        {
            "learning_rate": loguniform(0.01, 1),
            "max_leaf_nodes": randint(4, 64),
            "min_samples_leaf": randint(2, 100),
            "l2_regularization": loguniform(1e-3, 100),
        },
    ),
    "abalone": (
        "Rings",
        "r2",
        RandomForestRegressor(30, random_state=0),
        {
            "max_features": uniform(0.1, 0.9),
            "min_samples_leaf": randint(1, 50),
            "max_depth": [4, 8, 16, None],
            "max_samples": uniform(0.2, 0.8),
        },
    ),
}


class SearchFinished(BaseException):
    """Ends a search from within its scorer."""


class Comparison(NamedTuple):
    random_seconds: float
    random_score: float
    # Infinite if the score was not reached within the random search's time.
    seconds_to_reach: float
    # After as many candidates as the random search.
    search_cv_seconds: float
    search_cv_score: float


def load_problem(directory: Path, name: str, seed: int, folds: int = FOLDS) -> tuple:
    """Return the features, the target and the splitter."""
    column, _, estimator, _ = CASES[name]
    table = pd.read_csv(directory / f"{name}.csv.gz")
    target = table.pop(column)
    features = pd.get_dummies(table).to_numpy(float)
    splitter_class = StratifiedKFold if is_classifier(estimator) else KFold
    return features, target, splitter_class(folds, shuffle=True, random_state=seed)


def compare_searches(directory: Path, name: str, seed: int) -> Comparison:
    _, metric, estimator, space = CASES[name]
    features, target, folds = load_problem(directory, name, seed)
    shared_options, scorer = {"cv": folds, "random_state": seed, "refit": False}, get_scorer(metric)
    scores: dict[str, list[float]] = defaultdict(list)
    seconds_to_reach, best_score, at_equal_count = math.inf, -math.inf, None

    def score_and_record(fitted, rows, truth) -> float:
        nonlocal seconds_to_reach, best_score, at_equal_count
        params = fitted.get_params()
        fold_scores = scores[repr([params[name] for name in space])]
        if len(scores) > CANDIDATES and not at_equal_count:
            at_equal_count = time.process_time() - start_time, best_score
        fold_scores.append(scorer(fitted, rows, truth))
        elapsed_seconds = time.process_time() - start_time
        if len(fold_scores) == FOLDS:
            best_score = max(best_score, fmean(fold_scores))
        if best_score >= random_search.best_score_:
            seconds_to_reach = min(seconds_to_reach, elapsed_seconds)
        if at_equal_count and (seconds_to_reach <= elapsed_seconds or elapsed_seconds > random_seconds):
            raise SearchFinished
        return fold_scores[-1]

    with threadpool_limits(1):
        start_time = time.process_time()
        random_search = RandomizedSearchCV(
            estimator, space, n_iter=CANDIDATES, scoring=metric, **shared_options
        )
        random_search.fit(features, target)
        random_seconds = time.process_time() - start_time
        start_time = time.process_time()
        with suppress(SearchFinished):
            SearchCV(estimator, space, n_iter=10_000, scoring=score_and_record, **shared_options).fit(
                features, target
            )
    return Comparison(random_seconds, random_search.best_score_, seconds_to_reach, *at_equal_count)


def format_fraction(fraction: float) -> str:
    return f"{fraction:.2f}" if fraction <= 1 else "over 1"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(10))
    parser.add_argument("--only", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    print(
        "| data | random: time, score | share of that time to reach it: median, by seed | 50 candidates: time, score |"
    )
    print("|---|--:|--:|--:|")
    for name in options.only:
        runs = Parallel(options.jobs)(
            delayed(compare_searches)(options.data, name, seed) for seed in options.seeds
        )
        fractions = [run.seconds_to_reach / run.random_seconds for run in runs]
        medians = Comparison(*map(median, zip(*runs, strict=True)))
        by_seed = ", ".join(map(format_fraction, fractions))
        print(
            f"| {name} | {medians.random_seconds:.1f} s, {medians.random_score:.4f} "
            f"| {format_fraction(median(fractions))} ({by_seed}) "
            f"| {medians.search_cv_seconds:.1f} s, {medians.search_cv_score:.4f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
