"""Read, split, encode and check the table that a spec names."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from kubetune_core.errors import InputError
from kubetune_core.spec import Spec
from kubetune_core.spec.data import GROUP_BY_DUPLICATE_ROWS, Validation
from kubetune_core.state.experiment import DataProfile
from kubetune_worker.data.dataset import Dataset, RowIndices, Schema, ignore_warning
from kubetune_worker.data.encoding.encoder import TableEncoder
from kubetune_worker.data.encoding.roles import ColumnRoles, find_roles, read_groups, read_times, read_weights
from kubetune_worker.data.encoding.selection import select_features
from kubetune_worker.data.encoding.target import fit_target, infer_task, read_raw_target
from kubetune_worker.data.fingerprint import compute_fingerprint
from kubetune_worker.data.io.locations import redact_url
from kubetune_worker.data.io.sources import Source
from kubetune_worker.data.io.table import Table
from kubetune_worker.data.memory import release_memory
from kubetune_worker.data.validation.checks import check_splits, collect_warnings
from kubetune_worker.data.validation.holdout_source import append_holdout
from kubetune_worker.data.validation.leakage import check_target_leakage
from kubetune_worker.data.validation.row_hashing import hash_rows
from kubetune_worker.data.validation.splits import Splitter

# Marks the parts of `validation.holdoutSource` in `DataProfile.parts`. No part name begins with a slash.
_HOLDOUT_PART_PREFIX = "/holdout/"
# Warnings are copied into the experiment's status, which must stay small.
_MAX_WARNINGS = 20


def load_dataset(spec: Spec, base_dir: Path, parts: Sequence[str] = ()) -> Dataset:
    """Load `spec.data`. `parts` are the files of a directory source, as the first worker listed them."""
    table, listed_parts = open_table(spec, base_dir, parts)
    return build_dataset(table, spec, base_dir, parts or listed_parts)


def open_table(spec: Spec, base_dir: Path, parts: Sequence[str]) -> tuple[Table, Sequence[str]]:
    """Return the table of `spec.data` with only its header read, and the parts of its source."""
    data = spec.data
    assert data and data.source
    source_parts = [part for part in parts if not part.startswith(_HOLDOUT_PART_PREFIX)]
    source = Source(data.source, base_dir, source_parts)
    table = Table(source.iter_batches(data.read, [data.target or ""]), redact_url(data.source), data.read)
    return table, source.parts


def build_dataset(
    table: Table, spec: Spec, base_dir: Path, parts: Sequence[str], holdout: RowIndices | None = None
) -> Dataset:
    """Build the dataset of an unread table.

    Args:
        holdout: The zero-based indices of the table rows to hold out. By default `spec.validation` selects them.
    """
    assert spec.data
    validation = spec.validation
    roles = find_roles(table, spec.data, validation)
    table.read_columns(roles.choose_read_modes(table))
    if validation.holdout_source:
        holdout = np.arange(0)
    dataset = _split_and_encode(table, roles, spec, holdout)
    warnings = table.warnings
    if validation.holdout_source:
        holdout_table, parts = _open_holdout_table(validation.holdout_source, base_dir, parts, dataset.schema)
        dataset = append_holdout(dataset, holdout_table, roles, spec.data, warnings.append)
    check_splits(dataset, validation)
    check_target_leakage(dataset, roles)
    profile = dataset.profile.replace(
        rows=len(dataset.target),
        holdout_rows=len(dataset.holdout),
        parts=list(parts),
        warnings=[*_truncate_warnings(warnings), *collect_warnings(dataset, validation, spec.metric)],
    )
    dataset = replace(dataset, profile=profile, fingerprint=compute_fingerprint(dataset))
    dataset.release_pages()
    release_memory()
    return dataset


def _open_holdout_table(
    location: str, base_dir: Path, parts: Sequence[str], schema: Schema
) -> tuple[Table, Sequence[str]]:
    """Return the table of `validation.holdoutSource`, and `parts` with that table's parts included."""
    recorded_parts = [
        part.removeprefix(_HOLDOUT_PART_PREFIX) for part in parts if part.startswith(_HOLDOUT_PART_PREFIX)
    ]
    source = Source(location, base_dir, recorded_parts)
    table = Table(source.iter_batches(schema.read, [schema.target]), redact_url(location), schema.read)
    if not recorded_parts:
        parts = [*parts, *(_HOLDOUT_PART_PREFIX + part for part in source.parts)]
    return table, parts


