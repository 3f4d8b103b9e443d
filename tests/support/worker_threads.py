"""Run the workers of a local run in threads, for tests that are not about worker processes.

That saves each worker's imports. There is no `workers.log`, and no support for federations or secret URLs.
"""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from unittest.mock import patch

from kubetune_core.errors import KubetuneError
from kubetune_core.storage import open_storage
from kubetune_core.variables import STORAGE_VARIABLE
from kubetune_worker.runtime.process import generate_worker_name
from kubetune_worker.runtime.worker import Worker


def use_worker_threads():
    """Return a context manager, within which `tune` and `invoke_kubetune("run")` start threads."""
    return patch("kubetune.local.runner.WorkerPool", _ThreadWorkerPool)


class _ThreadWorkerPool:
    def __init__(self, storage, experiment_name, log_path, environment):
        self._address = environment[STORAGE_VARIABLE], experiment_name
        self._executor = ThreadPoolExecutor()
        self._futures = {}

    def scale_up(self, group_arguments, count):
        assert not group_arguments
        while len(self._futures) < count:
            storage = open_storage(*self._address)
            worker = Worker(storage, generate_worker_name())
            self._futures[worker] = self._executor.submit(_run_worker, worker, storage)

    def reap_workers(self):
        """Raise a worker's unexpected exception, where a process would be replaced."""
        for future in self._futures.values():
            if future.done():
                future.result()
        return []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for worker in self._futures:
            worker.request_stop()
        self._executor.shutdown()


def _run_worker(worker, storage):
    # The worker has written such an error to the storage.
    with storage, suppress(KubetuneError):
        worker.run()
