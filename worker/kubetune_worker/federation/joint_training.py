"""The aggregator's side of the joint training: select the members, host the tracker, and retry after a failure."""

import secrets
from collections.abc import Callable
from typing import Literal

from kubetune_core.errors import InputError, KubetuneError
from kubetune_core.state.experiment import ExperimentRecord
from kubetune_core.state.federation import TrainingAttempt
from kubetune_core.storage import Storage
from kubetune_worker.data.dataset import Schema
from kubetune_worker.federation.compatibility import merge_schemas
from kubetune_worker.federation.state import (
    get_federation,
    get_live_workers_by_party,
    is_current_attempt,
    update_attempt,
    update_federation_state,
)
from kubetune_worker.federation.tracker import start_tracker
from kubetune_worker.isolation.client import SubprocessClient
from kubetune_worker.isolation.messages import FunctionCall
from kubetune_worker.learners.base import TrialCancelledError

MAX_ATTEMPTS = 3
# The time for a party's pod to be replaced and to load its data, in multiples of `workers.lease`.
REJOIN_TIMEOUT_LEASES = 8
_LOOPBACK_ADDRESS = "127.0.0.1"

# Takes a condition and a timeout in seconds, and returns the latest record. Raises TrialCancelledError.
type WaitFunction = Callable[[Callable[[ExperimentRecord], bool], float | None], ExperimentRecord]


class JointTrainingError(KubetuneError):
    """A party was lost or failed during the joint training."""


class JointTraining:
    def __init__(
        self, storage: Storage, record: ExperimentRecord, wait_until: WaitFunction, tracker_host: str | None
    ) -> None:
        self._storage = storage
        self._record = record
        self._wait_until = wait_until
        self._tracker_host = record.spec.workers.tracker_host or tracker_host or _LOOPBACK_ADDRESS

    def run(self) -> TrainingAttempt:
        """Return the attempt that succeeded. Its model is in the blob `model_blob_name`."""
        for number in range(1, MAX_ATTEMPTS + 1):
            attempt = TrainingAttempt(
                number=number, token=secrets.token_hex(4), members=self._select_members()
            )
            self._publish_attempt(attempt)
            try:
                return self._run_attempt(attempt)
            except JointTrainingError as error:
                last_error = error
            self._wait_for_lease_expiry(attempt)
        raise JointTrainingError(
            f"the joint training failed {MAX_ATTEMPTS} times. In the last attempt, {last_error}. "
            f"The parties must reach each other, and the aggregator at {self._tracker_host} (workers.trackerHost)"
        )

    def _select_members(self) -> dict[str, str]:
        """Wait for a live worker of each party that has submitted, and return the workers' names by party."""
        federation, submissions = get_federation(self._record), self._record.federation_state.submissions
        self._wait_until(
            lambda _: submissions.keys() <= get_live_workers_by_party(self._storage).keys(),
            REJOIN_TIMEOUT_LEASES * self._record.spec.workers.lease,
        )
        live_workers = get_live_workers_by_party(self._storage)
        members = {
            party: live_workers[party]
            for party in federation.party_names
            if party in submissions and party in live_workers
        }
        if len(members) < federation.required_party_count:
            raise JointTrainingError(
                f"the joint training needs {federation.required_party_count} parties, and these have no "
                f"live worker: {', '.join(sorted(submissions.keys() - members.keys()))}"
            )
        return members

    def _publish_attempt(self, attempt: TrainingAttempt) -> None:
        previous_attempt = self._storage.get_experiment().federation_state.attempt
        update_federation_state(self._storage, self._record, lambda state: state.replace(attempt=attempt))
        if previous_attempt:
            self._delete_schemas(previous_attempt)
            self._storage.delete_blob(previous_attempt.model_blob_name)

    def _run_attempt(self, attempt: TrainingAttempt) -> TrainingAttempt:
        bind_address = _LOOPBACK_ADDRESS if self._tracker_host == _LOOPBACK_ADDRESS else "0.0.0.0"
        with SubprocessClient("the tracker process of the joint training") as tracker:
            self._wait_for_step(attempt, "described")
            self._write_merged_schema(attempt)
            port = tracker.call(FunctionCall(start_tracker, len(attempt.members), bind_address))
            update_attempt(
                self._storage,
                self._record,
                attempt,
                lambda stored: stored.replace(tracker_address=(self._tracker_host, port)),
            )
            completed_attempt = self._wait_for_step(attempt, "trained")
        self._delete_schemas(attempt)
        return completed_attempt

    def _write_merged_schema(self, attempt: TrainingAttempt) -> None:
        schemas = {}
        for party in attempt.members:
            content = self._storage.read_blob(attempt.get_schema_blob_name(party))
            schemas[party] = Schema.model_validate_json(content or b"")
        merged_schema = merge_schemas(schemas)
        self._storage.write_blob(attempt.merged_schema_blob_name, merged_schema.model_dump_json().encode())

    def _delete_schemas(self, attempt: TrainingAttempt) -> None:
        self._storage.delete_blob(attempt.merged_schema_blob_name)
        for party in attempt.members:
            self._storage.delete_blob(attempt.get_schema_blob_name(party))

    def _wait_for_step(
        self, attempt: TrainingAttempt, step: Literal["described", "trained"]
    ) -> TrainingAttempt:
        """Wait until every member has reported `step`, and return the stored attempt."""

        def is_step_complete(record: ExperimentRecord) -> bool:
            state = record.federation_state
            if state.attempt is None or not is_current_attempt(attempt, state):
                raise TrialCancelledError
            reports, live_workers = state.attempt.reports, self._storage.get_statistics().live_workers
            pending_parties = [
                party for party in attempt.members if party not in reports or reports[party].step != step
            ]
            for party in pending_parties:
                if attempt.members[party] not in live_workers:
                    raise JointTrainingError(f"the worker of party {party!r} stopped sending heartbeats")
            for party, report in reports.items():
                if report.failure:
                    error_type = InputError if report.failure.is_bad_input else JointTrainingError
                    raise error_type(f"party {party!r} failed: {report.failure.message}")
            return not pending_parties

        stored_attempt = self._wait_until(is_step_complete, None).federation_state.attempt
        assert stored_attempt
        return stored_attempt

    def _wait_for_lease_expiry(self, attempt: TrainingAttempt) -> None:
        """Wait up to one lease for a dead member to be removed, so that the next attempt does not select it.

        The other members see its connection close before its lease expires.
        """
        member_workers = set(attempt.members.values())
        self._wait_until(
            lambda _: not member_workers.issubset(self._storage.get_statistics().live_workers),
            self._record.spec.workers.lease,
        )
