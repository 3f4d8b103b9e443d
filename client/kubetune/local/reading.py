"""Read a run directory whose process may have been killed."""

from contextlib import suppress
from pathlib import Path

from kubetune.local.run_directory import is_locked, lock_run_directory
from kubetune_core.artifacts.model_directory import is_model_outdated
from kubetune_core.artifacts.run_directory import write_results
from kubetune_core.errors import InputError
from kubetune_core.experiment.summary import Summary, read_model_summary, read_summary
from kubetune_core.state.states import ExperimentState
from kubetune_core.storage import DATABASE_FILE, Storage, open_storage

_TERMINAL_STATES = (ExperimentState.SUCCEEDED, ExperimentState.FAILED)
# Never stored: it is reported for a run that has not ended and has no process.
_STOPPED = "Stopped"


def read_run_summary(storage: Storage, run_directory: Path | None) -> Summary:
    """Return the live summary while a process works on the run, and otherwise that of the saved model."""
    summary = read_model_summary(storage)
    if run_directory:
        summary = mark_if_stopped(summary, run_directory)
    return summary if summary.state in (*_TERMINAL_STATES, _STOPPED) else read_summary(storage)


def mark_if_stopped(summary: Summary, run_directory: Path) -> Summary:
    if summary.state in _TERMINAL_STATES or summary.workers_alive or is_locked(run_directory):
        return summary
    return summary.replace(
        state=_STOPPED,
        message="No process is working on this run directory. Run the same command again to resume.",
        seconds_left=None,
    )


def update_model_directory(run_directory: Path) -> None:
    """Write the committed model, if the run's process was killed before it could."""
    if not (run_directory / DATABASE_FILE).exists():
        return
    # A process that holds the directory writes the model itself, and a read-only one cannot be repaired.
    with suppress(InputError, OSError), open_storage(run_directory) as storage:
        if is_model_outdated(storage, run_directory):
            with lock_run_directory(run_directory):
                write_results(storage, run_directory)
