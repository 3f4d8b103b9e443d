"""`kubetune report`."""

from pathlib import Path
from typing import Annotated

import typer

from kubetune_core.variables import STORAGE_VARIABLE


def report(
    run: Annotated[
        str,
        typer.Argument(envvar=STORAGE_VARIABLE, help="A run directory, or a Redis URL with --experiment."),
    ],
    as_json: Annotated[bool, typer.Option("--json", help="Print what result.json holds.")] = False,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write the charts as one page.")
    ] = None,
    experiment: Annotated[str | None, typer.Option(metavar="NAME", help="An experiment on Redis.")] = None,
) -> None:
    """Show a run's results, also while it is running."""
    from kubetune.local.reading import read_run_summary
    from kubetune_core.storage import is_server_url, open_storage

    run_directory = None
    if not is_server_url(run):
        run_directory = Path(run) if Path(run).is_dir() else Path(run).parent
    with open_storage(run, experiment) as storage:
        summary = read_run_summary(storage, run_directory)
        if html:
            from kubetune.local.outputs import require_safe_output
            from kubetune_dashboard.report import write_html_report

            require_safe_output("--html", html, run_directory)
            write_html_report(storage, html)
    if as_json:
        print(summary.model_dump_json(indent=2))
        return
    from kubetune.console.report import print_report

    print_report(summary, run_directory)
