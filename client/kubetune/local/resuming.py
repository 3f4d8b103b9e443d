"""Check that a stored run has the same spec, data, code and libraries before it is resumed or reported."""

from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from kubetune.local.kinds import get_run_kind, list_search_groups
from kubetune.local.options import RunOptions
from kubetune_core.errors import InputError
from kubetune_core.experiment.lifecycle import describe_spec_conflict
from kubetune_core.state.experiment import ExperimentRecord
from kubetune_core.state.identity import Identity
from kubetune_core.storage import Storage
from kubetune_core.storage.sqlite import SqliteStorage
from kubetune_worker.identity.changes import Change, describe_changes, find_changes
from kubetune_worker.learners.base import LearnerConfig
from kubetune_worker.learners.registry import make_learner
from kubetune_worker.runtime.worker import build_learner_config

_MAX_WARNING_COUNT = 10


class _Comparison(NamedTuple):
    identity: Identity
    changes: list[Change]
    # The files that the data was read from, if it is a directory or a pattern.
    data_parts: list[str]


def require_loadable_inputs(desired: ExperimentRecord) -> None:
    """Load the data and the learner of each search on this machine, which raises InputError for bad input."""
    for group in list_search_groups(desired.spec):
        if _is_data_local(desired.replace(spec=group.spec)):
            make_learner(LearnerConfig(group.spec, Path(desired.base_dir))).close()


def check_identity(
    storage: Storage, desired: ExperimentRecord, run_directory: Path, options: RunOptions
) -> None:
    """Raise InputError if the run in `storage` is not `desired`. With `force_resume`, accept new code."""
    if conflict := describe_spec_conflict(storage.get_experiment().spec, desired.spec):
        raise InputError(f"{storage} {conflict}. {_format_advice(storage, options, can_force=False)}")
    kind = get_run_kind(desired.spec)
    with ExitStack() as stack:
        accepted: list[tuple[Storage, _Comparison]] = []
        for group in list_search_groups(desired.spec):
            search_storage = stack.enter_context(kind.open_search(storage, group, run_directory))
            if search_storage is None or (stored := search_storage.find_experiment()) is None:
                continue
            search = desired.replace(spec=group.spec, plan=stored.plan)
            if search.plan is None or not _is_data_local(search):
                continue
            comparison = _compare_identity(search, keep_parts=options.force_resume)
            can_force = not any(change.is_data for change in comparison.changes)
            if comparison.changes and not (can_force and options.force_resume):
                advice = _format_advice(storage, options, can_force=can_force)
                raise InputError(f"{storage}: {describe_changes(comparison.changes)}. {advice}")
            accepted.append((search_storage, comparison))
        for search_storage, comparison in accepted:
            search_storage.update_experiment(partial(_replace_data_parts, comparison.data_parts))
            if comparison.changes:
                _accept_changes(search_storage, comparison, is_private=kind.is_private)


def _is_data_local(search: ExperimentRecord) -> bool:
    """Return False if this host starts no worker and lacks the data. The workers that join then check it."""
    if search.spec.workers.count != 0:
        return True
    source = search.spec.data.source if search.spec.data else None
    return source is not None and Path(search.base_dir, source).exists()


def _compare_identity(search: ExperimentRecord, *, keep_parts: bool) -> _Comparison:
    """With `keep_parts`, files that were added to a directory of parts are ignored, as they are in mid-run."""
    assert search.plan
    config = build_learner_config(search, Path(search.base_dir), None)
    if not keep_parts:
        config = replace(config, data_parts=())
    with closing(make_learner(config)) as learner:
        identity = learner.identity
    data_parts = learner.profile.parts if learner.profile else []
    changes = find_changes(search.plan, search.spec, identity, learner.fingerprint, learner.profile)
    if not changes or not identity.values:
        return _Comparison(identity, changes, data_parts)
    # A value that differs between two loads, such as a start time, says nothing about the code.
    with closing(make_learner(config)) as second_learner:
        stable_values = dict(identity.values.items() & second_learner.identity.values.items())
    stable_identity = identity.replace(values=stable_values)
    changes = find_changes(search.plan, search.spec, stable_identity, learner.fingerprint, learner.profile)
    return _Comparison(identity, changes, data_parts)


def _replace_data_parts(data_parts: list[str], record: ExperimentRecord) -> ExperimentRecord:
    """The same rows may now be in files of other names, and the workers read those that the plan lists."""
    if record.plan is None or record.plan.data is None:
        return record
    return record.replace(plan=record.plan.replace(data=record.plan.data.replace(parts=data_parts)))


def _accept_changes(storage: Storage, comparison: _Comparison, *, is_private: bool) -> None:
    identity = comparison.identity.without_values() if is_private else comparison.identity
    descriptions = "; ".join(change.description for change in comparison.changes)
    warning = (
        f"The run was resumed after {storage.get_statistics().trial_count:,} trials although {descriptions}."
    )

    def update_plan(record: ExperimentRecord) -> ExperimentRecord:
        if record.plan is None or record.plan.identity == identity:
            return record
        warnings = [*record.plan.warnings, warning][-_MAX_WARNING_COUNT:]
        return record.replace(plan=record.plan.replace(identity=identity, warnings=warnings))

    storage.update_experiment(update_plan)


def _format_advice(storage: Storage, options: RunOptions, *, can_force: bool) -> str:
    if options.is_command_line:
        overwrite, force_resume, output = "--overwrite", "--force-resume", "--out"
    else:
        overwrite, force_resume, output = "overwrite=True", "force_resume=True", "out"
    alternative = f"another {output}" if isinstance(storage, SqliteStorage) else "another experiment name"
    advice = f"Pass {overwrite} to delete its results and start again, or use {alternative}"
    if can_force:
        advice += f". If the change does not affect the scores, pass {force_resume}"
    return advice
