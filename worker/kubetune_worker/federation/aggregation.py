"""Combine the parties' plans and results. These functions do not access the storage."""

from collections import Counter
from collections.abc import Mapping
from statistics import fmean

from kubetune_core.spec import Spec
from kubetune_core.spec.space import Parameter
from kubetune_core.state.experiment import DataProfile, ExperimentRecord, FinalResult, Plan
from kubetune_core.state.federation import TrainingAttempt
from kubetune_core.state.states import StopReason
from kubetune_worker.federation.compatibility import PartyMetadata, validate_compatibility
from kubetune_worker.federation.state import get_federation
from kubetune_worker.learners.registry import get_plugin

_NO_MODEL_WARNING = (
    "Only XGBoost is trained jointly. The result is the configuration, for a federated training of your own."
)


def build_federation_plan(spec: Spec, metadata_by_party: Mapping[str, PartyMetadata]) -> Plan:
    """Return the plan of the parent experiment: the parties' common settings and the totals of their tables.

    Raises:
        InputError: The parties differ in task, metric, space or columns.
    """
    if get_plugin(spec).is_boosting and not spec.space:
        metadata_by_party = _merge_default_spaces(metadata_by_party)
    validate_compatibility(metadata_by_party)
    plans = [metadata.plan for metadata in metadata_by_party.values()]
    parent_fields = {"data": spec.data, "federation": spec.federation, "seed": spec.seed}
    return Plan(
        spec=plans[0].spec.model_copy(update=parent_fields),
        data=_merge_profiles([plan.data for plan in plans if plan.data]),
    )


def _merge_default_spaces(metadata_by_party: Mapping[str, PartyMetadata]) -> dict[str, PartyMetadata]:
    """Give every party the union of the ranges, since each adapts the default space to its own table."""
    space: dict[str, Parameter] = {}
    for metadata in metadata_by_party.values():
        for name, parameter in (metadata.plan.spec.space or {}).items():
            merged = space.get(name, parameter)
            bounds = [bound or 0 for bound in (merged.low, merged.high, parameter.low, parameter.high)]
            space[name] = merged.model_copy(update={"low": min(bounds), "high": max(bounds)})

    def replace_space(metadata: PartyMetadata) -> PartyMetadata:
        spec = metadata.plan.spec.model_copy(update={"space": dict(sorted(space.items()))})
        return metadata.replace(plan=metadata.plan.replace(spec=spec))

    return {party: replace_space(metadata) for party, metadata in metadata_by_party.items()}


def _merge_profiles(profiles: list[DataProfile]) -> DataProfile | None:
    if not profiles:
        return None
    return max(profiles, key=lambda profile: profile.classes or 0).replace(
        rows=sum(profile.rows for profile in profiles),
        rows_without_target=sum(profile.rows_without_target for profile in profiles),
        holdout_rows=sum(profile.holdout_rows for profile in profiles),
        parts=[],
    )


def find_stop_reason(record: ExperimentRecord, running_seconds: float) -> StopReason | None:
    """Return the reason to stop the parties' searches, or None if they continue."""
    state, federation = record.federation_state, get_federation(record)
    if len(state.finished_parties) == len(federation.parties):
        reason_counts = Counter(submission.stop_reason for submission in state.submissions.values())
        return StopReason(reason_counts.most_common(1)[0][0])
    if federation.deadline:
        return StopReason.DEADLINE if running_seconds - state.start_seconds >= federation.deadline else None
    return StopReason.QUORUM if len(state.submissions) >= federation.required_party_count else None


def build_final_result(record: ExperimentRecord, attempt: TrainingAttempt | None) -> FinalResult:
    """Build the result from the successful `attempt`, which is None if the learner is not trained jointly."""
    state, federation = record.federation_state, get_federation(record)
    surface_minimum = state.get_surface_minimum(federation.surface)
    present_parties = attempt.members if attempt else state.submissions
    warnings = []
    if absent_parties := [party for party in federation.party_names if party not in present_parties]:
        warnings.append(f"These parties are absent from the result: {', '.join(absent_parties)}.")
    if attempt is None:
        return FinalResult(surface_minimum=surface_minimum, warnings=[_NO_MODEL_WARNING, *warnings])
    return FinalResult(
        surface_minimum=surface_minimum,
        holdout=_compute_mean_holdout(attempt),
        model_artifact=attempt.model_blob_name,
        warnings=warnings,
    )


def _compute_mean_holdout(attempt: TrainingAttempt) -> float | None:
    """Return the mean of the parties' holdout scores, weighted by their numbers of holdout rows."""
    scores, row_counts = [], []
    for report in attempt.reports.values():
        if report.holdout is not None:
            scores.append(report.holdout)
            row_counts.append(report.holdout_row_count)
    return fmean(scores, row_counts) if scores else None
