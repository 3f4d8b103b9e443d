"""Validate a spec against its data and its learner, as far as this machine has them."""

import time
from contextlib import closing
from pathlib import Path

from kubetune.cli.level_costs import estimate_full_evaluation_seconds, format_level_costs
from kubetune.console.report import print_plan
from kubetune.local.kinds import list_search_groups
from kubetune_core.errors import InputError
from kubetune_core.experiment.lifecycle import apply_spec
from kubetune_core.spec import Spec
from kubetune_core.state.experiment import ExperimentRecord, Plan
from kubetune_core.storage.sqlite import SqliteStorage
from kubetune_worker.history.activity_timer import ActivityTimer
from kubetune_worker.learners.base import Learner, LearnerConfig
from kubetune_worker.learners.registry import make_learner
from kubetune_worker.study.planning import create_plan, describe_learner
from kubetune_worker.study.session import WorkerSession
from kubetune_worker.study.study import Study


def validate_spec(spec: Spec, base_dir: Path) -> bool:
    """Print what would be searched, and return whether all the data could be checked."""
    if spec.federation:
        return _validate_federation(spec, base_dir)
    if location := _find_remote_location(spec, base_dir, is_party=False):
        _print_unchecked(spec, location)
        return False
    with closing(_load_learner(spec, base_dir)) as learner:
        _check_plan(create_plan(spec, learner), learner, base_dir)
    return True


def _validate_federation(spec: Spec, base_dir: Path) -> bool:
    from kubetune_worker.federation.compatibility import build_party_metadata, validate_compatibility

    groups = list_search_groups(spec)
    metadata_by_party = {}
    for group in groups:
        assert group.party
        print(f"Party    {group.party}")
        if location := _find_remote_location(group.spec, base_dir, is_party=True):
            _print_unchecked(group.spec, location)
            continue
        try:
            with closing(_load_learner(group.spec, base_dir)) as learner:
                metadata = build_party_metadata(group.spec, learner, learner.dataset)
                _check_plan(metadata.plan, learner, base_dir)
        except InputError as error:
            raise InputError(f"party {group.party!r}: {error}") from None
        metadata_by_party[group.party] = metadata
    if metadata_by_party:
        validate_compatibility(metadata_by_party)
    return len(metadata_by_party) == len(groups)


def _find_remote_location(spec: Spec, base_dir: Path, *, is_party: bool) -> str | None:
    """Describe where the data is, if this machine is not expected to have it."""
    data = spec.data
    if not (data and data.source) or "://" in data.source or (base_dir / data.source).exists():
        return None
    if data.volume:
        return f"on the volume {data.volume}"
    return "on another machine" if is_party and spec.workers.count == 0 else None


def _load_learner(spec: Spec, base_dir: Path) -> Learner:
    return make_learner(LearnerConfig(spec, base_dir, spec.workers.resources.thread_count))


def _check_plan(plan: Plan, learner: Learner, base_dir: Path) -> None:
    spec = plan.spec
    with SqliteStorage.create_in_memory() as storage:
        record = ExperimentRecord(
            name="validate", uid="validate", spec=spec, base_dir=str(base_dir), plan=plan
        )
        apply_spec(storage, record)
        session = WorkerSession(storage, "validate", ActivityTimer(time.monotonic))
        # The sampler and the scheduler validate their settings when a study creates them.
        study = Study(session, plan, describe_learner(learner), base_dir=base_dir)
    print_plan(plan)
    full_evaluation_seconds = None
    # A function or a command may have side effects, so it is not timed.
    if spec.search.resolved_levels and spec.learner.needs_data:
        full_evaluation_seconds = estimate_full_evaluation_seconds(study.context, learner)
    _print_level_costs(spec, full_evaluation_seconds)


def _print_unchecked(spec: Spec, location: str) -> None:
    _print_level_costs(spec, None)
    print(f"The data is {location}, so it and the learner were not checked.")


def _print_level_costs(spec: Spec, full_evaluation_seconds: float | None) -> None:
    if spec.search.resolved_levels:
        print("\n".join(format_level_costs(spec.search, spec.workers.count or 1, full_evaluation_seconds)))
