"""The base of workers, party workers and aggregators: serve an experiment while it runs, and stop on request."""

import logging
import threading
from abc import ABC, abstractmethod

from kubetune_core.errors import KubetuneError
from kubetune_core.state.experiment import ExperimentRecord
from kubetune_core.state.states import ExperimentState
from kubetune_core.storage import Storage
from kubetune_worker.learners.base import TrialCancelledError
from kubetune_worker.runtime.heartbeat import Heartbeat

logger = logging.getLogger(__name__)

IDLE_SECONDS = 0.1
_POLL_SECONDS, _RETRY_SECONDS = 1, 5


class WorkerService(ABC):
    """Has no global state and sets no signal handlers, so that many can run in the threads of one process."""

    def __init__(self, storage: Storage, name: str) -> None:
        self._storage = storage
        self._name = name
        self._stop_requested = threading.Event()

    def run(self, *, wait: bool = False) -> None:
        """Serve the experiment until it ends. With `wait`, stay and serve it again when it is reopened."""
        while not self._stop_requested.is_set():
            try:
                experiment = self._storage.get_experiment()
                if self._should_run(experiment):
                    self._serve_experiment(experiment)
                elif wait:
                    self._stop_requested.wait(_POLL_SECONDS)
                else:
                    return
            except KubetuneError as error:
                if not wait:
                    raise
                logger.error("%s", error)
                self._stop_requested.wait(_RETRY_SECONDS)

    def request_stop(self) -> None:
        """Make `run` release its work and return. Call it from another thread."""
        self._storage.retry_forever = False
        self._stop_requested.set()

    @abstractmethod
    def _serve_experiment(self, experiment: ExperimentRecord) -> None:
        """Return once `_should_run` is false."""

    def _should_run(self, experiment: ExperimentRecord) -> bool:
        return not (self._stop_requested.is_set() or experiment.is_terminal or experiment.spec.suspend)

    def _raise_if_cancelled(self, heartbeat: Heartbeat, expected_state: ExperimentState) -> None:
        if heartbeat.error:
            raise heartbeat.error
        experiment = heartbeat.experiment
        if self._stop_requested.is_set() or experiment.state != expected_state or experiment.spec.suspend:
            raise TrialCancelledError

    def _wait_while_idle(self) -> None:
        self._stop_requested.wait(IDLE_SECONDS)
