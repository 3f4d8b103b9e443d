"""Compare the best scores of `auto` and Optuna's TPE on scikit-learn estimators, after equally many trials.

python -m benchmarks.estimators DATA_DIRECTORY [--seeds 3] [--trials 30]
"""

import argparse
from pathlib import Path
from statistics import median

import optuna
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from threadpoolctl import threadpool_limits

from benchmarks.search_cv import CASES, load_problem
from kubetune import SearchCV


def suggest_value(trial, name, values):
    if isinstance(values, list):
        return trial.suggest_categorical(name, values)
    if values.dist.name == "randint":
        return trial.suggest_int(name, *map(int, values.support()))
    return trial.suggest_float(name, *values.support(), log=values.dist.name == "loguniform")


def compute_best_scores(options, name, seed):
    _, metric, estimator, space = CASES[name]
    features, target, folds = load_problem(options.data, name, seed, folds=3)

    def objective(trial):
        params = {key: suggest_value(trial, key, values) for key, values in space.items()}
        return cross_val_score(
            clone(estimator).set_params(**params), features, target, scoring=metric, cv=folds
        ).mean()

    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed))
    study.optimize(objective, options.trials)
    search = SearchCV(
        estimator, space, n_iter=options.trials, scoring=metric, cv=folds, random_state=seed, refit=False
    )
    return search.fit(features, target).best_score_, study.best_value


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--trials", type=int, default=30)
    options = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    threadpool_limits(1)
    print("| data | auto | TPE | seeds on which auto leads |\n|---|--:|--:|--:|")
    for name in CASES:
        pairs = [compute_best_scores(options, name, seed) for seed in range(options.seeds)]
        auto_median, tpe_median = map(median, zip(*pairs, strict=True))
        win_count = sum(auto_score > tpe_score for auto_score, tpe_score in pairs)
        print(f"| {name} | {auto_median:.4f} | {tpe_median:.4f} | {win_count} |", flush=True)


if __name__ == "__main__":
    main()
