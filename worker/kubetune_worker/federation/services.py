"""The worker's one dispatch on the kind of experiment.

Importing this module loads no data library, so that the caller can limit their threads first.
"""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from kubetune_core.errors import InputError
from kubetune_core.storage import Storage

if TYPE_CHECKING:
    from kubetune_worker.runtime.service import WorkerService


class WorkerRole(NamedTuple):
    """The role of a process in a federation. The defaults describe a worker of a single search."""

    party: str | None = None
    # With `federation.sendBest`, the directory of the database that holds the party's search.
    private_directory: Path | None = None
    is_aggregator: bool = False
    # The aggregator's own host name, for the tracker of the joint training.
    tracker_host: str | None = None


def create_service(
    storage: Storage,
    name: str,
    role: WorkerRole,
    *,
    thread_count: int | None = None,
    base_dir: Path | None = None,
) -> WorkerService:
    """Create the aggregator, a party's worker or an ordinary worker, according to `role`.

    Raises:
        InputError: The stored experiment is a federation, and `role` names no member of it.
    """
    if role.is_aggregator:
        from kubetune_worker.federation.aggregator import Aggregator

        return Aggregator(storage, name, role.tracker_host)
    if role.party:
        from kubetune_worker.federation.party_worker import PartyWorker

        return PartyWorker(
            storage,
            name,
            role.party,
            thread_count=thread_count,
            base_dir=base_dir,
            private_directory=role.private_directory,
        )
    record = storage.find_experiment()
    if record and record.spec.federation:
        party_names = ", ".join(record.spec.federation.party_names)
        raise InputError(f"this is a federation; name one of {party_names} with --party")

    from kubetune_worker.runtime.worker import Worker

    return Worker(storage, name, thread_count=thread_count, base_dir=base_dir)
