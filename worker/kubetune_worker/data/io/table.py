"""Concatenate batches into columns. Numbers are parsed batch by batch, so a table takes about its float32 size."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kubetune_core.errors import InputError
from kubetune_core.spec.data import ColumnType, ReadOptions
from kubetune_worker.data.dataset import DecimalMark, Matrix, RowIndices, Schema
from kubetune_worker.data.io.arrow_types import (
    convert_to_castable,
    encode_dictionary,
    get_declared_type,
    get_value_type,
    is_string_type,
)
from kubetune_worker.data.io.batch import Batch
from kubetune_worker.data.parsing.exact_integers import MAX_EXACT_INTEGER, Numbers, add_remainders
from kubetune_worker.data.parsing.names import Header, normalize_name
from kubetune_worker.data.parsing.numbers import (
    detect_decimal_mark,
    find_plain_decimal_mark,
    parse_plain_numbers,
)
from kubetune_worker.data.parsing.options import ParseOptions
from kubetune_worker.data.parsing.precision import needs_float64
from kubetune_worker.data.parsing.text_column import TextColumn

# "numbers" are narrowed to float32 where that loses nothing important, and "exact" numbers never are.
# "infer" becomes "numbers" if the column's first batch has only numbers, and otherwise "text".
ReadMode = Literal["numbers", "exact", "text", "infer"]

# The number of rows in which the decimal mark is detected.
_SAMPLE_SIZE = 1000


def format_category_advice(name: str) -> str:
    """Return the end of an error message about an unparsable value in the column `name`."""
    return f". If the column holds categories, set data.types to {{{name!r}: category}}"


class _BatchLocation(NamedTuple):
    # The index of the batch's first row in the table, and in its file.
    table_start: int
    file_start: int
    origin: str
    line_numbers: RowIndices | None


@dataclass
class _ColumnBuffer:
    """The batches of one column that have been read so far."""

    mode: ReadMode
    # Appended to the message about a value that is not a number.
    advice: str
    chunks: list[Any] = field(default_factory=list)
    declared_types: set[ColumnType | None] = field(default_factory=set)


class Table:
    """The columns of a source.

    The constructor reads the first batch, for the header. `read_columns` consumes all batches, and can be called
    only once.
    """

    def __init__(self, batches: Iterable[Batch], origin: str, read_options: ReadOptions) -> None:
        later_batches = iter(batches)
        first_batch = next(later_batches, None)
        if first_batch is None:
            raise InputError(f"{origin} is empty")
        self._batches: Iterator[Batch] = chain([first_batch], later_batches)
        self.origin = origin
        self.header = Header(first_batch.column_names, origin)
        self.default_target = first_batch.default_target
        self.sparse: Matrix | None = first_batch.sparse
        self.sparse_names = first_batch.sparse_names
        self._detected_decimal_mark = detect_decimal_mark(
            array[:_SAMPLE_SIZE] for array in first_batch.table.columns if is_string_type(array.type)
        )
        self.options = ParseOptions(
            read_options,
            self._detected_decimal_mark or read_options.decimal,
            first_batch.uses_semicolons,
            # Only text files and sheets have line numbers, and every other source has nulls.
            has_native_nulls=first_batch.line_numbers is None,
        )
        self._column_options: dict[str, ParseOptions] = {}

        # `read_columns` fills the remaining attributes.
        self.columns: dict[str, Numbers | TextColumn] = {}
        self.row_count = 0
        self.warnings: list[str] = []
        # The decimal mark of each numeric column that has one.
        self.decimal_marks: dict[str, DecimalMark] = {}
        # The currency symbol or percent sign of each numeric column that has one.
        self.symbols: dict[str, str] = {}
        # In a typed source, the type of each column's values, as pandas' `infer_dtype` names it.
        self.value_types: dict[str, str | None] = {}
        self._decimal_mark_origins: dict[str, str] = {}
        self._batch_locations: list[_BatchLocation] = []

    def inherit_decimal_marks(self, schema: Schema) -> None:
        """Parse ambiguous numbers as in training, unless this table shows another convention."""
        fitted_marks = set(schema.decimals.values())
        if not fitted_marks or self._detected_decimal_mark not in (None, *fitted_marks):
            return
        # A change to semicolons suggests a change to decimal commas, so an ambiguous number is an error.
        if fitted_marks == {"point"} and self.options.uses_semicolons and not schema.semicolons:
            return
        marks_by_key = {normalize_name(name): mark for name, mark in schema.decimals.items()}
        default_mark = fitted_marks.pop() if len(fitted_marks) == 1 else self.options.decimal_mark
        for name in self.header.names:
            decimal_mark = marks_by_key.get(normalize_name(name), default_mark)
            self._column_options[name] = replace(self.options, decimal_mark=decimal_mark)

    def read_columns(self, read_modes: Mapping[str, ReadMode]) -> None:
        """Read the columns whose names in `header` are the keys of `read_modes`. The others are not parsed."""
        buffers = {
            name: _ColumnBuffer(mode, format_category_advice(name) if mode == "infer" else "")
            for name, mode in read_modes.items()
        }
        for batch in self._batches:
            if self.sparse is not None and batch.sparse is not self.sparse:
                raise InputError(f"{self.origin} has several LIBSVM files; concatenate them into one")
            self.warnings += batch.warnings
            if not batch.row_count:
                continue
            self._record_location(batch)
            # The parts of a source may order and spell their columns differently.
            batch_header = Header(batch.table.column_names, batch.origin)
            for name in buffers:
                self._append_chunk(name, buffers[name], batch, batch_header.find_column(name))
            self.row_count += batch.row_count
        for name in read_modes:
            # Each column's chunks are freed before the next is concatenated, which limits the peak memory.
            self.columns[name] = self._concatenate_column(name, buffers.pop(name))
            pa.default_memory_pool().release_unused()

    def get_text_column(self, name: str) -> TextColumn:
        """Return a column that was read in the mode "text"."""
        column = self.columns[name]
        assert isinstance(column, TextColumn)
        return column

    def find_symbol(self, name: str) -> str:
        """Return the currency symbol or percent sign of a numeric column, or "" if it has none."""
        column = self.columns[name]
        return column.find_symbol() if isinstance(column, TextColumn) else self.symbols.get(name, "")

    def describe_row(self, row: int) -> str:
        """Format the file, the row number and any line number of the table row with index `row`."""
        batch_index = bisect_right(self._batch_locations, row, key=lambda location: location.table_start) - 1
        location = self._batch_locations[batch_index]
        index_in_batch = row - location.table_start
        description = f"{location.origin}, row {location.file_start + index_in_batch + 1:,}"
        if location.line_numbers is not None:
            description += f" (line {location.line_numbers[index_in_batch]:,})"
        return description

    def _record_location(self, batch: Batch) -> None:
        file_start = 0
        if self._batch_locations and self._batch_locations[-1].origin == batch.origin:
            previous = self._batch_locations[-1]
            file_start = previous.file_start + self.row_count - previous.table_start
        self._batch_locations.append(
            _BatchLocation(self.row_count, file_start, batch.origin, batch.line_numbers)
        )

    def _append_chunk(self, name: str, buffer: _ColumnBuffer, batch: Batch, name_in_batch: str) -> None:
        array = convert_to_castable(batch.table[name_in_batch].combine_chunks(), name, batch.origin)
        if array.null_count < len(array):
            buffer.declared_types.add(get_declared_type(array.type))
            if batch.line_numbers is None:
                self.value_types.setdefault(name, get_value_type(batch.table.field(name_in_batch)))
        numbers = None
        if buffer.mode != "text":
            numbers = self._parse_numbers(name, array, buffer.advice, is_required=buffer.mode != "infer")
        if numbers is None:
            buffer.mode = "text"
            buffer.chunks.append(encode_dictionary(array))
        elif buffer.mode == "exact":
            buffer.chunks.append(numbers)
        else:
            buffer.mode = "numbers"
            buffer.chunks.append(_narrow_numbers(numbers))

    def _concatenate_column(self, name: str, buffer: _ColumnBuffer) -> Numbers | TextColumn:
        if buffer.mode in ("numbers", "exact"):
            return _concatenate_numbers(buffer.chunks)
        array = pa.chunked_array(buffer.chunks, pa.dictionary(pa.int32(), pa.string())).combine_chunks()
        declared_type = buffer.declared_types.pop() if len(buffer.declared_types) == 1 else None
        return self._make_text_column(name, array, 0, declared_type)

    def _parse_numbers(self, name: str, array: Any, advice: str, *, is_required: bool) -> Numbers | None:
        """Parse one batch of a column. Unless `is_required`, return None if the column may have another type."""
        options = self._column_options.get(name, self.options)
        declared_type = get_declared_type(array.type)
        numbers, decimal_mark = None, None
        if declared_type == "number" or (is_required and pa.types.is_boolean(array.type)):
            numbers = array.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        elif is_string_type(array.type):
            texts = pc.if_else(pc.equal(array, ""), None, array)
            numbers = parse_plain_numbers(texts, options.decimal_mark, options.uses_semicolons)
            if numbers is not None and name not in self.decimal_marks:
                decimal_mark = find_plain_decimal_mark(texts)
        if numbers is not None:
            numbers = add_remainders(numbers, array)
            if not is_required and np.iscomplexobj(numbers) and (np.abs(numbers) > MAX_EXACT_INTEGER).any():
                # Such long integers may be codes that only text keeps distinct.
                numbers, declared_type = None, None
        if numbers is None:
            column = self._make_text_column(name, encode_dictionary(array), self.row_count, declared_type)
            if not is_required and not column.is_numeric():
                return None
            numbers, decimal_mark = column.read_exact_numbers(advice), column.get_decimal_mark()
            if symbol := column.find_symbol():
                self.symbols.setdefault(name, symbol)
        if decimal_mark:
            self._record_decimal_mark(name, decimal_mark)
        if options.missing_numbers:
            numbers = np.where(np.isin(numbers, options.missing_numbers), np.nan, numbers)
        if not is_required and np.isnan(numbers).all():
            return None
        return np.asarray(numbers)

    def _record_decimal_mark(self, name: str, decimal_mark: DecimalMark) -> None:
        """Apply `decimal_mark` to the column's later batches. Raise InputError if it changes within one file."""
        origin = self._batch_locations[-1].origin
        if self._decimal_mark_origins.get(name) == origin and self.decimal_marks[name] != decimal_mark:
            raise InputError(
                f"column {name!r} has a decimal {decimal_mark} at or after {self.describe_row(self.row_count)}, but "
                f"earlier rows were read with a decimal {self.decimal_marks[name]}; use one decimal mark, and set "
                "data.read.decimal"
            )
        self.decimal_marks[name] = decimal_mark
        self._decimal_mark_origins[name] = origin
        self._column_options[name] = replace(self.options, decimal_mark=decimal_mark)

    def _make_text_column(
        self, name: str, dictionary_array: Any, start_row: int, declared_type: ColumnType | None
    ) -> TextColumn:
        return TextColumn(
            name=name,
            codes=dictionary_array.indices.to_numpy(),
            texts=dictionary_array.dictionary,
            options=self._column_options.get(name, self.options),
            describe_row=lambda row: self.describe_row(start_row + row),
            declared_type=declared_type,
        )


def _narrow_numbers(numbers: Numbers) -> Any:
    """Convert to float32 if possible, in Arrow's memory pool, which can release the chunks to the system later."""
    if np.iscomplexobj(numbers):
        return numbers
    if needs_float64(numbers):
        return pa.array(numbers)
    return pa.array(numbers).cast(pa.float32(), safe=False)


def _concatenate_numbers(chunks: list[Any]) -> Numbers:
    if any(isinstance(chunk, np.ndarray) for chunk in chunks):
        return np.concatenate([np.asarray(chunk) for chunk in chunks])
    data_type = pa.float64() if any(chunk.type == pa.float64() for chunk in chunks) else pa.float32()
    return np.asarray(pa.chunked_array([chunk.cast(data_type) for chunk in chunks], data_type).to_numpy())
