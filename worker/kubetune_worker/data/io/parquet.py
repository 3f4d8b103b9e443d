"""Read a Parquet file in batches, within the expansion limit."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kubetune_core.spec.data import ReadOptions
from kubetune_worker.data.io.batch import VALUES_PER_BATCH, Batch
from kubetune_worker.data.io.headers import make_column_names
from kubetune_worker.data.io.limits import check_column_count, check_expansion

# Run-length encoding stores any number of values in a few bytes. They count as their minimum size in a CSV file.
_BYTES_PER_VALUE = 2
_BYTES_PER_ROW = 8
_MAX_BATCH_TEXT_BYTES = 64_000_000
# Repeated strings are stored once in a loaded table, so they cost less than other content.
_REPEATED_TEXT_DISCOUNT = 8


def read_parquet(
    path: Path, stored_bytes: int, origin: str, read_options: ReadOptions, expected_names: Sequence[str]
) -> Iterator[Batch]:
    from pyarrow.parquet import ParquetFile

    with closing(ParquetFile(path)) as parquet:
        metadata, schema = parquet.metadata, parquet.schema_arrow
    check_column_count(len(schema), origin)
    # pandas stores an unnamed index under these names.
    indices = [index for index, name in enumerate(schema.names) if not name.startswith("__index_level_")]
    names = make_column_names([schema.names[index] for index in indices], origin)
    # The fields keep their metadata, which has the value types of a converted DataFrame.
    batch_schema = pa.schema(
        schema.field(index).with_name(name).with_nullable(True)
        for index, name in zip(indices, names, strict=True)
    )
    dictionary_names = _inspect_metadata(metadata, stored_bytes, origin) & set(schema.names)
    if not metadata.num_rows:
        yield Batch(batch_schema.empty_table(), origin)
        return
    batch_size = max(VALUES_PER_BATCH // max(len(names), 1), 1)
    text_bytes = 0
    # A nested column is never a feature, so its values are not read. Arrow selects columns only by name.
    flat_names = [field.name for field in schema if not pa.types.is_nested(field.type)]
    skips_nested = len(flat_names) < len(set(schema.names)) == len(schema)
    # Dictionaries are decoded only after their size is known: one long string may be repeated in every row.
    with closing(
        ParquetFile(
            path, metadata=metadata, read_dictionary=dictionary_names, buffer_size=2**20, pre_buffer=False
        )
    ) as parquet:
        for record_batch in parquet.iter_batches(
            batch_size, columns=flat_names if skips_nested else None, use_threads=False
        ):
            if skips_nested:
                record_batch = _add_null_columns(record_batch, schema)
            row_bytes = _measure_dictionary_text(record_batch)
            text_bytes += int(row_bytes.sum())
            check_expansion(text_bytes // _REPEATED_TEXT_DISCOUNT, stored_bytes, origin)
            slice_numbers = np.cumsum(row_bytes) // _MAX_BATCH_TEXT_BYTES
            ends = [*(np.flatnonzero(np.diff(slice_numbers)) + 1), len(record_batch)]
            for start, end in zip([0, *ends], ends, strict=False):
                columns = [
                    _decode_column(record_batch.column(index)[start:end], schema.field(index).type)
                    for index in indices
                ]
                yield Batch(pa.table(columns, schema=batch_schema), origin)


def _inspect_metadata(metadata: Any, stored_bytes: int, origin: str) -> set[str]:
    """Check the declared sizes, and return the names of the dictionary-encoded string columns."""
    expanded_bytes = _BYTES_PER_ROW * metadata.num_rows
    value_bytes = [max(column.length, _BYTES_PER_VALUE) for column in metadata.schema]
    dictionary_names = set()
    for row_group in map(metadata.row_group, range(metadata.num_row_groups)):
        for index in range(row_group.num_columns):
            chunk = row_group.column(index)
            expanded_bytes += max(chunk.total_uncompressed_size, value_bytes[index] * chunk.num_values)
            if chunk.physical_type == "BYTE_ARRAY" and chunk.has_dictionary_page:
                dictionary_names.add(chunk.path_in_schema)
    check_expansion(expanded_bytes, stored_bytes, origin)
    return dictionary_names


def _add_null_columns(record_batch: Any, schema: Any) -> Any:
    columns = [
        pa.nulls(len(record_batch), field.type)
        if pa.types.is_nested(field.type)
        else record_batch[field.name]
        for field in schema
    ]
    return pa.record_batch(columns, names=schema.names)


def _measure_dictionary_text(record_batch: Any) -> Any:
    """Return for each row the bytes that its dictionary-encoded strings take when decoded."""
    row_bytes = np.zeros(len(record_batch), np.int64)
    for column in record_batch.columns:
        if pa.types.is_dictionary(column.type) and not pa.types.is_primitive(column.type.value_type):
            row_bytes += pc.binary_length(column.dictionary).take(column.indices).fill_null(0).to_numpy()
    return row_bytes


def _decode_column(column: Any, data_type: Any) -> Any:
    return column if column.type == data_type else column.dictionary_decode().cast(data_type)
