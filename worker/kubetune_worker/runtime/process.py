"""Run a worker as a process, with its name, thread limits, signal handlers and log."""

import logging
import os
import secrets
import signal
import socket
import threading
import time
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from kubetune_core.spec import Spec
from kubetune_core.storage import Storage, open_storage
from kubetune_core.variables import THREADS_VARIABLE
from kubetune_worker.isolation.environment import WORKER_ONLY_VARIABLE

if TYPE_CHECKING:
    from kubetune_worker.runtime.service import WorkerService

# A stopping worker releases its trial at the learner's next check. After this long, the process exits anyway.
_GRACE_SECONDS = 3
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


class ServiceFactory(Protocol):
    def __call__(
        self, storage: Storage, name: str, /, *, thread_count: int | None, base_dir: Path | None
    ) -> WorkerService: ...


def generate_worker_name() -> str:
    return f"{socket.gethostname()[-20:]}-{secrets.token_hex(5)}"


def run_worker(
    location: str,
    experiment: str | None,
    create_service: ServiceFactory,
    *,
    name: str | None = None,
    base_dir: Path | None = None,
    wait: bool = False,
    tied: bool = False,
) -> None:
    """Serve an experiment until it ends, or until SIGTERM or SIGINT.

    Args:
        location: A Redis URL or a run directory.
        experiment: The experiment's name on Redis.
        create_service: Called after the thread limits are set, so it must import the data libraries only then.
        wait: Wait for the storage and the experiment to exist, and stay after the experiment has ended.
        tied: Also stop when the standard input closes, which it does when the parent process dies.
    """
    name = name or generate_worker_name()
    logging.basicConfig(level=logging.INFO, format=f"%(asctime)s {name} %(message)s")
    with open_storage(location, experiment) as storage:
        storage.retry_forever = wait
        record = storage.find_experiment() if wait else storage.get_experiment()
        storage.retry_forever = True
        thread_count = _limit_threads(record.spec if record else None)
        service = create_service(storage, name, thread_count=thread_count, base_dir=base_dir)

        def stop_service() -> None:
            service.request_stop()
            time.sleep(_GRACE_SECONDS)
            try:
                storage.deregister_worker(name)
            finally:
                os._exit(0)

        def stop_at_end_of_input() -> None:
            os.read(0, 1)
            stop_service()

        # In a thread, because a signal can arrive while the main thread holds a lock that stopping needs.
        for signal_number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(
                signal_number, lambda *_: threading.Thread(target=stop_service, daemon=True).start()
            )
        if tied:
            threading.Thread(target=stop_at_end_of_input, daemon=True).start()
        service.run(wait=wait)


def _limit_threads(spec: Spec | None) -> int:
    """Set the libraries' thread counts. By default they use every core of the node, whatever the pod's limit."""
    requested_count = os.environ.get(THREADS_VARIABLE)
    thread_count = int(requested_count or (spec.workers.resources.thread_count if spec else 1))
    variables = list(_THREAD_VARIABLES)
    if spec and not requested_count and _has_whole_machine(spec):
        # The user's code keeps its default. The samplers' small matrices are still fastest on one thread.
        variables = [variable for variable in variables if variable not in os.environ]
        os.environ[WORKER_ONLY_VARIABLE] = " ".join(variables)
    for variable in variables:
        os.environ[variable] = str(thread_count)
    return thread_count


def _has_whole_machine(spec: Spec) -> bool:
    """Return whether the learner is the user's own code, in the only worker of a local run with no CPU limit."""
    if spec.learner.needs_data or spec.workers.count not in (None, 1):
        return False
    resources = spec.workers.resources
    return "cpu" not in resources.requests | resources.limits and "KUBERNETES_SERVICE_HOST" not in os.environ
