"""`kubetune validate`."""

from typing import Annotated

import typer


def validate(
    source: Annotated[str, typer.Argument(metavar="FILE", help="An experiment file (.yaml), or a table.")],
    target: Annotated[str | None, typer.Option(metavar="COLUMN", help="The column to predict.")] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="PATH=VALUE", help="Any field of the spec. Repeatable."),
    ] = None,
) -> None:
    """Check an experiment and its data, and show what would be searched and what its levels would cost."""
    from kubetune.api.experiments import resolve_experiment
    from kubetune.cli.overrides import parse_overrides
    from kubetune.cli.validation import validate_spec

    experiment, base_dir = resolve_experiment(source, {"data.target": target} | parse_overrides(settings))
    print(f"{source} is valid." if validate_spec(experiment.spec, base_dir) else "The spec is valid.")
