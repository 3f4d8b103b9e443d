"""Count the CUDA devices, and assign one to each worker."""

import ctypes
import fcntl
import os
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from tempfile import gettempdir


@cache
def count_gpus() -> int:
    """Count the devices that this process may use. The driver applies CUDA_VISIBLE_DEVICES and a pod's limits."""
    try:
        driver, gpu_count = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
    except OSError:
        return 0
    return 0 if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(gpu_count)) else gpu_count.value


def claim_gpu(gpu_count: int, exit_stack: ExitStack) -> int:
    """Return the index of the device with the fewest of this user's workers, claimed until `exit_stack` closes."""
    slot = 0
    while True:
        path = Path(gettempdir(), f"kubetune-{os.getuid()}-gpu-{slot}.lock")
        lock = os.open(path, os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(lock)
            slot += 1
        else:
            exit_stack.callback(os.close, lock)
            return slot % gpu_count
