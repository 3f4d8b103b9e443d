"""Evaluate the same XGBoost configurations on many tables, as training data for benchmarks.prior.

python -m benchmarks.prior_records DATA_DIRECTORY

Existing records are kept, so the command can be interrupted and resumed.
"""

import argparse
import json
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.stats import qmc

from benchmarks.datasets import TARGETS, load_benchmark_dataset
from kubetune_core.spec.space import Parameter
from kubetune_worker.data.dataset import Fold
from kubetune_worker.history.activity_timer import ActivityTimer
from kubetune_worker.learners.base import EvaluationRequest, LearnerConfig
from kubetune_worker.learners.xgboost.learner import XGBoostLearner
from kubetune_worker.pruners.criteria import PruningCriteria
from kubetune_worker.pruners.thresholds import PruningThresholds
from kubetune_worker.samplers.meta_features import compute_meta_features
from kubetune_worker.samplers.prior import REGION
from kubetune_worker.search_space.space import SearchSpace

RECORDS_FILE = Path(__file__).with_name("prior_records.json")
META_FEATURE_NAMES = ("row_count", "feature_count", "trees_per_round", "locality")

# Subsamples of these sizes represent smaller tables.
_SUBSAMPLE_ROW_COUNTS = (4000, 1000)
_MIN_ROUNDS, _MAX_ROUNDS = 9, 2187


def _sample_region(count, region, linear_names):
    """Return `count` Sobol points of `region`, rounded to two significant digits."""
    parameters = {
        name: Parameter(
            type="int" if name == "max_depth" else "float", low=low, high=high, log=name not in linear_names
        )
        for name, (low, high) in region.items()
    }
    space = SearchSpace(parameters)
    configurations = map(space.decode, qmc.Sobol(len(space), rng=0).random(count))
    return [
        {name: type(value)(f"{value:.2g}") for name, value in params.items()} for params in configurations
    ]


def sample_portfolio():
    """Return many configurations with high learning rates, which are cheap, and some with low ones."""
    # Alpha had no effect, so the prior omits it.
    high_rate_region = REGION | {"eta": (0.06, 0.35), "alpha": (0.001, 1)}
    low_rate_region = REGION | {"eta": (0.045, 0.07)}
    fractions = ("subsample", "colsample_bytree")
    return _sample_region(64, high_rate_region, ("max_depth", *fractions)) + _sample_region(
        32, low_rate_region, fractions
    )


def _keep_first_fold(dataset, max_train_rows, max_valid_rows=None):
    train, valid = dataset.folds[0]
    valid = np.sort(np.random.default_rng(0).permutation(valid)[:max_valid_rows])
    return replace(dataset, folds=[Fold(train[:max_train_rows], valid)])


def _generate_tables(file, dataset):
    """Yield the name, the row count and the dataset of the table and of each of its subsamples."""
    row_count, class_count = len(dataset.train), len(dataset.schema.classes)
    # On a large table one fold is precise enough.
    if row_count * max(class_count - 1, dataset.features.shape[1] / 50, 1) > 6000:
        yield file, row_count, _keep_first_fold(dataset, 40_000 // max(class_count, 2) + 2000)
    else:
        yield file, row_count, dataset
    for subsample_size in _SUBSAMPLE_ROW_COUNTS:
        if row_count > 2.5 * subsample_size:
            yield (
                f"{file}/{subsample_size}",
                subsample_size,
                _keep_first_fold(dataset, subsample_size * 2 // 3, 5000),
            )


def _evaluate_params(learner, params):
    """Train with early stopping, and return the error and the CPU seconds."""
    criteria = PruningCriteria(_MIN_ROUNDS, PruningThresholds(None, None, _MAX_ROUNDS))
    request = EvaluationRequest(_MAX_ROUNDS, 1.0, criteria, lambda: None, ActivityTimer(time.monotonic))
    start_time = time.process_time()
    score = np.mean(learner.create_trainer(params, 0).evaluate(request).folds)
    error = 1 - score if learner.direction == "maximize" else score
    return float(f"{error:.5g}"), round(time.process_time() - start_time, 3)


def update_records(data_directory):
    records = json.loads(RECORDS_FILE.read_text()) if RECORDS_FILE.exists() else {}
    for file in TARGETS:
        spec, full_dataset = load_benchmark_dataset(
            data_directory, file, validation={"holdout": 0}, seed=1000
        )
        for table_name, row_count, dataset in _generate_tables(file, full_dataset):
            learner = XGBoostLearner(LearnerConfig(spec, Path()), dataset)
            meta_features = compute_meta_features(learner.profile, dataset)._replace(row_count=row_count)
            record = records.setdefault(table_name, {})
            record |= {name: round(getattr(meta_features, name), 3) for name in META_FEATURE_NAMES}
            errors, durations = record.setdefault("errors", []), record.setdefault("seconds", [])
            for params in sample_portfolio()[len(errors) :]:
                error, seconds = _evaluate_params(learner, params)
                errors.append(error)
                durations.append(seconds)
            lines = ",\n".join(f"{json.dumps(key)}: {json.dumps(records[key])}" for key in sorted(records))
            RECORDS_FILE.write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    update_records(parser.parse_args().data)
