"""Start, reap and stop the worker processes of a local run."""

import json
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from kubetune_core.storage import Storage
from kubetune_core.variables import STORAGE_VARIABLE, URLS_VARIABLE
from kubetune_worker.runtime.process import generate_worker_name

# The command-line arguments that select a worker group. They are empty for a single search.
type GroupArguments = tuple[str, ...]

_TERMINATION_TIMEOUT_SECONDS = 5


def build_worker_environment(
    location: str, secret_urls: Mapping[str, str], import_paths: Sequence[str]
) -> dict[str, str]:
    """Pass the URLs in variables, because every user of the machine can read a process's arguments."""
    environment = os.environ | {STORAGE_VARIABLE: location, URLS_VARIABLE: json.dumps(secret_urls)}
    if import_paths:
        environment["PYTHONPATH"] = os.pathsep.join(import_paths)
    return environment


class WorkerPool:
    def __init__(
        self, storage: Storage, experiment_name: str, log_path: Path, environment: Mapping[str, str]
    ) -> None:
        self._storage = storage
        self._experiment_name = experiment_name
        self._log_path = log_path
        self._environment = environment
        # Both are keyed by the worker's name.
        self._processes: dict[str, subprocess.Popen[bytes]] = {}
        self._group_arguments: dict[str, GroupArguments] = {}

    def scale_up(self, group_arguments: GroupArguments, count: int) -> None:
        """Start workers until the group has `count`."""
        running_count = list(self._group_arguments.values()).count(group_arguments)
        for _ in range(count - running_count):
            self._start_worker(group_arguments)

    def reap_workers(self) -> list[int]:
        """Return the exit codes of the workers that have exited, and queue their trials at once."""
        exit_codes = []
        for name, process in list(self._processes.items()):
            if process.poll() is None:
                continue
            self._storage.deregister_worker(name, lost=True)
            del self._processes[name], self._group_arguments[name]
            process.communicate()
            exit_codes.append(process.returncode)
        return exit_codes

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for process in self._processes.values():
            process.terminate()
        for process in self._processes.values():
            try:
                process.communicate(timeout=_TERMINATION_TIMEOUT_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()
                process.communicate()

    def _start_worker(self, group_arguments: GroupArguments) -> None:
        name = generate_worker_name()
        command = [sys.executable, "-P", "-m", "kubetune_worker", "--tied", f"--name={name}"]
        with self._log_path.open("ab") as log_file:
            self._processes[name] = subprocess.Popen(
                [*command, f"--experiment={self._experiment_name}", *group_arguments],
                env=self._environment,
                stdin=subprocess.PIPE,
                stdout=log_file,
                stderr=log_file,
                # Ctrl-C must not reach the workers, since one of them refits the best trial afterwards.
                start_new_session=True,
            )
        self._group_arguments[name] = group_arguments
