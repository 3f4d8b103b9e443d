"""A worker of one party: it joins, searches the party's rows, submits its pairs, and trains jointly."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import override

from kubetune_core.errors import InputError, KubetuneError, StorageUnavailableError
from kubetune_core.experiment.lifecycle import apply_spec, stop_search
from kubetune_core.federation.pairs import read_pairs
from kubetune_core.state.experiment import ExperimentRecord
from kubetune_core.state.federation import (
    FederationState,
    PartyFailure,
    TrainingAttempt,
    TrainingReport,
    get_metadata_blob_name,
    get_pairs_blob_name,
)
from kubetune_core.state.states import ExperimentState, StopReason
from kubetune_core.storage import Storage
from kubetune_core.storage.base import CHILD_SEPARATOR
from kubetune_core.storage.sqlite import SqliteStorage, get_child_database_path
from kubetune_worker.data.dataset import Schema
from kubetune_worker.federation.compatibility import build_party_metadata
from kubetune_worker.federation.redaction import RedactingLearner, redact_error
from kubetune_worker.federation.state import (
    get_federation,
    get_live_workers_by_party,
    is_current_attempt,
    is_same_generation,
    update_attempt,
    update_federation_state,
)
from kubetune_worker.federation.submission import build_submission
from kubetune_worker.history.activity_timer import ActivityTimer
from kubetune_worker.isolation.client import SubprocessClient
from kubetune_worker.isolation.messages import FunctionCall
from kubetune_worker.learners.base import Learner, LearnerConfig, TrialCancelledError
from kubetune_worker.learners.registry import make_learner
from kubetune_worker.runtime.heartbeat import Heartbeat
from kubetune_worker.runtime.service import WorkerService
from kubetune_worker.runtime.worker import Worker, build_learner_config

_POLL_INTERVAL_SECONDS = 0.1

logger = logging.getLogger(__name__)


class PartyWorker(WorkerService):
    """Follows the parent experiment's record, and runs an ordinary `Worker` on the party's child experiment."""

    def __init__(
        self,
        storage: Storage,
        name: str,
        party: str,
        *,
        thread_count: int | None = None,
        base_dir: Path | None = None,
        private_directory: Path | None = None,
        create_learner: Callable[[LearnerConfig], Learner] = make_learner,
    ) -> None:
        """With `federation.sendBest`, the child experiment is stored in `private_directory`."""
        super().__init__(storage, name)
        self._party = party
        self._thread_count = thread_count
        self._base_dir = base_dir
        self._private_directory = private_directory
        self._create_learner = create_learner
        self._timer = ActivityTimer(time.monotonic, party)

    @override
    def _serve_experiment(self, experiment: ExperimentRecord) -> None:
        child_record = self._build_child_record(experiment)
        with self._open_child_storage(experiment) as child_storage:
            child_storage.retry_forever = self._storage.retry_forever
            if stored_child_record := child_storage.find_experiment():
                child_record = child_record.replace(plan=stored_child_record.plan)
            base_dir = self._base_dir or Path(experiment.base_dir)
            self._learner_config = build_learner_config(child_record, base_dir, self._thread_count)
            with (
                closing(self._load_learner(experiment)) as learner,
                Heartbeat(self._storage, self._name, self._timer) as heartbeat,
            ):
                self._dataset = learner.dataset
                redacting_learner = RedactingLearner(learner, partial(self._redact_error, experiment))
                while self._should_run(heartbeat.experiment):
                    with suppress(TrialCancelledError):
                        self._run_next_step(heartbeat, child_storage, redacting_learner)
                    self._wait_while_idle()
                    heartbeat.send_heartbeat()

    def _build_child_record(self, record: ExperimentRecord) -> ExperimentRecord:
        return ExperimentRecord(
            name=f"{record.name}{CHILD_SEPARATOR}{self._party}",
            uid=f"{record.uid}{CHILD_SEPARATOR}{self._party}",
            spec=record.spec.build_party_spec(self._party),
            base_dir=record.base_dir,
        )

    def _open_child_storage(self, record: ExperimentRecord) -> Storage:
        if not get_federation(record).send_best:
            return self._storage.open_child(self._party)
        directory = self._private_directory or Path("runs", f"{record.name[:200]}-{record.uid}")
        directory.mkdir(parents=True, exist_ok=True)
        return SqliteStorage(get_child_database_path(directory, self._party), create=True)

    def _redact_error(self, record: ExperimentRecord, error: Exception) -> PartyFailure:
        return redact_error(error, self._party, share_errors=get_federation(record).share_errors)

    def _load_learner(self, record: ExperimentRecord) -> Learner:
        try:
            learner = self._create_learner(self._learner_config)
        except Exception as error:
            failure = self._redact_error(record, error)
            # The party itself has not failed if the error may be transient, such as an interrupted download, if
            # the user can restart this worker by hand, or if another of its workers is running.
            is_started_manually = record.spec.build_party_spec(self._party).workers.count == 0
            has_other_worker = self._party in get_live_workers_by_party(self._storage)
            if failure.is_bad_input and not is_started_manually and not has_other_worker:
                self._report_failure(record, failure)
                self._leave_federation(record)
            raise
        if learner.profile:
            for warning in learner.profile.warnings:
                logger.warning("Note for party %s: %s", self._party, warning)
        return learner

    def _report_failure(self, record: ExperimentRecord, failure: PartyFailure) -> None:
        update_federation_state(
            self._storage,
            record,
            lambda state: state.replace(failures=state.failures | {self._party: failure}),
        )

    def _leave_federation(self, record: ExperimentRecord) -> None:
        def remove_party(state: FederationState) -> FederationState:
            return state.replace(
                joined_parties=[party for party in state.joined_parties if party != self._party]
            )

        update_federation_state(self._storage, record, remove_party)

    def _run_next_step(self, heartbeat: Heartbeat, child_storage: Storage, learner: RedactingLearner) -> None:
        record = heartbeat.experiment
        state = record.federation_state
        if self._party not in state.joined_parties:
            self._join_federation(record, child_storage, learner)
        elif not state.surface_minima:
            if record.state != ExperimentState.PENDING and self._party not in state.finished_parties:
                self._run_search(heartbeat, record, child_storage, learner)
                self._report_search_result(record, child_storage)
        elif state.attempt and state.attempt.members.get(self._party) == self._name:
            self._run_training_step(heartbeat, record, state.attempt)

    def _apply_child_spec(self, record: ExperimentRecord, child_storage: Storage, *, retry: bool) -> None:
        apply_spec(child_storage, self._build_child_record(record), retry=retry)
        if self._storage.find_experiment() is None:
            # The parent was deleted in the meantime, and nothing else would delete its child.
            child_storage.delete()

    def _join_federation(
        self, record: ExperimentRecord, child_storage: Storage, learner: RedactingLearner
    ) -> None:
        def add_party(state: FederationState) -> FederationState:
            return state.replace(
                joined_parties=sorted({*state.joined_parties, self._party}),
                failures={
                    party: failure for party, failure in state.failures.items() if party != self._party
                },
            )

        self._apply_child_spec(record, child_storage, retry=True)
        metadata = build_party_metadata(self._learner_config.spec, learner, self._dataset)
        self._storage.write_blob(get_metadata_blob_name(self._party), metadata.model_dump_json().encode())
        update_federation_state(self._storage, record, add_party)

    def _run_search(
        self,
        heartbeat: Heartbeat,
        record: ExperimentRecord,
        child_storage: Storage,
        learner: RedactingLearner,
    ) -> None:
        """Run the child experiment until it ends, or until the parent no longer needs it."""
        # A private child experiment is lost with its pod, and is then created again.
        self._apply_child_spec(record, child_storage, retry=False)
        worker = Worker(
            child_storage,
            self._name,
            base_dir=self._learner_config.base_dir,
            timer=self._timer,
            create_learner=lambda _: learner,
        )
        search_ended = threading.Event()

        def propagate_parent_state() -> None:
            with suppress(KubetuneError):
                while (
                    self._should_run(heartbeat.experiment)
                    and is_same_generation(heartbeat.experiment, record)
                    and not heartbeat.error
                ):
                    if heartbeat.experiment.state == ExperimentState.FINISHING:
                        stop_search(child_storage, StopReason.INTERRUPTED)
                    if search_ended.wait(_POLL_INTERVAL_SECONDS):
                        return
            worker.request_stop()

        propagation_thread = threading.Thread(target=propagate_parent_state, daemon=True)
        propagation_thread.start()
        try:
            worker.run()
        except InputError:
            # The child's record has the error, unless another of the party's workers keeps the search running.
            if not child_storage.get_experiment().is_terminal:
                raise
        finally:
            search_ended.set()
            propagation_thread.join()
            # `request_stop` has cleared the flag.
            child_storage.retry_forever = self._storage.retry_forever

    def _report_search_result(self, record: ExperimentRecord, child_storage: Storage) -> None:
        child_record = child_storage.get_experiment()
        if child_record.state == ExperimentState.FAILED:
            is_bad_input = child_record.stop_reason == StopReason.BAD_INPUT
            failure = PartyFailure(message=child_record.message or "", is_bad_input=is_bad_input)
            self._report_failure(record, failure)
        elif child_record.state == ExperimentState.SUCCEEDED:
            self._submit_pairs(record, child_storage)

    def _submit_pairs(self, record: ExperimentRecord, child_storage: Storage) -> None:
        submission, pairs_json = build_submission(
            child_storage, self._party, get_federation(record).send_best
        )

        def add_submission(state: FederationState) -> FederationState:
            if state.surface_minima:
                return state
            return state.replace(submissions=state.submissions | {self._party: submission})

        self._storage.write_blob(get_pairs_blob_name(self._party), pairs_json)
        update_federation_state(self._storage, record, add_submission)

    def _run_training_step(
        self, heartbeat: Heartbeat, record: ExperimentRecord, attempt: TrainingAttempt
    ) -> None:
        last_report = attempt.reports.get(self._party)
        if last_report is None:
            assert self._dataset
            schema_json = self._dataset.schema.model_dump_json().encode()
            self._storage.write_blob(attempt.get_schema_blob_name(self._party), schema_json)
            report = TrainingReport(step="described")
        elif last_report.step == "described" and attempt.tracker_address:
            report = self._train_in_subprocess(heartbeat, record, attempt)
        else:
            return
        update_attempt(
            self._storage,
            record,
            attempt,
            lambda stored: stored.replace(reports=stored.reports | {self._party: report}),
        )

    def _train_in_subprocess(
        self, heartbeat: Heartbeat, record: ExperimentRecord, attempt: TrainingAttempt
    ) -> TrainingReport:
        """XGBoost's collective cannot be interrupted, so it runs in a process that can be killed."""
        # A party with another learner does not need XGBoost.
        from kubetune_worker.federation.collective import JointTrainingRequest, train_jointly

        def raise_if_cancelled() -> None:
            self._raise_if_cancelled(heartbeat, ExperimentState.FINISHING)
            if not is_current_attempt(attempt, heartbeat.experiment.federation_state):
                raise TrialCancelledError

        schema_json = self._storage.read_blob(attempt.merged_schema_blob_name)
        pairs = read_pairs(self._storage, self._party)
        if schema_json is None or not pairs:
            raise TrialCancelledError
        assert attempt.tracker_address
        state = record.federation_state
        request = JointTrainingRequest(
            party=self._party,
            learner_config=self._learner_config,
            fingerprint=state.submissions[self._party].fingerprint,
            schema=Schema.model_validate_json(schema_json),
            surface_minimum=state.get_surface_minimum(get_federation(record).surface),
            seed=record.spec.seed,
            tracker_address=attempt.tracker_address,
            party_best=pairs[0],
            saves_model=self._party == next(iter(attempt.members)),
        )
        try:
            with SubprocessClient(f"the joint training process of party {self._party!r}") as client:
                report, model_archive = client.call(FunctionCall(train_jointly, request), raise_if_cancelled)
        except StorageUnavailableError:
            raise
        except KubetuneError as error:
            return TrainingReport(step="failed", failure=self._redact_error(record, error))
        if model_archive:
            self._storage.write_blob(attempt.model_blob_name, model_archive)
        return report
