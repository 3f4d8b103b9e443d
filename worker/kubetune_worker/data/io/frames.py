"""Convert a pandas DataFrame to batches."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from kubetune_worker.data.io.arrow_types import VALUE_TYPE_KEY
from kubetune_worker.data.io.batch import VALUES_PER_BATCH, Batch
from kubetune_worker.data.parsing.names import deduplicate_names


def iter_frame_batches(
    frame: pd.DataFrame, origin: str, default_target: str | None = None
) -> Iterator[Batch]:
    table = convert_frame(frame)
    batch_size = max(VALUES_PER_BATCH // max(table.num_columns, 1), 1)
    for start in range(0, max(len(frame), 1), batch_size):
        yield Batch(table.slice(start, batch_size), origin, default_target=default_target)


def convert_frame(frame: pd.DataFrame) -> Any:
    """Convert to an Arrow table whose types round-trip through Parquet, so that training and prediction agree."""
    arrays, fields = [], []
    for name, (_, column) in zip(deduplicate_names(frame.columns), frame.items(), strict=True):
        arrays.append(_convert_to_arrow(column))
        values = column.cat.categories if isinstance(column.dtype, pd.CategoricalDtype) else column
        # pandas has another name for durations that are Python objects.
        is_duration = pa.types.is_duration(arrays[-1].type)
        metadata = {VALUE_TYPE_KEY: "timedelta64" if is_duration else pd.api.types.infer_dtype(values)}
        fields.append(pa.field(name, arrays[-1].type, metadata=metadata))
    return pa.table(arrays, schema=pa.schema(fields))


def _convert_to_arrow(column: pd.Series[Any]) -> Any:
    if isinstance(column.dtype, pd.SparseDtype):
        column = pd.Series(np.asarray(column))
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes = column.cat.codes.to_numpy()
        categories = _convert_to_arrow(column.cat.categories.to_series())
        if pa.types.is_duration(categories.type) or pa.types.is_nested(categories.type):
            categories = _convert_to_text(column.cat.categories.to_series())
        # Parquet preserves the dictionary type only for strings.
        return categories.cast(pa.string()).take(pa.array(codes, mask=codes < 0)).dictionary_encode()
    value_type = pd.api.types.infer_dtype(column)
    if value_type in ("bytes", "interval", "period", "complex"):
        return _convert_to_text(column)
    try:
        array = pa.array(column, from_pandas=True)
    except pa.ArrowException, OverflowError, TypeError, ValueError:
        # Objects of several types, such as numbers with a word among them.
        return _convert_to_text(column)
    if pa.types.is_dictionary(array.type):
        return array.cast(array.type.value_type).cast(pa.string()).dictionary_encode()
    if pa.types.is_float16(array.type):
        return array.cast(pa.float32())
    if pa.types.is_string_view(array.type):
        return array.cast(pa.string())
    # Arrow casts mixed objects to the type of the first, which drops the time of a datetime after a date.
    is_mixed = column.dtype == object and (value_type in ("mixed", "mixed-integer", "date"))
    if isinstance(array.type, pa.BaseExtensionType) or (is_mixed and not pa.types.is_nested(array.type)):
        return _convert_to_text(column)
    return array


def _convert_to_text(column: pd.Series[Any]) -> Any:
    texts = [
        # Arrow rejects the lone surrogates that the "surrogateescape" error handler leaves in a string.
        (value if isinstance(value, bytes) else str(value).encode(errors="backslashreplace")).decode(
            errors="backslashreplace"
        )
        for value in column.astype(object)
    ]
    return pa.array(texts, pa.string(), mask=column.isna().to_numpy())
