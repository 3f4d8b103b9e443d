"""Limit a worker's resident memory: map large matrices from disk, and return freed memory to the system."""

import ctypes
import mmap
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from tempfile import TemporaryFile

import numpy as np
import pyarrow as pa

from kubetune_worker.data.dataset import Matrix

MAX_IN_MEMORY_BYTES = 2**28


def stack_blocks(make_blocks: Callable[[], Iterable[Matrix]], shape: tuple[int, int]) -> Matrix:
    """Stack float32 blocks of rows into one matrix.

    A matrix above MAX_IN_MEMORY_BYTES is mapped from an anonymous temporary file, since a search rarely reads it.
    If that file cannot be written, `make_blocks` is called again and the matrix is built in memory.
    """
    if 4 * shape[0] * shape[1] > MAX_IN_MEMORY_BYTES and hasattr(mmap, "MADV_DONTNEED"):
        with suppress(OSError), TemporaryFile() as file:
            for block in make_blocks():
                file.write(np.ascontiguousarray(block).data)
            file.flush()
            return np.ndarray(shape, np.float32, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    matrix = np.empty(shape, np.float32)
    start = 0
    for block in make_blocks():
        matrix[start : start + len(block)] = block
        start += len(block)
    return matrix


def release_memory() -> None:
    """Return the free memory of Arrow's and glibc's allocators to the operating system."""
    pa.default_memory_pool().release_unused()
    # glibc retains freed blocks of up to 32 MB, a fifth of a large table's size in total. musl has no malloc_trim.
    if sys.platform == "linux" and (malloc_trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        malloc_trim(0)
