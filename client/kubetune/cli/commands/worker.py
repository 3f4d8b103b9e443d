"""`kubetune worker`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from kubetune_core.variables import STORAGE_VARIABLE


def worker(
    store: Annotated[
        str, typer.Option(metavar="URL", envvar=STORAGE_VARIABLE, help="A Redis URL or a run directory.")
    ],
    experiment: Annotated[str | None, typer.Option(metavar="NAME", help="The experiment on Redis.")] = None,
    base_dir: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where the spec's relative paths start on this host.")
    ] = None,
    wait: Annotated[
        bool, typer.Option("--wait", help="Keep running after the experiment ends, in case it is extended.")
    ] = False,
    party: Annotated[
        str | None, typer.Option(metavar="NAME", help="In a federation: the party whose data this host has.")
    ] = None,
) -> None:
    """Add one worker to a running experiment, from any host that has its data."""
    from kubetune_worker.federation.services import WorkerRole, create_service
    from kubetune_worker.runtime.process import run_worker

    run_worker(
        store, experiment, partial(create_service, role=WorkerRole(party)), base_dir=base_dir, wait=wait
    )
