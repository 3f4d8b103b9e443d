"""A worker: load the learner, agree on the plan with the other workers, run trials, and finalize the run."""

import logging
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from kubetune_core.errors import InputError, StorageUnavailableError
from kubetune_core.experiment.lifecycle import mark_failed, start_search
from kubetune_core.state.experiment import ExperimentRecord, Plan
from kubetune_core.state.states import ExperimentState, StopReason
from kubetune_core.storage import Storage
from kubetune_worker.history.activity_timer import ActivityTimer
from kubetune_worker.identity.changes import describe_changes, find_changes
from kubetune_worker.learners.base import Learner, LearnerConfig
from kubetune_worker.learners.registry import make_learner
from kubetune_worker.runtime.finalizer import finalize_experiment
from kubetune_worker.runtime.heartbeat import Heartbeat
from kubetune_worker.runtime.output_upload import check_output
from kubetune_worker.runtime.search_loop import run_trials
from kubetune_worker.runtime.service import IDLE_SECONDS, WorkerService
from kubetune_worker.study.planning import create_plan, describe_learner
from kubetune_worker.study.study import Study

logger = logging.getLogger(__name__)

_BACKOFF_FACTOR, _MAX_IDLE_SECONDS = 1.5, 1.0


def build_learner_config(
    experiment: ExperimentRecord, base_dir: Path, thread_count: int | None
) -> LearnerConfig:
    thread_count = thread_count or experiment.spec.workers.resources.thread_count
    plan = experiment.plan
    if plan is None:
        return LearnerConfig(experiment.spec, base_dir, thread_count)
    # The same data may have moved, or its URL may have a new signature.
    spec = plan.spec.model_copy(
        update={"data": experiment.spec.data, "validation": experiment.spec.validation}
    )
    data_parts = tuple(plan.data.parts) if plan.data else ()
    return LearnerConfig(spec, base_dir, thread_count, data_parts, plan.normalize_units)


class Worker(WorkerService):
    def __init__(
        self,
        storage: Storage,
        name: str,
        *,
        thread_count: int | None = None,
        base_dir: Path | None = None,
        timer: ActivityTimer | None = None,
        create_learner: Callable[[LearnerConfig], Learner] = make_learner,
    ) -> None:
        super().__init__(storage, name)
        self._thread_count = thread_count
        self._base_dir = base_dir
        self._create_learner = create_learner
        self._timer = timer or ActivityTimer(time.monotonic)
        self._idle_seconds = IDLE_SECONDS
        self._evaluation_count_when_idle: int | None = None

    def _serve_experiment(self, experiment: ExperimentRecord) -> None:
        base_dir = self._base_dir or Path(experiment.base_dir)
        learner = None
        try:
            learner = self._create_learner(build_learner_config(experiment, base_dir, self._thread_count))
            if experiment.state != ExperimentState.FINISHING:
                check_output(experiment, base_dir, self._name)
            heartbeat = Heartbeat(self._storage, self._name, self._timer)
            study = self._join_search(experiment, learner, heartbeat, base_dir)
            logger.info("Ready")
            with heartbeat:
                self._follow_state(study, learner, heartbeat, base_dir)
        except StorageUnavailableError:
            raise
        except Exception as error:
            self._fail_if_alone(error)
            raise
        finally:
            if learner:
                learner.close()

    def _join_search(
        self, experiment: ExperimentRecord, learner: Learner, heartbeat: Heartbeat, base_dir: Path
    ) -> Study:
        """Store this worker's plan unless there is one, check its identity against it, and create the study."""
        own_plan = experiment.plan or create_plan(experiment.spec, learner)
        # Created before the plan is stored, so that a plan that cannot work is never stored.
        study = Study(heartbeat, own_plan, describe_learner(learner), base_dir=base_dir)

        def store_plan(record: ExperimentRecord) -> ExperimentRecord:
            if record.uid != experiment.uid:
                raise StorageUnavailableError(f"{self._storage} was replaced while this worker was loading")
            plan = record.plan or own_plan
            identity = learner.identity.without_values()
            if changes := find_changes(plan, experiment.spec, identity, learner.fingerprint, learner.profile):
                raise InputError(f"{describe_changes(changes)}; restore what has changed, or start a new run")
            # A plan of version 0.1.0 has no identity. From here on it is checked like any other.
            return record.replace(plan=plan.replace(identity=plan.identity or learner.identity))

        plan: Plan = self._storage.update_experiment(store_plan).plan or own_plan
        if (plan.spec, plan.stages) == (own_plan.spec, own_plan.stages):
            return study
        return Study(heartbeat, plan, describe_learner(learner), base_dir=base_dir)

    def _follow_state(self, study: Study, learner: Learner, heartbeat: Heartbeat, base_dir: Path) -> None:
        while self._should_run(heartbeat.experiment):
            state = heartbeat.experiment.state
            raise_if_cancelled = partial(self._raise_if_cancelled, heartbeat, state)
            if state == ExperimentState.PENDING:
                start_search(self._storage)
            elif state == ExperimentState.RUNNING:
                run_trials(study, learner, raise_if_cancelled, self._wait_while_idle)
            elif not finalize_experiment(self._storage, self._name, learner, base_dir, raise_if_cancelled):
                self._wait_while_idle()
            heartbeat.send_heartbeat()

    def _wait_while_idle(self) -> None:
        """Sleep with exponential backoff, so that many workers waiting for the last trial poll rarely."""
        if self._timer.evaluation_count == self._evaluation_count_when_idle:
            self._idle_seconds = min(_BACKOFF_FACTOR * self._idle_seconds, _MAX_IDLE_SECONDS)
        else:
            self._idle_seconds = IDLE_SECONDS
        self._evaluation_count_when_idle = self._timer.evaluation_count
        self._stop_requested.wait(self._idle_seconds)

    def _fail_if_alone(self, error: Exception) -> None:
        """An error of one worker, such as a host that lacks the data, must not end the others' run."""
        if self._storage.get_statistics().live_workers:
            return
        if isinstance(error, InputError):
            mark_failed(self._storage, StopReason.BAD_INPUT, str(error))
        else:
            mark_failed(self._storage, StopReason.WORKER_FAILED, f"{type(error).__name__}: {error}")
