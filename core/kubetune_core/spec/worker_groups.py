"""The groups of identical workers that an experiment needs: one Deployment or one set of local processes each."""

from dataclasses import dataclass
from enum import StrEnum

from kubetune_core.spec.experiment import Spec


class GroupRole(StrEnum):
    # Runs the trials of an experiment that is not a federation.
    SEARCH = "search"
    # Coordinates a federation, and reads no data.
    AGGREGATOR = "aggregator"
    # Runs one party's child experiment, and its part of the joint training.
    PARTY = "party"


@dataclass(frozen=True)
class WorkerGroup:
    role: GroupRole
    # The name of the party and of its child experiment. None unless `role` is PARTY.
    party: str | None
    # The spec that the group runs. For a party, that is the spec of its child experiment.
    spec: Spec
    # None if the spec leaves the count to the platform. 0 if the workers are started elsewhere.
    count: int | None

    @property
    def reads_data(self) -> bool:
        """Whether the group loads a learner and runs trials."""
        return self.role != GroupRole.AGGREGATOR


def list_worker_groups(spec: Spec) -> list[WorkerGroup]:
    """Return one search group or, for a federation, the aggregator followed by the parties in spec order."""
    if spec.federation is None:
        return [WorkerGroup(GroupRole.SEARCH, None, spec, spec.workers.count)]
    groups = [WorkerGroup(GroupRole.AGGREGATOR, None, spec, 1)]
    for party in spec.federation.party_names:
        party_spec = spec.build_party_spec(party)
        groups.append(WorkerGroup(GroupRole.PARTY, party, party_spec, party_spec.workers.count))
    return groups
