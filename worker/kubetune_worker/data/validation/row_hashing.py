"""Hash the rows of a feature matrix, in order to find duplicates."""

import numpy as np
from numpy.typing import NDArray

from kubetune_worker.data.dataset import Matrix

_BLOCK_VALUE_COUNT = 2**16


def hash_rows(features: Matrix) -> NDArray[np.uint64]:
    """Return a 64-bit hash of each row. Rows with equal features have equal hashes."""
    column_count = features.shape[1]
    multipliers = np.random.default_rng(0).integers(2**64, size=column_count, dtype=np.uint64) | np.uint64(1)
    if not isinstance(features, np.ndarray):
        terms = _hash_values(features.data) * multipliers[features.indices]
        return np.asarray(np.diff(np.cumsum(np.insert(terms, 0, 0))[features.indptr]))
    hashes = np.empty(len(features), np.uint64)
    block_size = max(_BLOCK_VALUE_COUNT // column_count, 1)
    for start in range(0, len(features), block_size):
        hashes[start : start + block_size] = _hash_values(features[start : start + block_size]) @ multipliers
    return hashes


def _hash_values(values: NDArray[np.float32]) -> NDArray[np.uint64]:
    # Adding zero converts -0.0 to 0.0. The shift fills the low bits, which are zero for integers.
    bits = np.where(np.isnan(values), np.float32(np.inf), values + np.float32(0)).view(np.uint32)
    return np.asarray(bits ^ (bits >> 15), np.uint64)
