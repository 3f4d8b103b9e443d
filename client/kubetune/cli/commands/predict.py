"""`kubetune predict`."""

from pathlib import Path
from typing import Annotated

import typer

from kubetune_core.errors import InputError, KubetuneError, escape_control_characters


def predict(
    run: Annotated[Path, typer.Argument(help="A run directory, or its model directory.")],
    data: Annotated[str, typer.Argument(help="A table with the columns that the model was trained on.")],
    out: Annotated[Path, typer.Option(metavar="FILE.csv", help="Where to write the predictions.")],
    keep: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Copy a column. Repeatable.")
    ] = None,
    trust: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TYPE", help="A class or function of yours in a scikit-learn model. Repeatable."
        ),
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="PATH=VALUE",
            help="How the file is written, such as data.read.decimal=comma. Repeatable.",
        ),
    ] = None,
) -> None:
    """Predict with a run's model: one row for each input row, in order."""
    from kubetune.cli.overrides import parse_read_options
    from kubetune.local.outputs import require_safe_output
    from kubetune.local.reading import update_model_directory
    from kubetune_core.artifacts.atomic_files import write_atomically
    from kubetune_core.artifacts.model_directory import MODEL_DIRECTORY
    from kubetune_core.artifacts.run_directory import escape_csv_value
    from kubetune_worker.models.saved_model import SavedModel

    if out.suffix.lower() in (".parquet", ".xlsx", ".json"):
        raise InputError(
            f"--out: the predictions are written as CSV, so expected a name such as p.csv, got {out}"
        )
    update_model_directory(run)
    model_directory = run / MODEL_DIRECTORY if (run / MODEL_DIRECTORY).is_dir() else run
    require_safe_output("--out", out, model_directory.absolute().parent, model_directory, [data])
    model = SavedModel(model_directory, trust or [])
    table = model.predict_table(data, keep or [], parse_read_options(settings), _print_note)
    for name in table.select_dtypes(exclude="number"):
        table[name] = table[name].map(
            {value: escape_csv_value(value) for value in table[name].dropna().unique()}
        )
    try:
        with write_atomically(out) as staged_path:
            table.rename(columns=escape_csv_value).to_csv(staged_path, index=False)
    except OSError as error:
        raise KubetuneError(f"cannot write {out}: {error.strerror}") from None
    print(f"Wrote {len(table):,} predictions to {out}")


def _print_note(note: str) -> None:
    print(f"Note     {escape_control_characters(note)}")
