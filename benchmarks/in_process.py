"""Run whole searches in this process, on a CPU-time clock, for the benchmarks of the search methods."""

import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from kubetune_core.experiment.lifecycle import apply_spec
from kubetune_core.spec import parse_spec
from kubetune_core.state.experiment import ExperimentRecord
from kubetune_core.storage import DATABASE_FILE
from kubetune_core.storage.sqlite import SqliteStorage
from kubetune_worker.data.dataset import Fold
from kubetune_worker.data.loading import load_dataset
from kubetune_worker.history.activity_timer import ActivityTimer
from kubetune_worker.learners.xgboost.learner import XGBoostLearner
from kubetune_worker.runtime.process import generate_worker_name
from kubetune_worker.runtime.worker import Worker

# Each file's target column. Left out are a9a, which has adult's rows, and madelon, for its 500 columns' cost.
BINARY_TARGETS = {
    "adult.csv.gz": "income",
    "australian.csv.gz": "class",
    "bank-marketing.csv.gz": "y",
    "breast-cancer.csv.gz": "Class",
    "eeg-eye-state.csv.gz": "eyeDetection",
    "electricity.csv.gz": "class",
    "fourclass.csv.gz": "class",
    "german-credit.csv.gz": "class",
    "magic-telescope.csv.gz": "class",
    "mushrooms.csv.gz": "class",
    "phishing.arff": "Result",
    "phoneme.csv.gz": "Class",
    "pollen.csv.gz": "binaryClass",
    "sick.csv.gz": "Class",
    "skin.csv.gz": "class",
    "spambase.csv.gz": "class",
    "splice.csv.gz": "class",
    "svmguide1.libsvm": None,
}


def get_dataset_name(file):
    return file.partition(".")[0]


def build_data_section(data_directory, file):
    return {"source": str(Path(data_directory, file).absolute()), "target": BINARY_TARGETS[file]}


def make_subsampled_xgboost_factory(row_count, holdout_row_count):
    """Return a factory of the XGBoost learner on a random sample of the training rows and of the holdout."""

    def create_learner(config):
        dataset, rng = load_dataset(config.spec, config.base_dir), np.random.default_rng(config.spec.seed)
        train = np.sort(rng.permutation(dataset.train)[:row_count])
        holdout = np.sort(rng.permutation(dataset.holdout)[:holdout_row_count])
        folds = [Fold(*(part[np.isin(part, train)] for part in fold)) for fold in dataset.folds]
        return XGBoostLearner(config, replace(dataset, train=train, holdout=holdout, folds=folds))

    return create_learner


def run_search(spec, create_learner, directory):
    """Run or resume a search with one worker, and return its evaluations."""
    directory.mkdir(parents=True, exist_ok=True)
    # The storage uses CPU time too, so that time limits do not depend on the machine's load.
    storage = SqliteStorage(directory / DATABASE_FILE, create=True, clock=time.process_time)
    with storage, threadpool_limits(1):
        if not (record := storage.find_experiment()) or not record.is_terminal:
            for stale_worker in storage.get_statistics().workers:
                storage.deregister_worker(stale_worker)
            apply_spec(
                storage, ExperimentRecord(name=directory.name, uid="0", spec=parse_spec(spec), base_dir=".")
            )
            Worker(
                storage,
                generate_worker_name(),
                timer=ActivityTimer(time.process_time),
                create_learner=create_learner,
            ).run()
        assert storage.get_experiment().state == "Succeeded", storage.get_experiment().message
        return list(storage.iterate_evaluations())
