"""The options that choose a cluster, named as kubectl names them."""

from pathlib import Path
from typing import Annotated

import typer

Namespace = Annotated[
    str | None, typer.Option("--namespace", "-n", metavar="NAME", help="Default: the context's.")
]
Context = Annotated[str | None, typer.Option(metavar="NAME", help="Default: the kubeconfig's current one.")]
Kubeconfig = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Default: $KUBECONFIG or ~/.kube/config.")
]
OutputDirectory = Annotated[
    Path | None, typer.Option(metavar="DIR", help="The run directory to write. Default: runs/NAME.")
]
