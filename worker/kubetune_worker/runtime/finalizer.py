"""Finalize a run: refit the best trial, store the model, and write `spec.output`."""

import errno
import logging
import os
import secrets
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

from kubetune_core.artifacts.archive import pack_directory
from kubetune_core.artifacts.base import delete_orphaned_evaluation_files
from kubetune_core.artifacts.database import DatabaseArtifactStore
from kubetune_core.errors import KubetuneError, StorageUnavailableError
from kubetune_core.experiment.lifecycle import commit_final_result, mark_failed, mark_succeeded
from kubetune_core.experiment.transitions import FinalizationSucceeded, transition
from kubetune_core.records import Evaluation
from kubetune_core.state.experiment import ExperimentRecord, FinalResult
from kubetune_core.state.states import ExperimentState, StopReason
from kubetune_core.storage import Storage
from kubetune_worker.learners.base import Learner, TrialCancelledError
from kubetune_worker.runtime.output_upload import write_output
from kubetune_worker.runtime.trial_runner import MAX_LOST_ATTEMPTS
from kubetune_worker.terminators.failures import find_most_common_error

_LOCK_NAME = "refit"

logger = logging.getLogger(__name__)


def finalize_experiment(
    storage: Storage, worker: str, learner: Learner, base_dir: Path, raise_if_cancelled: Callable[[], None]
) -> bool:
    """Return False if another worker holds the lock. If that one dies, the next caller takes over."""
    if (crash_count := storage.acquire_lock(worker, _LOCK_NAME)) is None:
        return False
    try:
        experiment = storage.get_experiment()
        if experiment.state == ExperimentState.FINISHING:
            final_result = _ensure_final_result(storage, experiment, learner, crash_count, raise_if_cancelled)
            if final_result:
                # Those of results that arrived after the search had stopped.
                delete_orphaned_evaluation_files(DatabaseArtifactStore(storage), storage)
                complete_experiment(storage, final_result, base_dir)
    except TrialCancelledError:
        pass
    finally:
        storage.release_lock(worker, _LOCK_NAME)
    return True


def complete_experiment(storage: Storage, final_result: FinalResult, base_dir: Path) -> None:
    """Write the output and mark the experiment as succeeded, if `final_result` is the committed one."""
    experiment = storage.get_experiment()
    if experiment.state != ExperimentState.FINISHING or experiment.final_result != final_result:
        return
    try:
        write_output(storage, transition(experiment, FinalizationSucceeded()), base_dir)
    except StorageUnavailableError:
        raise
    except KubetuneError as error:
        message = f"{error}. The results and the model are kept; change `output` to try again"
        mark_failed(storage, StopReason.OUTPUT_FAILED, message)
        return
    # If the record has changed meanwhile, this does nothing, and the caller's loop reads it again.
    mark_succeeded(storage, experiment)


def _ensure_final_result(
    storage: Storage,
    experiment: ExperimentRecord,
    learner: Learner,
    crash_count: int,
    raise_if_cancelled: Callable[[], None],
) -> FinalResult | None:
    """Refit the incumbent unless that has been done. Return None if the experiment has been marked as failed."""
    if (incumbent := storage.get_statistics().incumbent) is None:
        if error_text := find_most_common_error(storage.iterate_evaluations()):
            message = f"every trial failed: {error_text}"
        else:
            message = f"the search stopped ({experiment.stop_reason}) before any evaluation had ended"
        mark_failed(storage, StopReason.NO_RESULT, message)
        return None
    if experiment.final_result and experiment.final_result.best_evaluation == incumbent:
        return experiment.final_result
    if crash_count >= MAX_LOST_ATTEMPTS:
        message = f"{crash_count} workers died refitting the best trial; it may need more memory"
        mark_failed(storage, StopReason.REFIT_FAILED, message)
        return None
    try:
        final_result = _refit_model(storage, learner, incumbent, raise_if_cancelled)
    except TrialCancelledError, StorageUnavailableError:
        raise
    except Exception as error:
        logger.exception("The refit failed")
        message = f"the best trial could not be refitted: {error}"
        if os.strerror(errno.ENOSPC) in message:
            # As text, because an error from a subprocess or a native library has no errno.
            message = (
                f"the model could not be saved, because the temporary directory {gettempdir()} is full; "
                "free some space or set TMPDIR, and run again"
            )
        mark_failed(storage, StopReason.REFIT_FAILED, message)
        return None
    commit_final_result(storage, final_result, lambda _: storage.get_statistics().incumbent == incumbent)
    return final_result


def _refit_model(
    storage: Storage, learner: Learner, incumbent: Evaluation, raise_if_cancelled: Callable[[], None]
) -> FinalResult:
    artifacts = DatabaseArtifactStore(storage)
    with TemporaryDirectory() as temporary_directory:
        model_directory = Path(temporary_directory)
        files = artifacts.get(incumbent.artifact_name)
        final_result = learner.refit(incumbent, files, model_directory, raise_if_cancelled)
        if not any(model_directory.iterdir()):
            return final_result
        # Under a new name, so that the previous model stays intact until this one is committed.
        artifact_name = f"model-{secrets.token_hex(4)}"
        artifacts.put(artifact_name, pack_directory(model_directory))
    return final_result.replace(model_artifact=artifact_name)
