"""The `kubetune` command."""

import io
import sys
from typing import Annotated

import typer

from kubetune.cli.commands.dashboard import dashboard
from kubetune.cli.commands.export import export
from kubetune.cli.commands.predict import predict
from kubetune.cli.commands.report import report
from kubetune.cli.commands.run import run
from kubetune.cli.commands.submit import submit
from kubetune.cli.commands.validate import validate
from kubetune.cli.commands.worker import worker
from kubetune_core.errors import KubetuneError

app = typer.Typer(
    no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)
for command in (run, validate, report, predict, dashboard, worker, submit, export):
    app.command()(command)


def _show_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(version("kubetune"))
        raise typer.Exit


@app.callback()
def _handle_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Hyperparameter tuning, on a laptop or on Kubernetes."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Notes quote the user's data, which the terminal's encoding may not cover.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="kubetune")
    except KubetuneError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
    except OSError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(1)
