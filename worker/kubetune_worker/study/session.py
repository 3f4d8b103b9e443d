"""One worker's registration with an experiment."""

import threading

from kubetune_core.experiment.lifecycle import stop_search
from kubetune_core.experiment.summary import get_time_limit
from kubetune_core.state.states import ExperimentState, StopReason
from kubetune_core.storage import Storage
from kubetune_worker.history.activity_timer import ActivityTimer


class WorkerSession:
    """Holds the latest experiment record. It starts no thread: its owner calls `send_heartbeat` in time."""

    def __init__(self, storage: Storage, worker: str, timer: ActivityTimer) -> None:
        self.storage = storage
        self.worker = worker
        self.timer = timer
        self.experiment = storage.get_experiment()
        # The search's running time at the last heartbeat.
        self.seconds = 0.0
        self._lock = threading.Lock()

    def send_heartbeat(self) -> None:
        """Renew the worker's leases, read the record if it has changed, and enforce the time limit."""
        with self._lock:
            lease_seconds = self.experiment.spec.workers.lease
            response = self.storage.record_heartbeat(self.worker, self.timer.build_report(), lease_seconds)
            self.seconds = response.seconds
            if response.version != self.experiment.version:
                self.experiment = self.storage.get_experiment()
            if self._has_timed_out():
                generation = self.experiment.spec_generation
                self.experiment = stop_search(self.storage, StopReason.TIME_LIMIT, generation=generation)

    def get_remaining_seconds(self) -> float | None:
        """Return the search time left at the last heartbeat, or None if no limit is running."""
        if self.experiment.state != ExperimentState.RUNNING:
            return None
        time_limit = get_time_limit(self.experiment)
        return None if time_limit is None else time_limit - self.seconds

    def close(self) -> None:
        """Report the worker's final totals, and queue the trials that it still holds."""
        lease_seconds = self.experiment.spec.workers.lease
        self.storage.record_heartbeat(self.worker, self.timer.build_report(), lease_seconds)
        self.storage.deregister_worker(self.worker)

    def _has_timed_out(self) -> bool:
        remaining_seconds = self.get_remaining_seconds()
        if remaining_seconds is None or remaining_seconds > 0:
            return False
        # The default limit waits for a first usable result.
        return (
            self.experiment.spec.stop.time is not None or self.storage.get_statistics().incumbent is not None
        )
