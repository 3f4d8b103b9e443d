"""Run one tool on one problem with a limit on CPU time, in this process."""

import signal
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.peers import Problem
from kubetune_core.spec import parse_spec
from kubetune_core.state.experiment import ExperimentRecord
from kubetune_core.storage.sqlite import SqliteStorage
from kubetune_worker.history.activity_timer import ActivityTimer
from kubetune_worker.learners.base import LearnerConfig
from kubetune_worker.learners.xgboost.learner import XGBoostLearner
from kubetune_worker.runtime.worker import Worker


class CpuTimeLimitExceeded(BaseException):
    pass


def _raise_time_limit(*_):
    raise CpuTimeLimitExceeded


def run_tool(seconds, tool, spec, dataset, seed):
    """Run `tool` for `seconds` of CPU time. The matrices are built before the timer starts."""
    learner = XGBoostLearner(LearnerConfig(spec, Path()), dataset)
    problem = Problem(learner, dataset, spec.space or learner.default_space)
    signal.signal(signal.SIGPROF, _raise_time_limit)
    with suppress(CpuTimeLimitExceeded):
        # The signal repeats, since the exception is lost if it is raised in a destructor.
        signal.setitimer(signal.ITIMER_PROF, seconds, 0.5)
        try:
            tool(problem, seed)
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
    return problem


def run_kubetune(problem, seed, **search):
    class RecordingStorage(SqliteStorage):
        def append_evaluation(self, lease, evaluation):
            rank = super().append_evaluation(lease, evaluation)
            problem.trial_count = evaluation.trial + 1
            problem.first_stage_count += evaluation.stage == 1 and evaluation.state == "complete"
            problem.record_result(evaluation.loss_or_infinity, evaluation.params, evaluation.budget)
            return rank

    fields = {"data": {"source": "given"}, "space": problem.space, "search": search, "seed": seed}
    spec = parse_spec(fields | {"stop": {"time": "1d"}})
    with (
        TemporaryDirectory() as directory,
        RecordingStorage(Path(directory, "run.db"), create=True) as storage,
    ):
        storage.compare_and_swap_experiment(
            ExperimentRecord(name="race", uid="race", spec=spec, base_dir=directory)
        )
        Worker(
            storage,
            "worker",
            timer=ActivityTimer(time.process_time),
            create_learner=lambda _: problem.learner,
        ).run()
