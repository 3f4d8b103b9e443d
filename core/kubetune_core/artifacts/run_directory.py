"""Write the files of a run directory, all of which are derived from its storage."""

import csv
import json
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from kubetune_core.artifacts.atomic_files import write_atomically
from kubetune_core.artifacts.model_directory import create_missing_manifest, write_model
from kubetune_core.experiment.kinds import get_experiment_kind
from kubetune_core.experiment.summary import Summary, read_model_summary
from kubetune_core.records import Evaluation
from kubetune_core.storage import DATABASE_FILE, Storage
from kubetune_core.storage.sqlite import SqliteStorage

RESULT_FILE = "result.json"
EVALUATIONS_FILE = "evaluations.csv"

EVALUATION_COLUMNS = (
    "trial",
    "stage",
    "budget",
    "state",
    "score",
    "holdout",
    "seconds",
    "at",
    "worker",
    "error",
)


def export_run(source: Storage, directory: Path) -> Summary:
    """Write a complete, resumable run directory from a storage that is located elsewhere."""
    directory.mkdir(parents=True, exist_ok=True)
    with SqliteStorage(directory / DATABASE_FILE, create=True) as copy:
        create_missing_manifest(copy, directory)
        copy.copy_from(source)
        for name in source.list_children():
            with source.open_child(name) as child:
                if child.find_experiment():
                    with copy.open_child(name) as child_copy:
                        child_copy.copy_from(child)
        return write_results(copy, directory)


def write_results(storage: Storage, directory: Path) -> Summary:
    """Write the model, the evaluations and the result. Each file is replaced atomically."""
    summary = read_model_summary(storage)
    write_model(storage, directory)
    with (
        write_atomically(directory / EVALUATIONS_FILE) as path,
        path.open("w", newline="", encoding="utf-8") as file,
    ):
        write_evaluations(storage, file)
    with write_atomically(directory / RESULT_FILE) as path:
        path.write_text(summary.model_dump_json(indent=2) + "\n", encoding="utf-8")
    return summary


def write_evaluations(storage: Storage, file: IO[str]) -> None:
    csv.writer(file).writerows(generate_evaluation_rows(storage))


def iterate_all_evaluations(storage: Storage) -> Iterator[Evaluation]:
    """Yield the evaluations to report, including those that child experiments have submitted."""
    return get_experiment_kind(storage.get_experiment().spec).iterate_evaluations(storage)


def generate_evaluation_rows(storage: Storage) -> Iterator[list[object]]:
    """Yield the header and the rows of `evaluations.csv`."""
    plan = storage.get_experiment().plan
    parameter_names = list(plan.spec.space or {}) if plan else []
    parameter_columns = [f"param_{name}" if name in EVALUATION_COLUMNS else name for name in parameter_names]
    yield [*EVALUATION_COLUMNS, *map(escape_csv_value, parameter_columns)]
    for evaluation in iterate_all_evaluations(storage):
        values = [getattr(evaluation, column) for column in EVALUATION_COLUMNS]
        values += [evaluation.params.get(name) for name in parameter_names]
        yield [escape_csv_value(value) for value in values]


def escape_csv_value(value: object) -> object:
    """Convert `value` for a CSV file, so that a spreadsheet does not evaluate it as a formula."""
    if isinstance(value, list | dict):
        return json.dumps(value)
    if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")):
        try:
            float(value)
        except ValueError:
            return "'" + value
    return value