def _truncate_warnings(warnings: list[str]) -> list[str]:
    omitted_count = len(warnings) - _MAX_WARNINGS
    if omitted_count <= 0:
        return warnings
    return [*warnings[:_MAX_WARNINGS], f"{omitted_count:,} more warnings about the data are not shown."]


def _split_and_encode(
    table: Table, roles: ColumnRoles, spec: Spec, holdout_table_rows: RowIndices | None
) -> Dataset:
    """Return a dataset without its fingerprint and warnings, and free the table's columns.

    The dataset has only the rows with a target. `source_rows` maps its row indices to those of the table.
    """
    assert spec.data
    data, validation = spec.data, spec.validation
    warn = table.warnings.append
    if not table.row_count:
        raise InputError(f"{table.origin} has a header but no rows")
    target_column = table.get_text_column(roles.target)
    raw_target, is_numeric = read_raw_target(target_column, data, warn, table.value_types.get(roles.target))
    source_rows = np.flatnonzero(~np.isnan(raw_target))
    all_rows = np.arange(len(source_rows))
    if len(source_rows) < 2 * validation.folds:
        raise InputError(
            f"{table.origin} has {len(source_rows)} rows with a value of {roles.target!r}, "
            f"too few for {validation.folds} folds"
        )

    groups = _find_groups(table, roles, validation, source_rows)
    times = None
    if roles.order:
        order_column = table.get_text_column(roles.order)
        times = read_times(order_column, source_rows, roles.types.get(roles.order), validation)
    splitter = Splitter(validation, spec.seed, groups, times)

    if holdout_table_rows is None:
        # A random holdout is stratified, which requires the task. Nothing else reads the holdout's labels.
        task = infer_task(roles.target, raw_target[source_rows], is_numeric, data, warn)
        strata = np.zeros_like(all_rows)
        if task != "regression":
            strata = target_column.read_labels().codes[source_rows]
        holdout = splitter.split_holdout(all_rows, strata)
    else:
        holdout = np.flatnonzero(np.isin(source_rows, holdout_table_rows))
        task = infer_task(roles.target, raw_target[np.delete(source_rows, holdout)], is_numeric, data, warn)
    train = np.sort(splitter.select_training_rows(all_rows, holdout))

    target = fit_target(target_column, raw_target, is_numeric, task, source_rows[train], data)
    target_values = target.values[source_rows]
    strata = target_values.astype(np.intp) if target.classes else np.zeros_like(all_rows)
    weights = read_weights(table.get_text_column(roles.weight), source_rows) if roles.weight else None
    release_memory()
    encoder, features = TableEncoder.fit(table, roles, target, source_rows, source_rows[train], warn)
    table.columns.clear()
    release_memory()
    return Dataset(
        schema=encoder.schema,
        profile=_build_profile(encoder.schema, len(source_rows), table.row_count),
        fingerprint="",
        features=features,
        target=target_values,
        weights=weights,
        train=train,
        holdout=holdout,
        folds=splitter.split_folds(train, strata),
        source_rows=source_rows,
        groups=groups,
        times=times,
        candidate_columns=roles.features,
    )


def _find_groups(
    table: Table, roles: ColumnRoles, validation: Validation, rows: RowIndices
) -> NDArray[np.intp] | None:
    if validation.group_by == GROUP_BY_DUPLICATE_ROWS:
        features = select_features(table, roles, rows, rows, ignore_warning).matrix
        return pd.factorize(hash_rows(features))[0]
    if roles.group:
        return read_groups(table.get_text_column(roles.group), rows)
    return None


def _build_profile(schema: Schema, labeled_row_count: int, table_row_count: int) -> DataProfile:
    column_counts: Counter[str] = Counter()
    for column in schema.columns:
        if column.part is None:
            column_counts[column.kind] += 1
        elif column.part == "time":
            # A date column has several features, of which exactly one has this part.
            column_counts["date"] += 1
    return DataProfile(
        rows=labeled_row_count,
        rows_without_target=table_row_count - labeled_row_count,
        columns=dict(column_counts),
        task=schema.task,
        target=schema.target,
        classes=len(schema.classes) or None,
        positive=schema.classes[1] if schema.task == "binary" else None,
    )
