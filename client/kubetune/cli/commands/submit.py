"""`kubetune submit`."""

from pathlib import Path
from typing import Annotated

import typer

from kubetune.cli.commands.cluster_options import Context, Kubeconfig, Namespace, OutputDirectory
from kubetune.cli.commands.export import print_run_report
from kubetune_core.errors import InputError


def submit(
    file: Annotated[Path, typer.Argument(help="An experiment file.")],
    wait: Annotated[bool, typer.Option("--wait", help="Follow the search, then fetch its results.")] = False,
    namespace: Namespace = None,
    out: OutputDirectory = None,
    context: Context = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Run an experiment on a cluster, together with the source files named in learner.files."""
    from kubetune import cluster
    from kubetune.cluster.progress import print_progress

    if out and not wait:
        raise InputError("--out needs --wait")
    remote = cluster.submit(file, namespace=namespace, context=context, kubeconfig=kubeconfig)
    selector = f"-n {remote.namespace} {remote.name}"
    instructions = (
        f"Follow it with: kubectl get tune {selector} --watch\nFetch it with:  kubetune export {selector}"
    )
    print(f"Submitted {remote.name} to namespace {remote.namespace}.", flush=True)
    if not wait:
        print(instructions)
        return
    try:
        print_progress(remote.follow())
    except KeyboardInterrupt:
        print(f"\nThe search continues.\n{instructions}")
        raise
    print_run_report(remote.fetch(out))
