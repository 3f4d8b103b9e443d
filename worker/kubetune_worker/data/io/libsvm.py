"""Read a LIBSVM file as one sparse batch."""

from io import BytesIO

import pyarrow as pa

from kubetune_core.errors import InputError
from kubetune_core.spec.data import ReadOptions
from kubetune_worker.data.io.batch import Batch
from kubetune_worker.data.io.text_files import Opener, read_whole_text

MAX_SPARSE_COLUMNS = 1_000_000
LIBSVM_TARGET = "label"


def read_libsvm(open_file: Opener, origin: str, read_options: ReadOptions) -> Batch:
    content = BytesIO(read_whole_text(open_file, origin, read_options).encode())

    from sklearn.datasets import load_svmlight_file

    # `multilabel` accepts rows without a label, which occur in prediction.
    matrix, row_labels = load_svmlight_file(content, zero_based=True, multilabel=True)
    if matrix.shape[1] > MAX_SPARSE_COLUMNS + 1:
        raise InputError(f"{origin} has feature {matrix.shape[1] - 1:,}; the limit is {MAX_SPARSE_COLUMNS:,}")
    if any(len(labels) > 1 for labels in row_labels):
        raise InputError(f"{origin} has rows with several labels; a target has one value in each row")
    target = pa.array([labels[0] if labels else None for labels in row_labels], pa.float64())
    first_index = 0 if 0 in matrix.indices else 1
    return Batch(
        pa.table({LIBSVM_TARGET: target}),
        origin,
        sparse=matrix[:, first_index:],
        sparse_names=[str(index) for index in range(first_index, matrix.shape[1])],
        default_target=LIBSVM_TARGET,
    )
