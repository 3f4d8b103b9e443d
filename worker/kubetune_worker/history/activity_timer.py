"""Measure how a worker's time divides among training, sampling and the storage."""

import threading
from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractContextManager

from kubetune_core.records import Activity, WorkerReport

Clock = Callable[[], float]


class _Measurement:
    """A class, because `contextmanager` is slower, and each trial enters several."""

    def __init__(
        self, switch_activity: Callable[[Activity | None], Activity | None], activity: Activity
    ) -> None:
        self._switch_activity = switch_activity
        self._activity = activity

    def __enter__(self) -> None:
        self._previous_activity = self._switch_activity(self._activity)

    def __exit__(self, *_: object) -> None:
        self._switch_activity(self._previous_activity)


class ActivityTimer:
    """Attribute each interval to the innermost active activity. Time outside any activity is not counted."""

    def __init__(self, clock: Clock, party: str | None = None) -> None:
        self.clock = clock
        self.trial_count = 0
        self.evaluation_count = 0
        self.failure_count = 0
        self._party = party
        self._seconds: defaultdict[Activity, float] = defaultdict(float)
        self._activity: Activity | None = None
        self._start_time = clock()
        # The heartbeat's thread calls `build_report`.
        self._lock = threading.Lock()

    def measure_activity(self, activity: Activity) -> AbstractContextManager[None]:
        return _Measurement(self._switch_activity, activity)

    def build_report(self) -> WorkerReport:
        with self._lock:
            self._add_elapsed_time()
            return WorkerReport(
                trial_count=self.trial_count,
                evaluation_count=self.evaluation_count,
                failure_count=self.failure_count,
                seconds=dict(self._seconds),
                party=self._party,
            )

    def _switch_activity(self, activity: Activity | None) -> Activity | None:
        with self._lock:
            self._add_elapsed_time()
            previous_activity, self._activity = self._activity, activity
        return previous_activity

    def _add_elapsed_time(self) -> None:
        now = self.clock()
        if self._activity:
            self._seconds[self._activity] += now - self._start_time
        self._start_time = now
