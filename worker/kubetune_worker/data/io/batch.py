"""The common output of all file readers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from kubetune_worker.data.dataset import Matrix, RowIndices

VALUES_PER_BATCH = 4_000_000


@dataclass(frozen=True)
class Batch:
    """Consecutive rows of a source. Batches keep a large file from being in memory as text all at once."""

    # An Arrow table. A dictionary column is one that the source declares to be categorical.
    table: Any
    # The file or the sheet, for messages.
    origin: str
    # Each row's line number in a text file or a sheet.
    line_numbers: RowIndices | None = None
    # Whether semicolons separate the fields, as is usual where the comma is the decimal mark.
    uses_semicolons: bool = False
    # The features of a sparse source, whose `table` has only the target.
    sparse: Matrix | None = None
    sparse_names: Sequence[str] = ()
    # The target column that the source itself declares.
    default_target: str | None = None
    warnings: Sequence[str] = ()

    @property
    def column_names(self) -> list[str]:
        return [*self.sparse_names, *self.table.column_names]

    @property
    def row_count(self) -> int:
        return int(self.table.num_rows if self.sparse is None else self.sparse.shape[0])
