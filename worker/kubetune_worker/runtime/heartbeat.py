"""A worker session whose heartbeats are sent by a thread, so that they continue during training."""

import threading
from typing import Self

from kubetune_core.storage import Storage
from kubetune_worker.history.activity_timer import ActivityTimer
from kubetune_worker.study.session import WorkerSession

_MAX_INTERVAL_SECONDS = 1.0
_HEARTBEATS_PER_LEASE = 5
# Added to the remaining time, so that the heartbeat arrives just after the time limit and not just before it.
_MARGIN_SECONDS = 0.005


class Heartbeat(WorkerSession):
    def __init__(self, storage: Storage, worker: str, timer: ActivityTimer) -> None:
        super().__init__(storage, worker, timer)
        # The exception that ended the thread, for the worker to raise.
        self.error: Exception | None = None
        self._stop_requested = threading.Event()
        self._thread = threading.Thread(target=self._send_heartbeats, name="heartbeat", daemon=True)

    def __enter__(self) -> Self:
        self.send_heartbeat()
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop_requested.set()
        self._thread.join()
        self.close()

    def _send_heartbeats(self) -> None:
        try:
            while not self._stop_requested.wait(self._compute_interval()):
                self.send_heartbeat()
        except Exception as error:
            self.error = error

    def _compute_interval(self) -> float:
        interval = min(_MAX_INTERVAL_SECONDS, self.experiment.spec.workers.lease / _HEARTBEATS_PER_LEASE)
        remaining_seconds = self.get_remaining_seconds()
        if remaining_seconds is None or remaining_seconds <= 0:
            return interval
        return min(interval, remaining_seconds + _MARGIN_SECONDS)
