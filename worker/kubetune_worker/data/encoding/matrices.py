"""Assemble features into a dense or sparse float32 matrix."""

from collections.abc import Iterator, Sequence

import numpy as np

from kubetune_worker.data.dataset import Column, Matrix, RowIndices, WarningHandler
from kubetune_worker.data.encoding.features import Feature
from kubetune_worker.data.encoding.scaling import apply_scaling, fit_scaling
from kubetune_worker.data.memory import stack_blocks
from kubetune_worker.data.parsing.exact_integers import Numbers
from kubetune_worker.data.parsing.precision import MAX_FLOAT32_INTEGER, MIN_SPREAD

_MAX_FLOAT32 = float(np.finfo(np.float32).max)
_BLOCK_VALUE_COUNT = 2**18


def build_dense_matrix(features: Sequence[Feature], rows: RowIndices, warn: WarningHandler) -> Matrix:
    """Return the values of `features` in `rows`. Values beyond the range of float32 become NaN."""
    arrays = [_mask_overflows(feature, warn) for feature in features]
    # Blocks fit the CPU cache. Filling a large matrix column by column is several times slower.
    block_size = max(_BLOCK_VALUE_COUNT // len(features), 1024)

    def iter_blocks() -> Iterator[Matrix]:
        for start in range(0, len(rows), block_size):
            block_rows = rows[start : start + block_size]
            yield np.stack([values[block_rows] for values in arrays], dtype=np.float32).T

    return stack_blocks(iter_blocks, (len(rows), len(features)))


def fit_sparse_columns(matrix: Matrix, names: Sequence[str]) -> list[Column]:
    """Return a numeric column for each name, with a scaling that preserves zero where float32 requires one."""
    columns = [Column(name=name, kind="number") for name in names]
    matrix = matrix.tocsc(copy=True)
    matrix.data[~np.isfinite(matrix.data)] = 0
    matrix.eliminate_zeros()
    nonempty_indices = np.flatnonzero(np.diff(matrix.indptr))
    minimums = np.minimum.reduceat(matrix.data, matrix.indptr[nonempty_indices])
    maximums = np.maximum.reduceat(matrix.data, matrix.indptr[nonempty_indices])
    # The ranges rule out nearly every column of a wide matrix in one vectorized step.
    magnitudes = np.maximum(np.abs(minimums), np.abs(maximums))
    spreads = maximums / 2 - minimums / 2
    is_narrow = (spreads > 0) & (spreads < np.maximum(2 * MIN_SPREAD, magnitudes / 1000))
    for index in nonempty_indices[is_narrow | (magnitudes > MAX_FLOAT32_INTEGER) | (magnitudes < MIN_SPREAD)]:
        values = matrix.data[matrix.indptr[index] : matrix.indptr[index + 1]]
        columns[index] = columns[index].replace(scaling=fit_scaling(values, preserve_zero=True))
    return columns


def align_sparse_columns(matrix: Matrix, names: Sequence[str], columns: Sequence[Column]) -> Matrix:
    """Select `columns` by name from a matrix whose column names are `names`. Absent columns are zero.

    The width of a LIBSVM file is the index of its last nonzero feature, which may differ from that in training.
    """
    index_by_name = {name: index for index, name in enumerate(names)}
    zero_column_index = len(index_by_name)
    padded_matrix = matrix.tocsr(copy=True)
    padded_matrix.resize(matrix.shape[0], zero_column_index + 1)
    return padded_matrix[:, [index_by_name.get(column.name, zero_column_index) for column in columns]]


def build_sparse_matrix(matrix: Matrix, columns: Sequence[Column], warn: WarningHandler) -> Matrix:
    """Scale the nonzero values of `matrix`, and return a CSR matrix without explicit zeros, NaN or overflows."""
    from scipy.sparse import csr_matrix

    matrix = csr_matrix(matrix, copy=True)
    matrix.sum_duplicates()
    scalings = {index: column.scaling for index, column in enumerate(columns) if column.scaling}
    if scalings:
        matrix.eliminate_zeros()
        matrix = matrix.astype(np.float64).tocsc()
        for index, scaling in scalings.items():
            values = matrix.data[matrix.indptr[index] : matrix.indptr[index + 1]]
            values[:] = apply_scaling(values, scaling)
        matrix = matrix.tocsr()
    is_overflow = np.abs(matrix.data) > _MAX_FLOAT32
    if is_overflow.any():
        first_column = columns[matrix.indices[is_overflow.argmax()]]
        warn(_format_overflow_warning(first_column.name, int(is_overflow.sum())))
    matrix.data[is_overflow | np.isnan(matrix.data)] = 0
    matrix = matrix.astype(np.float32)
    matrix.eliminate_zeros()
    return matrix


def _mask_overflows(feature: Feature, warn: WarningHandler) -> Numbers:
    is_overflow = np.abs(feature.values) > _MAX_FLOAT32
    if not is_overflow.any():
        return feature.values
    warn(_format_overflow_warning(feature.column.name, int(is_overflow.sum())))
    values = feature.values.copy()
    values[is_overflow] = np.nan
    return values


def _format_overflow_warning(name: str, value_count: int) -> str:
    return (
        f"Column {name!r} has values that are infinite or far beyond those in training, {value_count:,} in total. "
        "They are treated as missing."
    )
