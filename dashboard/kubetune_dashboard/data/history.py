"""The evaluation log as numeric columns, read incrementally.

`HistoryCache` is thread-safe, and all viewers of an experiment share one. It publishes `EvaluationTable`
snapshots, whose rows never change, so a reader needs no lock.
"""

import threading
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic_core import from_json

from kubetune_core.records import Evaluation
from kubetune_core.spec.base import unwrap_value
from kubetune_core.spec.space import Parameter
from kubetune_core.storage import Storage
from kubetune_core.storage.base import PAGE_SIZE

type FloatArray = NDArray[np.float64]
type IndexArray = NDArray[np.intp]

# The stored JSON keys of `Evaluation` that become columns, each with the default that a record omits.
FIELD_DEFAULTS: dict[str, float | None] = {
    "trial": 0,
    "stage": 0,
    # The key of `Evaluation.fidelity_index`.
    "tier": 0,
    "seconds": 0.0,
    "budget": None,
    "score": None,
    "loss": None,
    "holdout": None,
}
MAX_MESSAGE_COUNT = 1000
MAX_MESSAGE_LENGTH = 1000
OVERFLOW_MESSAGE = f"(messages beyond the first {MAX_MESSAGE_COUNT:,} different ones)"
MAX_MEMOIZED_RESULTS = 16


@dataclass(frozen=True)
class FailureGroup:
    """The failed evaluations that have the same error message."""

    message: str
    count: int
    last_row: int


@dataclass(frozen=True)
class EvaluationTable:
    """A prefix of the log. A choice is encoded as the index of its value, and a missing value as NaN."""

    fields: dict[str, FloatArray]
    params: dict[str, FloatArray]
    # Sorted by descending count.
    failure_groups: list[FailureGroup]
    _memoized_results: dict[Hashable, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.fields["trial"])

    def memoize[T](self, key: Hashable, compute: Callable[[], T]) -> T:
        """Return `compute()`, cached under `key` for all viewers and refreshes that use this table."""
        result: T | None = self._memoized_results.get(key)
        if result is None:
            if len(self._memoized_results) >= MAX_MEMOIZED_RESULTS:
                self._memoized_results.clear()
            result = compute()
            self._memoized_results[key] = result
        return result

    def get_scored_rows(self, stage: int) -> IndexArray:
        """Return the indices of the rows of `stage` that have a loss."""
        return np.flatnonzero((self.fields["stage"] == stage) & ~np.isnan(self.fields["loss"]))

    def downsample_rows(self, rows: IndexArray, limit: int, best_count: int = 0) -> IndexArray:
        """Return at most `limit` of `rows`, worst first: the `best_count` best and a sample of the others.

        The sample is selected by a hash of the row index, so it changes little as the log grows.
        """
        losses = self.fields["loss"]
        if len(rows) > limit:
            scrambled = (rows.astype(np.uint64) + 1) * np.uint64(0x9E3779B97F4A7C15)
            hashes = (scrambled ^ (scrambled >> 32)) * np.uint64(0xD6E8FEB86659FD93)
            hashes[np.argpartition(losses[rows], best_count)[:best_count]] = 0
            rows = np.sort(rows[np.argpartition(hashes, limit)[:limit]])
        return rows[np.argsort(-losses[rows], kind="stable")]

    def sort_trials(self, column: FloatArray | None, *, reverse: bool) -> IndexArray:
        """Return the last row of each trial, sorted by `column`, or best first if it is None.

        Missing values come last in both directions.
        """
        last_rows = np.full(int(self.fields["trial"].max(initial=-1)) + 1, -1)
        np.maximum.at(last_rows, self.fields["trial"].astype(np.intp), np.arange(len(self)))
        rows: IndexArray = np.sort(last_rows[last_rows >= 0])
        sign = -1 if reverse else 1
        if column is not None:
            return rows[np.argsort(sign * column[rows], kind="stable")]
        losses = self.fields["loss"][rows]
        fidelity_indices = self.fields["tier"][rows]
        return rows[np.lexsort((sign * losses, -sign * fidelity_indices, np.isnan(losses)))]


