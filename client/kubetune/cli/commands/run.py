"""`kubetune run`."""

import signal
from pathlib import Path
from typing import Annotated

import typer

from kubetune_core.variables import STORAGE_VARIABLE


def run(
    source: Annotated[str, typer.Argument(metavar="FILE", help="An experiment file (.yaml), or a table.")],
    target: Annotated[str | None, typer.Option(metavar="COLUMN", help="The column to predict.")] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The run directory. Default: runs/NAME.")
    ] = None,
    workers: Annotated[int | None, typer.Option(help="Default: as many as cores and memory allow.")] = None,
    time: Annotated[
        str | None, typer.Option(metavar="DURATION", help="The total search time: 60s, 30m.")
    ] = None,
    trials: Annotated[int | None, typer.Option(help="The total number of configurations.")] = None,
    seed: Annotated[int | None, typer.Option(help="Fixes the splits and the proposals.")] = None,
    algorithm: Annotated[str | None, typer.Option(metavar="NAME", help="The search method.")] = None,
    metric: Annotated[str | None, typer.Option(metavar="NAME", help="What to optimise.")] = None,
    drop: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Not a feature. Repeatable.")
    ] = None,
    keep: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="A feature, however it looks. Repeatable.")
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="PATH=VALUE",
            help="Any field of the spec, such as validation.orderBy=date. Repeatable.",
        ),
    ] = None,
    store: Annotated[
        str | None,
        typer.Option(metavar="URL", envvar=STORAGE_VARIABLE, help="A Redis server, for more hosts to join."),
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Delete the results of an earlier run, and start again.")
    ] = False,
    force_resume: Annotated[
        bool, typer.Option("--force-resume", help="Resume although the code or a library has changed.")
    ] = False,
) -> None:
    """Tune a model on this machine. Running it again on the same directory resumes or extends the search."""
    from kubetune.api.experiments import resolve_experiment
    from kubetune.cli.overrides import parse_overrides
    from kubetune.console.progress import ProgressDisplay
    from kubetune.console.report import print_report
    from kubetune.local.options import RunOptions
    from kubetune.local.runner import raise_if_failed, run_locally

    overrides = {
        "data.target": target,
        "data.drop": drop,
        "data.keep": keep,
        "workers.count": workers,
        "stop.time": time,
        "stop.trials": trials,
        "seed": seed,
        "search.algorithm": algorithm,
        "metric": metric,
    }
    experiment, base_dir = resolve_experiment(source, overrides | parse_overrides(settings))
    run_directory = out or Path("runs", experiment.metadata.name)
    # A batch scheduler sends SIGTERM, which must save the model as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    options = RunOptions(
        server_url=store, overwrite=overwrite, force_resume=force_resume, is_command_line=True
    )
    with ProgressDisplay() as progress:
        summary = run_locally(experiment, base_dir, run_directory, options, progress.update)
    raise_if_failed(summary)
    print_report(summary, run_directory, with_data=False)
    if not progress.was_updated:
        print("This run had already ended. To extend it, raise its limit, as with --time.")
