"""Run an experiment on this machine: create or resume it, supervise its workers, and write the results."""

import secrets
from pathlib import Path

from kubetune.local.kinds import get_run_kind, list_search_groups
from kubetune.local.options import RunOptions
from kubetune.local.presence import PresenceSignal, require_no_other_runner
from kubetune.local.run_directory import (
    WORKER_LOG,
    clear_results,
    lock_run_directory,
    require_no_other_results,
)
from kubetune.local.supervisor import ProgressCallback, Supervisor
from kubetune.local.worker_pool import WorkerPool, build_worker_environment
from kubetune_core.artifacts.model_directory import MODEL_DIRECTORY, create_missing_manifest
from kubetune_core.artifacts.run_directory import export_run, write_results
from kubetune_core.errors import InputError, KubetuneError
from kubetune_core.experiment.lifecycle import apply_spec, has_result
from kubetune_core.experiment.summary import Summary
from kubetune_core.spec import Experiment, Spec
from kubetune_core.state.experiment import ExperimentRecord
from kubetune_core.state.states import ExperimentState, StopReason
from kubetune_core.storage import DATABASE_FILE, Storage, is_server_url, open_storage
from kubetune_core.storage.sqlite import SqliteStorage
from kubetune_core.storage.urls import collect_secret_urls


def run_locally(
    experiment: Experiment,
    base_dir: Path,
    run_directory: Path,
    options: RunOptions,
    on_progress: ProgressCallback | None = None,
) -> Summary:
    """Run until the experiment ends. A first KeyboardInterrupt stops the search and still saves the model.

    Args:
        base_dir: The directory that the spec's relative paths refer to.
        on_progress: Called with the current summary several times a second.
    """
    name, spec = experiment.metadata.name, experiment.spec
    _require_runnable(spec, options.server_url)
    desired = ExperimentRecord(name=name, uid=secrets.token_hex(8), spec=spec, base_dir=str(base_dir))
    with lock_run_directory(run_directory):
        with _open_run_storage(name, run_directory, options.server_url) as storage:
            record = _create_or_resume(storage, desired, run_directory, options)
            if not record.is_terminal:
                environment = build_worker_environment(
                    options.server_url or str(run_directory.absolute()),
                    collect_secret_urls(spec),
                    options.import_paths,
                )
                presence = PresenceSignal(storage) if options.server_url else None
                with WorkerPool(storage, name, run_directory / WORKER_LOG, environment) as pool:
                    record = Supervisor(storage, record, pool, run_directory, on_progress, presence).run()
                get_run_kind(spec).log_private_errors(record, run_directory / WORKER_LOG)
            if record.stop_reason != StopReason.BAD_INPUT or not _is_replaceable(storage):
                if options.server_url:
                    return export_run(storage, run_directory)
                return write_results(storage, run_directory)
            storage.delete()
        # The input was refused before the first result, so the run leaves nothing behind.
        clear_results(run_directory)
        if not (run_directory / MODEL_DIRECTORY).exists():
            (run_directory / DATABASE_FILE).unlink(missing_ok=True)
    raise InputError(record.message)


def raise_if_failed(summary: Summary) -> None:
    if summary.state != ExperimentState.FAILED:
        return
    if summary.stop_reason == StopReason.BAD_INPUT:
        raise InputError(summary.message)
    raise KubetuneError(summary.message)


def _require_runnable(spec: Spec, server_url: str | None) -> None:
    if spec.suspend:
        raise InputError("spec.suspend is true, so nothing would run")
    if server_url and not is_server_url(server_url):
        raise InputError("store: expected a URL such as redis://localhost:6379; pass a directory to --out")
    if not server_url and all(group.count == 0 for group in list_search_groups(spec)):
        raise InputError(
            "workers.count is 0, so nothing would run; start at least 1 worker, "
            "or give a Redis URL as the store for workers on other hosts to join"
        )


def _open_run_storage(name: str, run_directory: Path, server_url: str | None) -> Storage:
    if server_url:
        return open_storage(server_url, name)
    return SqliteStorage(run_directory / DATABASE_FILE, create=True)


def _create_or_resume(
    storage: Storage, desired: ExperimentRecord, run_directory: Path, options: RunOptions
) -> ExperimentRecord:
    """Create the experiment or continue the stored one. Nothing is written before all checks have passed."""
    if options.server_url:
        require_no_other_runner(storage)
        if not options.overwrite:
            require_no_other_results(run_directory, storage)
    # `resuming` imports the learners, which would delay the workers of a new run.
    if options.overwrite:
        from kubetune.local.resuming import require_loadable_inputs

        # A typing error in the command must not delete the previous model.
        require_loadable_inputs(desired)
    elif not _is_replaceable(storage):
        from kubetune.local.resuming import check_identity

        check_identity(storage, desired, run_directory, options)
        if not options.server_url:
            create_missing_manifest(storage, run_directory)
        return apply_spec(storage, desired, retry=True)
    clear_results(run_directory)
    storage.delete()
    if not storage.compare_and_swap_experiment(desired):
        raise InputError(f"another kubetune run has just started {storage}; use another experiment name")
    return storage.get_experiment()


def _is_replaceable(storage: Storage) -> bool:
    """Return whether the experiment has no result and no live worker, so that a corrected one may replace it."""
    return not has_result(storage) and not storage.get_statistics().live_workers
