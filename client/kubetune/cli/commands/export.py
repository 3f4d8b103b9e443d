"""`kubetune export`."""

from pathlib import Path
from typing import Annotated

import typer

from kubetune.cli.commands.cluster_options import Context, Kubeconfig, Namespace, OutputDirectory


def export(
    name: Annotated[str, typer.Argument(help="A TuningExperiment.")],
    namespace: Namespace = None,
    out: OutputDirectory = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Copy an experiment's run directory, with the model, from a cluster."""
    from kubetune.cluster import attach

    print_run_report(attach(name, namespace=namespace, context=context, kubeconfig=kubeconfig).fetch(out))


def print_run_report(run_directory: Path) -> None:
    from kubetune.console.report import print_report
    from kubetune_core.experiment.summary import read_summary
    from kubetune_core.storage import open_storage

    with open_storage(run_directory) as storage:
        print_report(read_summary(storage), run_directory)
