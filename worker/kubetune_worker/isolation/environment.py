"""Keep the worker's credentials out of a subprocess's environment."""

import os

from kubetune_core.variables import STORAGE_VARIABLE

# Holds the space-separated names of further variables that subprocesses must not inherit.
WORKER_ONLY_VARIABLE = "KUBETUNE_WORKER_ONLY"


def build_subprocess_environment() -> dict[str, str]:
    """Return this process's environment without the storage URL, which has a password, and the listed variables."""
    hidden_names = {STORAGE_VARIABLE, WORKER_ONLY_VARIABLE, *os.environ.get(WORKER_ONLY_VARIABLE, "").split()}
    return {name: value for name, value in os.environ.items() if name not in hidden_names}
