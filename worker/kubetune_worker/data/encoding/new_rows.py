"""Read and encode the rows that a saved model predicts for."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from kubetune_core.spec.data import ReadOptions
from kubetune_worker.data.dataset import Matrix, Schema, WarningHandler, ignore_warning
from kubetune_worker.data.encoding.encoder import TableEncoder
from kubetune_worker.data.io.frames import iter_frame_batches
from kubetune_worker.data.io.locations import redact_url
from kubetune_worker.data.io.sources import Source
from kubetune_worker.data.io.table import Table

_FRAME_ORIGIN = "the data frame"
# This many column names are enough to find the header row.
_MAX_EXPECTED_NAMES = 100


def read_new_rows(
    source: str | pd.DataFrame,
    schema: Schema,
    keep: Sequence[str] = (),
    read_options: ReadOptions | None = None,
    warn: WarningHandler = ignore_warning,
) -> tuple[Matrix, pd.DataFrame]:
    """Return the features of each row of `source`, and its `keep` columns with their original values.

    Args:
        source: A location as in `data.source`, or a DataFrame.
        read_options: Settings that override those of training.
    """
    overrides = read_options.model_dump(by_alias=False, exclude_none=True) if read_options else {}
    if "decimal" in overrides:
        schema = schema.replace(decimals={})
    read_options = schema.read.model_copy(update=overrides)
    encoder = TableEncoder(schema)
    if isinstance(source, str):
        return _read_location(source, encoder, keep, read_options, warn)
    return _read_frame(source, encoder, keep, read_options, warn)


def _read_location(
    location: str, encoder: TableEncoder, keep: Sequence[str], read_options: ReadOptions, warn: WarningHandler
) -> tuple[Matrix, pd.DataFrame]:
    expected_names = [column.source for column in encoder.schema.columns[:_MAX_EXPECTED_NAMES]]
    batches = Source(location, Path()).iter_batches(read_options, expected_names)
    table = Table(batches, redact_url(location), read_options)
    table_names = {name: table.header.find_column(name) for name in keep}
    features = encoder.transform(table, list(table_names.values()), warn)
    kept_values = {name: table.get_text_column(table_names[name]).to_list() for name in keep}
    return features, pd.DataFrame(kept_values, index=range(table.row_count))


def _read_frame(
    frame: pd.DataFrame,
    encoder: TableEncoder,
    keep: Sequence[str],
    read_options: ReadOptions,
    warn: WarningHandler,
) -> tuple[Matrix, pd.DataFrame]:
    table = Table(iter_frame_batches(frame, _FRAME_ORIGIN), _FRAME_ORIGIN, read_options)
    table_names = list(table.header.names)
    kept_indices = [table_names.index(table.header.find_column(name)) for name in keep]
    kept_frame = frame.iloc[:, kept_indices].set_axis(list(keep), axis=1).reset_index(drop=True)
    return encoder.transform(table, warn=warn), kept_frame
