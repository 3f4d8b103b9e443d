"""Lock and clear a run directory, without overwriting any file that does not belong to the run."""

import fcntl
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from kubetune.local.kinds import get_run_kind
from kubetune_core.artifacts.model_directory import MODEL_DIRECTORY, create_missing_manifest, delete_model
from kubetune_core.artifacts.run_directory import EVALUATIONS_FILE, RESULT_FILE
from kubetune_core.errors import InputError
from kubetune_core.experiment.lifecycle import has_result
from kubetune_core.storage import DATABASE_FILE, Storage
from kubetune_core.storage.sqlite import SqliteStorage, list_child_databases

WORKER_LOG = "workers.log"

# A line that a worker logs: the time, and the name from `generate_worker_name`.
_WORKER_LOG_LINE = re.compile(rb"^[-\d]{10} [\d:,]{12} \S+-[0-9a-f]{10} ", re.MULTILINE)
# `is_locked` holds the lock for an instant.
_LOCK_ATTEMPTS, _LOCK_RETRY_SECONDS = 10, 0.02


@contextmanager
def lock_run_directory(directory: Path) -> Iterator[None]:
    is_new = not directory.exists()
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot create the run directory {directory}: {error.strerror}") from None
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        _acquire_lock(descriptor, directory)
        _require_no_foreign_files(directory)
        yield
    finally:
        os.close(descriptor)
        if is_new:
            with suppress(OSError):
                # Succeeds only if the directory is empty.
                directory.rmdir()


def is_locked(directory: Path) -> bool:
    """Return whether a process holds the lock of `lock_run_directory`."""
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        return not _try_lock(descriptor, fcntl.LOCK_SH)
    finally:
        os.close(descriptor)


def _try_lock(descriptor: int, operation: int) -> bool:
    try:
        fcntl.flock(descriptor, operation | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _acquire_lock(descriptor: int, directory: Path) -> None:
    for _ in range(_LOCK_ATTEMPTS):
        if _try_lock(descriptor, fcntl.LOCK_EX):
            return
        time.sleep(_LOCK_RETRY_SECONDS)
    raise InputError(f"another kubetune run is using {directory}")


def _require_no_foreign_files(directory: Path) -> None:
    """Refuse a directory in which a file that a run writes or deletes belongs to another program."""
    has_experiment = False
    for database in [directory / DATABASE_FILE, *list_child_databases(directory).values()]:
        if database.exists() and database.stat().st_size:
            # Opening another program's database raises, and changes nothing.
            with SqliteStorage(database) as storage:
                has_experiment = has_experiment or storage.find_experiment() is not None
    if has_experiment:
        return
    foreign_names = [
        name for name in (RESULT_FILE, EVALUATIONS_FILE, MODEL_DIRECTORY) if (directory / name).exists()
    ]
    if (directory / DATABASE_FILE).exists() and MODEL_DIRECTORY in foreign_names:
        # The user's files in the model directory of a run that was overwritten.
        foreign_names.remove(MODEL_DIRECTORY)
    if (directory / WORKER_LOG).exists() and not _is_worker_log(directory / WORKER_LOG):
        foreign_names.append(WORKER_LOG)
    if foreign_names:
        raise InputError(
            f"{directory} is not a run directory, and its {foreign_names[0]} would be overwritten; "
            "choose another output directory"
        )


def _is_worker_log(path: Path) -> bool:
    """Recognize the log of a killed run on Redis, which leaves no other file."""
    with path.open("rb") as file:
        head = file.read(1 << 16)
    return not head or bool(_WORKER_LOG_LINE.search(head))


def clear_results(directory: Path) -> None:
    """Delete all that a run has written to a locked directory, except the database and the user's files."""
    if (directory / DATABASE_FILE).exists():
        with SqliteStorage(directory / DATABASE_FILE, create=True) as storage:
            create_missing_manifest(storage, directory)
            delete_model(directory)
            for name in (RESULT_FILE, EVALUATIONS_FILE, WORKER_LOG):
                (directory / name).unlink(missing_ok=True)
            storage.delete()
    (directory / WORKER_LOG).unlink(missing_ok=True)
    for database in list_child_databases(directory).values():
        for suffix in ("", "-wal", "-shm"):
            Path(f"{database}{suffix}").unlink(missing_ok=True)


def require_no_other_results(directory: Path, server: Storage) -> None:
    """Raise InputError if replacing the directory by a copy of the run on `server` would lose results."""
    if not (directory / DATABASE_FILE).exists():
        return
    with SqliteStorage(directory / DATABASE_FILE, create=True) as local:
        if has_result(local) and not get_run_kind(local.get_experiment().spec).is_earlier_copy(local, server):
            raise InputError(
                f"{directory} holds results that {server} does not; omit --store to resume from the directory, "
                "or use another directory"
            )
