"""The member of a federation that has no data. It performs every state transition of the parent experiment.

    Pending     wait for the parties to join, and validate that they are compatible
    Running     wait for their submissions, the quorum or the deadline
    Finishing   minimize the loss surfaces, run the joint training, commit the result and write the output

Each step starts from the stored record, so a replacement process continues where a dead one stopped.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import override

from kubetune_core.errors import InputError, StorageUnavailableError
from kubetune_core.experiment.lifecycle import mark_failed, start_search, stop_search
from kubetune_core.federation.pairs import read_pairs
from kubetune_core.state.experiment import ExperimentRecord, FinalResult
from kubetune_core.state.federation import get_metadata_blob_name
from kubetune_core.state.states import ExperimentState, StopReason
from kubetune_core.storage import Storage
from kubetune_worker.federation.aggregation import build_federation_plan, build_final_result, find_stop_reason
from kubetune_worker.federation.compatibility import PartyMetadata
from kubetune_worker.federation.joint_training import JointTraining, JointTrainingError
from kubetune_worker.federation.state import (
    get_federation,
    get_live_workers_by_party,
    is_same_generation,
    update_federation_state,
)
from kubetune_worker.federation.surfaces import find_surface_minima
from kubetune_worker.history.activity_timer import ActivityTimer
from kubetune_worker.learners.base import TrialCancelledError
from kubetune_worker.learners.registry import get_plugin
from kubetune_worker.runtime.finalizer import complete_experiment
from kubetune_worker.runtime.heartbeat import Heartbeat
from kubetune_worker.runtime.output_upload import check_output
from kubetune_worker.runtime.service import WorkerService

# Only the holder of this lock aggregates, even if two aggregator processes overlap.
_LOCK_NAME = "aggregate"


class NoQuorumError(Exception):
    """Fewer parties than `federation.quorum` can contribute to the result."""


class Aggregator(WorkerService):
    def __init__(self, storage: Storage, name: str, tracker_host: str | None = None) -> None:
        super().__init__(storage, name)
        self._tracker_host = tracker_host
        # The parties whose metadata has been validated.
        self._validated_parties: list[str] = []

    @override
    def _serve_experiment(self, experiment: ExperimentRecord) -> None:
        with Heartbeat(self._storage, self._name, ActivityTimer(time.monotonic)) as heartbeat:
            self._heartbeat = heartbeat
            while self._should_run(heartbeat.experiment):
                try:
                    with suppress(TrialCancelledError):
                        self._run_next_step()
                except InputError as error:
                    mark_failed(self._storage, StopReason.BAD_INPUT, str(error))
                except NoQuorumError as error:
                    mark_failed(self._storage, StopReason.NO_QUORUM, str(error))
                except JointTrainingError as error:
                    mark_failed(self._storage, StopReason.TRAINING_FAILED, str(error))
                except StorageUnavailableError:
                    raise
                except Exception as error:
                    mark_failed(
                        self._storage, StopReason.AGGREGATOR_FAILED, f"{type(error).__name__}: {error}"
                    )
                    raise
                heartbeat.send_heartbeat()

    def _run_next_step(self) -> None:
        if not self._acquire_lock():
            self._wait_while_idle()
            return
        record = self._heartbeat.experiment
        match record.state:
            case ExperimentState.PENDING:
                self._start_searches(record)
            case ExperimentState.RUNNING:
                self._stop_searches_when_due(record)
            case ExperimentState.FINISHING:
                self._run_finishing_step(record)

    def _acquire_lock(self) -> bool:
        return self._storage.acquire_lock(self._name, _LOCK_NAME) is not None

    def _wait_until(
        self,
        observed: ExperimentRecord,
        condition: Callable[[ExperimentRecord], bool],
        timeout_seconds: float | None,
    ) -> ExperimentRecord:
        """Return the latest record once `condition` is true or the timeout has passed.

        Raises:
            TrialCancelledError: The state or the generation is no longer that of `observed`, or the lock is lost.
        """
        start_time = time.monotonic()
        while True:
            self._heartbeat.send_heartbeat()
            self._raise_if_cancelled(self._heartbeat, observed.state)
            record = self._heartbeat.experiment
            # If this process's lease has expired, another aggregator may hold the lock.
            if not is_same_generation(record, observed) or not self._acquire_lock():
                raise TrialCancelledError
            self._raise_if_quorum_is_impossible(record)
            self._validate_new_parties(record)
            if condition(record):
                return record
            if timeout_seconds is not None and time.monotonic() - start_time > timeout_seconds:
                return record
            self._wait_while_idle()

    def _raise_if_quorum_is_impossible(self, record: ExperimentRecord) -> None:
        failures, federation = record.federation_state.failures, get_federation(record)
        if len(federation.parties) - len(failures) < federation.required_party_count:
            party, failure = next(iter(failures.items()))
            error_type = InputError if failure.is_bad_input else NoQuorumError
            raise error_type(f"party {party!r} failed: {failure.message}")

    def _validate_new_parties(self, record: ExperimentRecord) -> None:
        """If the set of joined parties has changed, validate their metadata and update the plan."""
        state = record.federation_state
        if (
            state.joined_parties
            and state.joined_parties != self._validated_parties
            and not state.surface_minima
        ):
            metadata_by_party = {party: self._read_metadata(party) for party in state.joined_parties}
            plan = build_federation_plan(record.spec, metadata_by_party)
            self._storage.update_experiment(lambda latest: latest.replace(plan=plan))
        self._validated_parties = state.joined_parties

    def _read_metadata(self, party: str) -> PartyMetadata:
        return PartyMetadata.model_validate_json(
            self._storage.read_blob(get_metadata_blob_name(party)) or b""
        )

    def _start_searches(self, record: ExperimentRecord) -> None:
        federation = get_federation(record)

        def has_any_joined(latest: ExperimentRecord) -> bool:
            return bool(latest.federation_state.joined_parties)

        def have_all_joined_or_failed(latest: ExperimentRecord) -> bool:
            state = latest.federation_state
            return len({*state.joined_parties, *state.failures}) == len(federation.parties)

        check_output(record, Path(record.base_dir), self._name)
        if not has_any_joined(self._wait_until(record, has_any_joined, federation.deadline)):
            raise NoQuorumError(f"no party has joined within federation.deadline ({federation.deadline:g} s)")
        # Parties that join within one lease are validated before any search starts.
        self._wait_until(record, have_all_joined_or_failed, record.spec.workers.lease)
        update_federation_state(
            self._storage, record, lambda state: state.replace(start_seconds=self._heartbeat.seconds)
        )
        start_search(self._storage)

    def _stop_searches_when_due(self, record: ExperimentRecord) -> None:
        def find_reason(latest: ExperimentRecord) -> StopReason | None:
            return find_stop_reason(latest, self._heartbeat.seconds)

        latest = self._wait_until(record, lambda latest: find_reason(latest) is not None, None)
        if reason := find_reason(latest):
            stop_search(self._storage, reason, generation=record.spec_generation)

    def _run_finishing_step(self, record: ExperimentRecord) -> None:
        state = record.federation_state
        if not state.surface_minima:
            self._minimize_surfaces(record)
        elif record.final_result and state.final_stop_reason:
            complete_experiment(self._storage, record.final_result, Path(record.base_dir))
        elif get_plugin(record.spec).supports_joint_training:
            training = JointTraining(
                self._storage, record, partial(self._wait_until, record), self._tracker_host
            )
            self._commit_final_result(record, build_final_result(record, training.run()))
        else:
            self._commit_final_result(record, build_final_result(record, attempt=None))

    def _minimize_surfaces(self, record: ExperimentRecord) -> None:
        federation = get_federation(record)

        def have_live_parties_finished(latest: ExperimentRecord) -> bool:
            state = latest.federation_state
            # A party that is still loading its data has no live worker yet, so the quorum is checked too.
            has_quorum = len(state.submissions) >= federation.required_party_count
            return has_quorum and get_live_workers_by_party(self._storage).keys() <= state.finished_parties

        self._wait_until(record, have_live_parties_finished, 2 * record.spec.workers.lease)
        latest = self._storage.get_experiment()
        if not is_same_generation(latest, record):
            raise TrialCancelledError
        submissions = latest.federation_state.submissions
        if len(submissions) < federation.required_party_count or not latest.plan:
            absent_parties = [party for party in federation.party_names if party not in submissions]
            raise NoQuorumError(
                f"{federation.required_party_count} parties are required, and these have submitted no result: "
                f"{', '.join(absent_parties)}"
            )
        pairs_by_party = [read_pairs(self._storage, party) for party in sorted(submissions)]
        minima = find_surface_minima(latest.plan.spec, pairs_by_party)
        # A submission that has arrived in the meantime is dropped, since the surfaces do not include it.
        update_federation_state(
            self._storage, record, lambda state: state.replace(submissions=submissions, surface_minima=minima)
        )

    def _commit_final_result(self, observed: ExperimentRecord, final_result: FinalResult) -> None:
        def update(record: ExperimentRecord) -> ExperimentRecord:
            state = record.federation_state
            is_finishing = record.state == ExperimentState.FINISHING
            if not is_finishing or state.final_stop_reason or not is_same_generation(record, observed):
                return record
            return record.replace(
                final_result=final_result,
                federation_state=state.replace(final_stop_reason=record.stop_reason),
            )

        # The model of an earlier generation is kept until this one is committed.
        is_committed = self._storage.update_experiment(update).final_result == final_result
        unused_result = observed.final_result if is_committed else final_result
        if unused_result and unused_result.model_artifact:
            self._storage.delete_blob(unused_result.model_artifact)