class HistoryCache:
    """The part of an experiment's log that has been read. `table` is its latest snapshot."""

    def __init__(self, space: dict[str, Parameter]) -> None:
        self._lock = threading.Lock()
        # For each parameter, the index of each choice by its repr, which distinguishes 1, 1.0 and True.
        self._choice_indices = {
            name: {repr(unwrap_value(value)): index for index, value in enumerate(parameter.values or [])}
            for name, parameter in space.items()
        }
        self._clear()

    @property
    def has_unread_rows(self) -> bool:
        return self._end_reached_time is None

    @property
    def byte_count(self) -> int:
        return self._row_count * len(self._columns) * self._columns.itemsize

    def update_table(
        self, storage: Storage, *, timeout: float = float("inf"), max_age: float = 0.0
    ) -> EvaluationTable:
        """Read new evaluations and return the latest table.

        Args:
            timeout: The seconds after which to stop reading pages, or waiting for another thread to read them.
            max_age: Nothing is read if the end of the log was reached within this many seconds.
        """
        deadline = time.monotonic() + timeout
        if not self._lock.acquire(timeout=min(timeout, threading.TIMEOUT_MAX)):
            return self.table
        try:
            if self._end_reached_time is None or time.monotonic() - self._end_reached_time >= max_age:
                self._read_pages(storage, deadline)
            return self.table
        finally:
            self._lock.release()

    def _clear(self) -> None:
        self._columns = np.empty((len(FIELD_DEFAULTS) + len(self._choice_indices), 0))
        self._row_count = 0
        self._last_line = b""
        self._failure_counts: dict[str, int] = {}
        self._last_failure_rows: dict[str, int] = {}
        # When the end of the log was last reached. None while unread rows are known to remain.
        self._end_reached_time: float | None = None
        self._publish_table()

    def _read_pages(self, storage: Storage, deadline: float) -> None:
        # If Redis loses its data, the same experiment restarts with an empty log.
        if self._row_count and storage.read_log(self._row_count - 1, 1) != [self._last_line]:
            self._clear()
        while True:
            if page := storage.read_log(self._row_count, PAGE_SIZE):
                self._append_page(page)
                self._publish_table()
            self._end_reached_time = time.monotonic() if len(page) < PAGE_SIZE else None
            if not self.has_unread_rows or time.monotonic() > deadline:
                return

    def _append_page(self, page: list[bytes]) -> None:
        records = from_json(b"[" + b",".join(page) + b"]", cache_strings="keys")
        columns = [
            [record.get(key, default) for record in records] for key, default in FIELD_DEFAULTS.items()
        ]
        all_params = [record["params"] for record in records]
        for name, indices in self._choice_indices.items():
            if indices:
                column = [
                    indices.get(repr(params[name])) if name in params else None for params in all_params
                ]
                columns.append(column)
            else:
                columns.append([params.get(name) for params in all_params])

        start, end = self._row_count, self._row_count + len(page)
        if end > self._columns.shape[1]:
            # Published tables keep a view of the old array.
            resized_columns = np.empty((len(self._columns), end * 3 // 2))
            resized_columns[:, :start] = self._columns[:, :start]
            self._columns = resized_columns
        self._columns[:, start:end] = columns
        for row, record in enumerate(records, start=start):
            if record["state"] == "failed":
                self._count_failure(record.get("error", "no message")[:MAX_MESSAGE_LENGTH], row)
        self._row_count = end
        self._last_line = page[-1]

    def _count_failure(self, message: str, row: int) -> None:
        if message not in self._failure_counts and len(self._failure_counts) >= MAX_MESSAGE_COUNT:
            message = OVERFLOW_MESSAGE
        self._failure_counts[message] = self._failure_counts.get(message, 0) + 1
        self._last_failure_rows[message] = row

    def _publish_table(self) -> None:
        columns = self._columns[:, : self._row_count]
        failure_groups = [
            FailureGroup(message, count, self._last_failure_rows[message])
            for message, count in self._failure_counts.items()
        ]
        self.table = EvaluationTable(
            fields=dict(zip(FIELD_DEFAULTS, columns[: len(FIELD_DEFAULTS)], strict=True)),
            params=dict(zip(self._choice_indices, columns[len(FIELD_DEFAULTS) :], strict=True)),
            failure_groups=sorted(failure_groups, key=lambda group: -group.count),
        )


def read_evaluations(storage: Storage, rows: list[int]) -> list[Evaluation]:
    """Read the full records at the given indices of the log."""
    return [Evaluation.model_validate_json(line) for row in rows for line in storage.read_log(row, 1)]
