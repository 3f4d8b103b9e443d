"""The differences between running a single search and a federation on this machine.

`get_run_kind` is the local runner's one dispatch on the kind of experiment.
"""

import logging
import re
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import override

from kubetune.local.capacity import compute_shared_worker_count, compute_worker_count
from kubetune.local.worker_pool import GroupArguments
from kubetune_core.errors import escape_control_characters
from kubetune_core.spec import Spec
from kubetune_core.spec.worker_groups import WorkerGroup, list_worker_groups
from kubetune_core.state.experiment import ExperimentRecord
from kubetune_core.state.states import ExperimentState
from kubetune_core.storage import Storage, open_storage
from kubetune_core.storage.sqlite import SqliteStorage, get_child_database_path

logger = logging.getLogger(__name__)


class RunKind(ABC):
    # Whether the workers' log, and the values that their code refers to, must stay out of the storage.
    is_private: bool

    @abstractmethod
    def get_initial_worker_counts(self, spec: Spec) -> dict[GroupArguments, int]:
        """Return the workers that can start before the machine's capacity is computed, which takes time."""

    @abstractmethod
    def compute_worker_counts(
        self, record: ExperimentRecord, run_directory: Path, available_bytes: int
    ) -> dict[GroupArguments, int]:
        """Return the number of processes that each worker group should have now."""

    @abstractmethod
    def open_search(
        self, storage: Storage, group: WorkerGroup, run_directory: Path
    ) -> AbstractContextManager[Storage | None]:
        """Open the storage of the trials of `group`. It is None if this machine has none."""

    @abstractmethod
    def is_earlier_copy(self, local: Storage, server: Storage) -> bool:
        """Return whether `server` has all the results of `local`, which has at least one."""

    @abstractmethod
    def log_private_errors(self, record: ExperimentRecord, log_path: Path) -> None:
        """Log the errors that the workers did not write to the storage."""


class SingleSearchRun(RunKind):
    is_private = False

    @override
    def get_initial_worker_counts(self, spec: Spec) -> dict[GroupArguments, int]:
        return {} if spec.workers.count == 0 else {(): 1}

    @override
    def compute_worker_counts(
        self, record: ExperimentRecord, run_directory: Path, available_bytes: int
    ) -> dict[GroupArguments, int]:
        return {(): compute_worker_count(record, available_bytes)}

    @override
    def open_search(
        self, storage: Storage, group: WorkerGroup, run_directory: Path
    ) -> AbstractContextManager[Storage | None]:
        return nullcontext(storage)

    @override
    def is_earlier_copy(self, local: Storage, server: Storage) -> bool:
        last_index = local.get_statistics().evaluation_count - 1
        last_evaluation = next(local.iterate_evaluations(last_index))
        return last_evaluation == next(server.iterate_evaluations(last_index), None)

    @override
    def log_private_errors(self, record: ExperimentRecord, log_path: Path) -> None:
        """Do nothing: every error is in the storage."""


class FederationRun(RunKind):
    is_private = True
    _AGGREGATOR_ARGUMENTS = ("--aggregate",)

    def __init__(self, *, has_private_searches: bool) -> None:
        self._has_private_searches = has_private_searches

    @override
    def get_initial_worker_counts(self, spec: Spec) -> dict[GroupArguments, int]:
        return {self._AGGREGATOR_ARGUMENTS: 1}

    @override
    def compute_worker_counts(
        self, record: ExperimentRecord, run_directory: Path, available_bytes: int
    ) -> dict[GroupArguments, int]:
        state = record.federation_state
        local_groups = [group for group in list_search_groups(record.spec) if group.count != 0]
        counts = self.get_initial_worker_counts(record.spec)
        for group in local_groups:
            if group.party in state.failures:
                continue
            arguments = f"--party={group.party}", f"--private-dir={run_directory.absolute()}"
            if group.party in state.joined_parties:
                counts[arguments] = group.count or compute_shared_worker_count(record.spec, len(local_groups))
            else:
                # One worker creates the party's storage and validates its data before the others start.
                counts[arguments] = 1
        return counts

    @override
    def open_search(
        self, storage: Storage, group: WorkerGroup, run_directory: Path
    ) -> AbstractContextManager[Storage | None]:
        assert group.party
        if not self._has_private_searches and not isinstance(storage, SqliteStorage):
            return storage.open_child(group.party)
        database_path = get_child_database_path(run_directory, group.party)
        return open_storage(database_path) if database_path.exists() else nullcontext()

    @override
    def is_earlier_copy(self, local: Storage, server: Storage) -> bool:
        # The parent experiment has no evaluations, but worker names are unique.
        return local.get_statistics().workers.keys() <= server.get_statistics().workers.keys()

    @override
    def log_private_errors(self, record: ExperimentRecord, log_path: Path) -> None:
        if record.state != ExperimentState.FAILED and not record.federation_state.failures:
            return
        last_errors = dict(re.findall(r" Party (\S+): (.*)", log_path.read_text(errors="replace")))
        for party, error in last_errors.items():
            logger.error("Party %s: %s", party, escape_control_characters(error))


def get_run_kind(spec: Spec) -> RunKind:
    if spec.federation:
        return FederationRun(has_private_searches=bool(spec.federation.send_best))
    return SingleSearchRun()


def list_search_groups(spec: Spec) -> list[WorkerGroup]:
    """Return the worker groups that read data and run trials."""
    return [group for group in list_worker_groups(spec) if group.reads_data]
