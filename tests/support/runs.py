"""Run real workers in threads of the test's own process."""

import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from kubetune_core.experiment.lifecycle import apply_spec
from kubetune_core.experiment.summary import read_summary
from kubetune_core.spec import parse_spec
from kubetune_core.state.experiment import ExperimentRecord, FinalResult
from kubetune_core.storage import open_storage
from kubetune_worker.learners.base import FoldScores, Learner, Trainer
from kubetune_worker.learners.registry import make_learner
from kubetune_worker.runtime.worker import Worker

UNIT_INTERVAL = {"type": "float", "low": 0, "high": 1}


def create_experiment(storage, spec, base_dir="."):
    desired = ExperimentRecord(
        name="test", uid="uid", spec=parse_spec(spec), base_dir=str(Path(base_dir).absolute())
    )
    return apply_spec(storage, desired, retry=True)


def run_workers(address, spec, *, workers=1, create_learner=make_learner, base_dir="."):
    """Return the summary and the evaluations."""

    def run_worker(_):
        with open_storage(*address) as worker_storage:
            Worker(worker_storage, uuid.uuid4().hex[:6], create_learner=create_learner).run()

    with open_storage(*address) as storage:
        create_experiment(storage, spec, base_dir)
        with ThreadPoolExecutor(workers) as pool:
            list(pool.map(run_worker, range(workers)))
        return read_summary(storage), list(storage.iterate_evaluations())


def make_fake_spec(algorithm="random", space=None, search=None, **fields):
    return {
        "data": {"source": "unused"},
        "space": space or {"x": UNIT_INTERVAL},
        "search": {"algorithm": algorithm, **(search or {})},
        **fields,
    }


def make_fake_learner(loss, fingerprint="fake", budget=(1, 27), peak=None):
    """Return a learner class that minimizes `loss(params, request)`, for `Worker(create_learner=...)`."""

    class FakeTrainer(Trainer):
        def __init__(self, params):
            self.params = params

        def evaluate(self, request):
            return FoldScores([loss(self.params, request)], peak or request.budget)

    class FakeLearner(Learner):
        direction = "minimize"
        default_budget = budget

        def __init__(self, config):
            self.fingerprint = fingerprint

        def create_trainer(self, params, seed):
            return FakeTrainer(params)

        def refit(self, best_evaluation, files, directory, raise_if_cancelled):
            (directory / "trial").write_text(str(best_evaluation.trial))
            return FinalResult(best_evaluation=best_evaluation)

    return FakeLearner
