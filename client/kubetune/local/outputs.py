"""Refuse an output path that would overwrite an input or a file of a run."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from kubetune.local.run_directory import WORKER_LOG
from kubetune_core.artifacts.model_directory import MANIFEST_FILE, MODEL_DIRECTORY
from kubetune_core.artifacts.run_directory import EVALUATIONS_FILE, RESULT_FILE
from kubetune_core.errors import InputError
from kubetune_core.storage import DATABASE_FILE, open_storage


def require_safe_output(
    option: str,
    output: Path,
    run_directory: Path | None,
    model_directory: Path | None = None,
    inputs: Iterable[str] = (),
) -> None:
    """`inputs` are the command's own tables. Those that the run was trained on are protected too."""
    path = output.resolve()
    if path.is_dir():
        raise InputError(f"{option} {output} is a directory; expected the name of a file")
    if _is_run_file(path) or (model_directory and _is_model_file(path, model_directory)):
        raise InputError(f"{option} {output} would overwrite a file of a run; choose another name")
    for location in [*inputs, *_list_training_inputs(run_directory)]:
        if "://" not in location.removeprefix("file://") and _is_part_of(path, location):
            raise InputError(f"{option} {output} would overwrite the input {location}, or become part of it")


def _is_run_file(path: Path) -> bool:
    """Return whether `path` belongs to any run directory, not only the one that is being read."""
    is_database = path.match(f"{DATABASE_FILE}*") or path.match("run.party-*.db*")
    if is_database or path.name in (RESULT_FILE, EVALUATIONS_FILE, WORKER_LOG, MANIFEST_FILE):
        return (path.parent / DATABASE_FILE).exists()
    return any(
        parent.name == MODEL_DIRECTORY
        and (parent.parent / DATABASE_FILE).exists()
        and _is_model_file(path, parent)
        for parent in path.parents
    )


def _is_model_file(path: Path, model_directory: Path) -> bool:
    # A model is not stored as CSV or HTML, so such a file there is the output of an earlier command.
    is_earlier_output = path.suffix.lower() in (".csv", ".html")
    return path.exists() and path.is_relative_to(model_directory.resolve()) and not is_earlier_output


def _list_training_inputs(run_directory: Path | None) -> list[str]:
    if run_directory is None:
        return []
    # A model's directory may have been copied without its run.
    with suppress(InputError), open_storage(run_directory) as storage:
        if record := storage.find_experiment():
            locations = record.spec.get_locations()
            return [
                str(Path(record.base_dir, Path(location).expanduser()))
                for field, location in locations.items()
                if field != "output" and "://" not in location
            ]
    return []


def _is_part_of(path: Path, location: str) -> bool:
    source = Path(location.removeprefix("file://")).expanduser().resolve()
    if source.is_file():
        return path.exists() and path.samefile(source)
    # Such names are skipped when a directory or a pattern is read.
    if path.name.startswith(("_", ".")):
        return False
    return path.is_relative_to(source) or path.full_match(source)
