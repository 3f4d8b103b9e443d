"""Keep the workers of a local run alive, and report its progress, until the experiment ends."""

import logging
import signal
import time
from collections.abc import Callable
from pathlib import Path

from kubetune.local.capacity import get_available_memory
from kubetune.local.kinds import get_run_kind
from kubetune.local.presence import PresenceSignal
from kubetune.local.run_directory import WORKER_LOG
from kubetune.local.worker_pool import GroupArguments, WorkerPool
from kubetune_core.errors import KubetuneError, StorageUnavailableError
from kubetune_core.experiment.lifecycle import has_result, mark_failed, stop_search
from kubetune_core.experiment.summary import Summary, build_summary
from kubetune_core.state.experiment import ExperimentRecord
from kubetune_core.state.states import ExperimentState, StopReason
from kubetune_core.storage import Storage

type ProgressCallback = Callable[[Summary], None]

_SEARCH_POLL_SECONDS = 0.2
# Before the first evaluation and during the refit, when the user is waiting for the state to change.
_TRANSITION_POLL_SECONDS = 0.05
_OUTAGE_POLL_SECONDS = 0.5
# A trial fails after it has crashed three workers, so more crashes without an evaluation have another cause.
_MAX_CRASHES_PER_WORKER = 3
_LOG_TAIL_BYTES = 1500

logger = logging.getLogger(__name__)


class Supervisor:
    def __init__(
        self,
        storage: Storage,
        record: ExperimentRecord,
        pool: WorkerPool,
        run_directory: Path,
        on_progress: ProgressCallback | None,
        presence: PresenceSignal | None,
    ) -> None:
        self._storage = storage
        self._uid = record.uid
        self._kind = get_run_kind(record.spec)
        self._pool = pool
        self._run_directory = run_directory
        self._on_progress = on_progress
        self._presence = presence
        self._available_bytes = get_available_memory()
        self._evaluation_count = 0
        # Reset by each new evaluation.
        self._crash_count = 0

    def run(self) -> ExperimentRecord:
        """Return the terminal record. A first KeyboardInterrupt stops the search, and a second propagates."""
        try:
            return self._poll_until_terminal()
        except KeyboardInterrupt:
            if not has_result(self._storage):
                message = "interrupted before the first result"
                return mark_failed(self._storage, StopReason.INTERRUPTED, message)
            stop_search(self._storage, StopReason.INTERRUPTED)
            return self._poll_until_terminal()

    def _poll_until_terminal(self) -> ExperimentRecord:
        is_storage_available = True
        while True:
            try:
                record = self._poll_experiment()
            except StorageUnavailableError as error:
                if is_storage_available:
                    logger.warning("Waiting for the store: %s", error)
                is_storage_available = False
                time.sleep(_OUTAGE_POLL_SECONDS)
                continue
            if record.is_terminal:
                return record
            is_storage_available = True
            is_searching = record.state == ExperimentState.RUNNING and self._evaluation_count > 0
            time.sleep(_SEARCH_POLL_SECONDS if is_searching else _TRANSITION_POLL_SECONDS)

    def _poll_experiment(self) -> ExperimentRecord:
        # Reap before reading the state, because workers also exit when the experiment ends.
        exit_codes = self._pool.reap_workers()
        record = self._storage.get_experiment()
        if record.uid != self._uid:
            raise KubetuneError(f"{self._storage} has been replaced by another run of the same name")
        if self._presence:
            self._presence.send()
        summary = build_summary(record, self._storage.get_statistics(), [])
        if self._on_progress:
            self._on_progress(summary)
        if record.is_terminal:
            return record
        if summary.evaluations > self._evaluation_count:
            self._evaluation_count = summary.evaluations
            self._crash_count = 0
        self._crash_count += len(exit_codes)
        if not exit_codes:
            self._scale_up(self._kind.get_initial_worker_counts(record.spec))
        worker_counts = self._kind.compute_worker_counts(record, self._run_directory, self._available_bytes)
        if exit_codes and self._crash_count > _MAX_CRASHES_PER_WORKER * sum(worker_counts.values()) + 1:
            message = self._describe_crash(exit_codes[-1])
            return mark_failed(self._storage, StopReason.WORKERS_KEEP_DYING, message)
        self._scale_up(worker_counts)
        return record

    def _scale_up(self, worker_counts: dict[GroupArguments, int]) -> None:
        for group_arguments, count in worker_counts.items():
            self._pool.scale_up(group_arguments, count)

    def _describe_crash(self, exit_code: int) -> str:
        if exit_code == -signal.SIGKILL:
            return "the workers keep being killed by SIGKILL, most likely for lack of memory"
        log_path = self._run_directory / WORKER_LOG
        message = f"the workers keep exiting with exit code {exit_code}. See {log_path}"
        if self._kind.is_private:
            return message
        log_tail = log_path.read_bytes()[-_LOG_TAIL_BYTES:].decode(errors="replace")
        return f"{message}:\n{log_tail}"
