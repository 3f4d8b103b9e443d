"""Compute how many workers fit this machine's cores, GPUs and memory."""

from functools import cache
from pathlib import Path

import psutil

from kubetune_core.spec import Spec
from kubetune_core.state.experiment import ExperimentRecord
from kubetune_worker.learners.gpus import count_gpus
from kubetune_worker.learners.registry import get_plugin

# Training and the refit need memory beyond what a worker has after loading its data.
_MEMORY_HEADROOM_FACTOR = 1.5
# For a file up to this size, a worker's memory is mostly that of the libraries and need not be measured.
_SMALL_FILE_BYTES = 20 << 20
_SMALL_FILE_WORKER_BYTES = 600 << 20
_CGROUP_LIMIT_PATHS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))


def get_available_memory() -> int:
    """Return the available bytes, or the container's limit if that is lower."""
    available_bytes = psutil.virtual_memory().available
    for path in _CGROUP_LIMIT_PATHS:
        if path.exists() and (limit := path.read_text().strip()).isdigit():
            available_bytes = min(available_bytes, int(limit))
    return available_bytes


def compute_worker_count(record: ExperimentRecord, available_bytes: int) -> int:
    """Return the worker count of a single search. For large data it is 1 until the plan has a worker's size."""
    spec = record.spec
    if spec.workers.count is not None:
        return spec.workers.count
    # A function or command may use every core, or a GPU, by itself.
    if not spec.learner.needs_data or not (spec.data and spec.data.source):
        return 1
    if record.plan:
        worker_bytes = record.plan.worker_bytes * _MEMORY_HEADROOM_FACTOR
    elif _is_small_source(spec.data.source, record.base_dir):
        worker_bytes = _SMALL_FILE_WORKER_BYTES
    else:
        return 1
    return max(1, min(_count_slots(spec), int(available_bytes / worker_bytes)))


def compute_shared_worker_count(spec: Spec, group_count: int) -> int:
    """Return the default worker count for each of `group_count` groups that share this machine."""
    if not spec.learner.needs_data:
        return 1
    return max(1, _count_slots(spec) // group_count)


def _is_small_source(source: str, base_dir: str) -> bool:
    path = Path(base_dir, source)
    return source.startswith("sklearn://") or (path.is_file() and path.stat().st_size < _SMALL_FILE_BYTES)


def _count_slots(spec: Spec) -> int:
    if not get_plugin(spec).requires_gpu(spec):
        return _count_cores() // spec.workers.resources.thread_count
    # A device with an index, such as cuda:1, is the same one for every worker.
    return 1 if ":" in str(spec.learner.params.get("device")) else count_gpus()


@cache
def _count_cores() -> int:
    import joblib

    # Unlike the standard library, joblib respects a container's CPU limit.
    return int(joblib.cpu_count())
