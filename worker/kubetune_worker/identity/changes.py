"""Describe how a learner's data, code and libraries differ from those that a run began with."""

from typing import NamedTuple

from kubetune_core.spec import Spec
from kubetune_core.state.experiment import DataProfile, Plan
from kubetune_core.state.identity import DATA_SOURCE, Identity, compare_identities
from kubetune_core.storage.urls import redact_url


class Change(NamedTuple):
    description: str
    # Scores on different data are never comparable. Those of different code or libraries may be.
    is_data: bool = False


def find_changes(
    plan: Plan, spec: Spec, identity: Identity, fingerprint: str, profile: DataProfile | None
) -> list[Change]:
    """Compare `plan` with the `identity`, `fingerprint` and `profile` of a learner that was made for `spec`."""
    if plan.identity is None:
        if plan.fingerprint == fingerprint:
            return []
        if profile is None:
            return [Change("the learner's code has changed")]
        description = f"{_describe_data_change(plan, spec, profile)}, or kubetune 0.1.0 read it differently"
        return [Change(description, is_data=True)]
    differences = compare_identities(plan.identity, identity)
    changes = []
    if differences.data:
        changes.append(Change(_describe_data_change(plan, spec, profile), is_data=True))
    if DATA_SOURCE in differences.code:
        changes.append(Change(_describe_data_change(plan, spec, profile)))
    if names := [name for name in differences.code if name != DATA_SOURCE]:
        changes.append(Change(f"the learner's code has changed, in {', '.join(names[:5])}"))
    for name, stored_version, current_version in differences.libraries:
        changes.append(Change(f"{name} has changed from version {stored_version} to {current_version}"))
    return changes


def describe_changes(changes: list[Change]) -> str:
    descriptions = "; ".join(change.description for change in changes)
    return f"since this run started, {descriptions}. New scores would not be comparable with its stored ones"


def _describe_data_change(plan: Plan, spec: Spec, profile: DataProfile | None) -> str:
    source = redact_url(spec.data.source) if spec.data and spec.data.source else ""
    subject = f"data.source {source!r}"
    if spec.validation.holdout_source:
        subject += " or validation.holdoutSource"
    if not plan.data or not profile:
        return f"{subject} has changed"
    if profile.rows != plan.data.rows:
        return f"{subject} has changed ({profile.rows:,} rows, was {plan.data.rows:,})"
    if profile.columns != plan.data.columns:
        return f"{subject} has changed (features {profile.columns}, was {plan.data.columns})"
    return f"{subject} has changed (still {profile.rows:,} rows, with other values or in another order)"
