"""The storage in one SQLite file: the default on one machine, and the archive format."""

import math
import sqlite3
import threading
import time
from collections.abc import Callable, Mapping
from functools import wraps
from pathlib import Path
from typing import Any, Concatenate, Self

from kubetune_core.errors import StorageUnavailableError
from kubetune_core.records import (
    Evaluation,
    Params,
    RungRank,
    StageStatistics,
    Statistics,
    TrialRecord,
    TrialState,
    WorkerReport,
)
from kubetune_core.state.experiment import STORAGE_FORMAT, ExperimentRecord
from kubetune_core.state.states import ExperimentState
from kubetune_core.storage import rank_tree, sqlite_copy, sqlite_log, sqlite_schema, sqlite_trials
from kubetune_core.storage.base import (
    CLOCK_TIMEOUT_FRACTION,
    ClaimRefusal,
    HeartbeatResponse,
    Lease,
    LeaseLostError,
    Storage,
    hash_params,
)
from kubetune_core.storage.urls import collect_secret_urls, read_inherited_urls, redact_spec, restore_spec

type Method[**P, T] = Callable[Concatenate[SqliteStorage, P], T]

_CHILD_DATABASE_PREFIX = "run.party-"


def _make_transaction_decorator[**P, T](
    begin_statement: str, *, migrates: bool = False
) -> Callable[[Method[P, T]], Method[P, T]]:
    def decorate(method: Method[P, T]) -> Method[P, T]:
        @wraps(method)
        def run_method(storage: SqliteStorage, /, *args: P.args, **kwargs: P.kwargs) -> T:
            def run_transaction() -> T:
                try:
                    with storage._lock, storage._connection:
                        storage._connection.execute(begin_statement)
                        return method(storage, *args, **kwargs)
                except sqlite3.OperationalError as error:
                    raise StorageUnavailableError(f"cannot use {storage}: {error}") from None

            if migrates:
                storage._ensure_current_format()
            return storage._run_with_retry(run_transaction)

        return run_method

    return decorate


_read_transaction = _make_transaction_decorator("BEGIN")
_write_transaction = _make_transaction_decorator("BEGIN IMMEDIATE")
_migrating_write_transaction = _make_transaction_decorator("BEGIN IMMEDIATE", migrates=True)


def get_child_database_path(directory: Path, name: str) -> Path:
    return directory / f"{_CHILD_DATABASE_PREFIX}{name}.db"


def list_child_databases(directory: Path) -> dict[str, Path]:
    """Return the databases of the child storages in a run directory, by name."""
    paths = sorted(directory.glob(get_child_database_path(directory, "*").name))
    return {path.stem.removeprefix(_CHILD_DATABASE_PREFIX): path for path in paths}


def _serialize_without_secrets(experiment: ExperimentRecord) -> str:
    plan = experiment.plan
    if plan is not None:
        plan = plan.replace(spec=redact_spec(plan.spec))
    return experiment.replace(spec=redact_spec(experiment.spec), plan=plan).to_json()


class SqliteStorage(Storage):
    def __init__(
        self, path: Path | None, *, create: bool = False, clock: Callable[[], float] = time.time
    ) -> None:
        self._path = path
        self._clock = clock
        # Threads share the connection.
        self._lock = threading.Lock()
        # The file stores URLs without their passwords and signatures.
        self._secret_urls = read_inherited_urls()
        self._connection = sqlite_schema.connect_database(path, create=create)

    @classmethod
    def create_in_memory(cls, clock: Callable[[], float] = time.time) -> Self:
        """Create a storage without a file. Threads can share it, and closing it discards its content."""
        return cls(None, create=True, clock=clock)

    def __str__(self) -> str:
        return str(self._path or "the in-memory storage")

    def _execute(self, statement: str, *values: object) -> sqlite3.Cursor:
        return self._connection.execute(statement, values)

    def _fetch_row(self, query: str, *values: object) -> Any:
        return self._connection.execute(query, values).fetchone()

    def _fetch_column(self, query: str, *values: object) -> list[Any]:
        return [row[0] for row in self._connection.execute(query, values)]

    def _fetch_evaluations(self, clauses: str, *values: object) -> list[Evaluation]:
        bodies = self._fetch_column(f"SELECT body FROM log {clauses}", *values)
        return [Evaluation.model_validate_json(body) for body in bodies]

    def _advance_clocks(self) -> None:
        """Bring the lease clock and the search time up to date."""
        elapsed = "max(0, min(?1, reach) - ticked)"
        self._execute(
            f"UPDATE state SET clock = clock + {elapsed}, seconds = seconds + searching * {elapsed}, ticked = ?1",
            self._clock(),
        )

    def _is_registered(self, worker: str) -> bool:
        return bool(self._fetch_row("SELECT 1 FROM workers WHERE name = ? AND deadline IS NOT NULL", worker))

    def _remove_worker(self, worker: str, *, lost: bool) -> None:
        sqlite_trials.requeue_trials(self._connection, worker, lost=lost)
        self._execute("UPDATE workers SET deadline = NULL WHERE name = ?", worker)

    @_read_transaction
    def find_experiment(self) -> ExperimentRecord | None:
        row = self._fetch_row("SELECT control, version FROM state WHERE control IS NOT NULL")
        if not row:
            return None
        experiment = ExperimentRecord.from_json(*row)
        return experiment.replace(spec=restore_spec(experiment.spec, self._secret_urls))

    @_write_transaction
    def compare_and_swap_experiment(self, experiment: ExperimentRecord) -> bool:
        if experiment.version == 0:
            # The file may be one that version 0.1.0 created and left empty.
            sqlite_schema.upgrade_schema(self._connection)
            self._execute("INSERT OR IGNORE INTO state (only_row) VALUES (1)")
        self._advance_clocks()
        self._secret_urls |= collect_secret_urls(experiment.spec)
        cursor = self._execute(
            "UPDATE state SET version = version + 1, control = ?, searching = ? WHERE version = ?",
            _serialize_without_secrets(experiment),
            experiment.state == ExperimentState.RUNNING,
            experiment.version,
        )
        return cursor.rowcount == 1

    @_migrating_write_transaction
    def record_heartbeat(self, worker: str, report: WorkerReport, lease_seconds: float) -> HeartbeatResponse:
        self._advance_clocks()
        row = self._fetch_row("SELECT version, clock, seconds FROM state")
        if not row:
            return HeartbeatResponse(0, 0.0)
        version, clock, seconds = row
        self._execute("UPDATE state SET reach = ticked + ?", lease_seconds * CLOCK_TIMEOUT_FRACTION)
        self._execute(
            "REPLACE INTO workers VALUES (?, ?, ?)", worker, report.model_dump_json(), clock + lease_seconds
        )
        for expired_worker in self._fetch_column("SELECT name FROM workers WHERE deadline <= ?", clock):
            self._remove_worker(expired_worker, lost=True)
        return HeartbeatResponse(version, seconds)

    @_migrating_write_transaction
    def deregister_worker(self, worker: str, *, lost: bool = False) -> None:
        self._remove_worker(worker, lost=lost)
        self._advance_clocks()
        self._execute(
            "UPDATE state SET reach = ticked WHERE NOT EXISTS (SELECT 1 FROM workers WHERE deadline)"
        )

    @_write_transaction
    def acquire_lock(self, worker: str, name: str) -> int | None:
        holder, crash_count = self._fetch_row("SELECT holder, deaths FROM tasks WHERE name = ?", name) or (
            worker,
            0,
        )
        if holder != worker:
            if self._is_registered(holder):
                return None
            crash_count += 1
        self._execute("REPLACE INTO tasks VALUES (?, ?, ?)", name, worker, crash_count)
        return int(crash_count)

    @_write_transaction
    def release_lock(self, worker: str, name: str) -> None:
        self._execute("DELETE FROM tasks WHERE name = ? AND holder = ?", name, worker)

    @_migrating_write_transaction
    def claim_trial(
        self, lease: Lease, version: int, trial_limit: int, *, finish_previous: bool = True
    ) -> TrialRecord | ClaimRefusal:
        if trial := sqlite_trials.find_leased_trial(self._connection, lease):
            return trial
        if finish_previous:
            for previous_trial in sqlite_trials.release_leases(self._connection, lease.worker):
                sqlite_trials.save_finished_trial(self._connection, previous_trial)
        row = self._fetch_row("SELECT trials FROM state WHERE version = ? AND searching", version)
        if not row or not self._is_registered(lease.worker):
            return ClaimRefusal.STALE
        (trial_count,) = row
        trial = sqlite_trials.pop_trial(self._connection)
        if trial is None:
            if trial_count >= trial_limit:
                return ClaimRefusal.BUSY if self._fetch_row("SELECT 1 FROM jobs") else ClaimRefusal.DONE
            self._execute("UPDATE state SET trials = trials + 1")
            trial = TrialRecord(number=trial_count)
        sqlite_trials.create_lease(self._connection, lease, trial)
        return trial

    @_read_transaction
    def holds_lease(self, lease: Lease) -> bool:
        return sqlite_trials.find_leased_trial(self._connection, lease) is not None

    @_write_transaction
    def set_trial_params(
        self,
        lease: Lease,
        params: Params,
        *,
        distributions: dict[str, Any] | None = None,
        family: str | None = None,
    ) -> bool:
        trial = sqlite_trials.get_leased_trial(self._connection, lease)
        if trial.params != params and not sqlite_trials.mark_seen(self._connection, hash_params(params)):
            return False
        trial = trial.replace(
            params=params, distributions=distributions or trial.distributions, family=family or trial.family
        )
        sqlite_trials.update_leased_trial(self._connection, lease, trial)
        return True

    @_write_transaction
    def set_trial_attributes(self, lease: Lease, attributes: Mapping[str, Any]) -> None:
        trial = sqlite_trials.get_leased_trial(self._connection, lease)
        merged_attributes = {**(trial.attributes or {}), **attributes}
        sqlite_trials.update_leased_trial(
            self._connection, lease, trial.replace(attributes=merged_attributes or None)
        )

    @_write_transaction
    def append_intermediate_values(self, lease: Lease, values: Mapping[int, float]) -> None:
        trial = sqlite_trials.get_leased_trial(self._connection, lease)
        sqlite_trials.write_intermediate_values(self._connection, trial.number, values)

    @_write_transaction
    def append_evaluation(self, lease: Lease, evaluation: Evaluation) -> RungRank:
        trial = sqlite_trials.get_leased_trial(self._connection, lease)
        if trial.rung_rank and trial.rung_rank.stage == evaluation.stage:
            return trial.rung_rank
        self._advance_clocks()
        row = self._fetch_row("SELECT seconds FROM state WHERE searching")
        if not row:
            raise LeaseLostError
        (seconds,) = row
        evaluation = evaluation.replace(at=round(seconds, 4))
        rank, rung_size = rank_tree.compute_rank(
            self._connection, evaluation.rung_key, evaluation.loss_or_infinity
        )
        is_incumbent = sqlite_log.append_evaluations(
            self._connection, [evaluation], [evaluation.to_json().encode()]
        )
        rung_rank = RungRank(
            stage=evaluation.stage,
            rank=rank,
            rung_size=rung_size + 1,
            failed=evaluation.loss is None,
            is_incumbent=is_incumbent,
        )
        sqlite_trials.update_leased_trial(self._connection, lease, trial.replace(rung_rank=rung_rank))
        return rung_rank

    @_write_transaction
    def finish_trial(self, lease: Lease, state: TrialState | None = None) -> None:
        if trial := sqlite_trials.find_leased_trial(self._connection, lease):
            self._execute("DELETE FROM jobs WHERE worker = ? AND token = ?", *lease)
            sqlite_trials.save_finished_trial(self._connection, trial.replace(state=state or trial.state))

    @_migrating_write_transaction
    def enqueue_trial(self, number: int, params: Params, stage: int) -> None:
        if sqlite_trials.mark_seen(self._connection, f"{number}@{stage}".encode()):
            trial = TrialRecord(number=number, params=params, stage=stage)
            sqlite_trials.push_trial(
                self._connection, sqlite_trials.inherit_saved_fields(self._connection, trial)
            )

    @_read_transaction
    def get_statistics(self) -> Statistics:
        seconds, trial_count, clock_deadline = self._fetch_row(
            "SELECT seconds, trials, reach FROM state"
        ) or (0, 0, 0)
        stages = self._execute("SELECT stage, evaluations, failures, seconds FROM stages").fetchall()
        workers = self._execute("SELECT name, report, deadline FROM workers ORDER BY name").fetchall()
        incumbents = self._fetch_evaluations("WHERE id = (SELECT max(id) FROM incumbents)")
        is_clock_running = self._clock() < clock_deadline
        return Statistics(
            seconds=seconds,
            trial_count=trial_count,
            failure_count=sum(failure_count for _, _, failure_count, _ in stages),
            stages={
                stage: StageStatistics(evaluation_count=evaluation_count, seconds=stage_seconds)
                for stage, evaluation_count, _, stage_seconds in stages
            },
            incumbent=incumbents[0] if incumbents else None,
            workers={name: WorkerReport.model_validate_json(report) for name, report, _ in workers},
            live_workers=[name for name, _, deadline in workers if deadline and is_clock_running],
        )

    @_read_transaction
    def read_log(self, start: int, count: int) -> list[bytes]:
        return self._fetch_column("SELECT body FROM log WHERE id >= ? ORDER BY id LIMIT ?", start, count)

    @_read_transaction
    def get_ranked_evaluations(self, rung_key: str, count: int, start: int = 0) -> list[Evaluation]:
        return self._fetch_evaluations(
            "WHERE ranking = ? ORDER BY loss, id LIMIT ? OFFSET ?", rung_key, count, start
        )

    @_read_transaction
    def get_incumbents(self, start: int = 0) -> list[Evaluation]:
        return self._fetch_evaluations(
            "WHERE id IN (SELECT id FROM incumbents ORDER BY id LIMIT -1 OFFSET ?) ORDER BY id", start
        )

    @_read_transaction
    def get_unfinished_trials(self) -> list[TrialRecord]:
        trials = []
        for text, is_queued in self._execute("SELECT job, worker IS NULL FROM jobs ORDER BY 2, id"):
            trial = TrialRecord.model_validate_json(text)
            trials.append(trial.replace(state=TrialState.QUEUED) if is_queued else trial)
        return trials

    @_read_transaction
    def read_saved_trials(self, numbers: range) -> dict[int, TrialRecord]:
        if not sqlite_schema.has_current_schema(self._connection):
            return {}
        rows = self._execute(
            "SELECT number, record FROM trials WHERE number >= ? AND number < ? AND record IS NOT NULL",
            numbers.start,
            numbers.stop,
        )
        return {number: TrialRecord.model_validate_json(text) for number, text in rows}

    @_read_transaction
    def _read_last_evaluations(self, numbers: range) -> dict[int, Evaluation]:
        evaluations = self._fetch_evaluations(
            "WHERE id IN (SELECT log_index FROM trials WHERE number >= ? AND number < ?)",
            numbers.start,
            numbers.stop,
        )
        return {evaluation.trial: evaluation for evaluation in evaluations}

    @_read_transaction
    def read_intermediate_values(self, start: int, count: int) -> dict[int, dict[int, float]]:
        if not sqlite_schema.has_current_schema(self._connection):
            return {}
        rows = self._execute(
            "SELECT trial, step, value FROM intermediate_values WHERE trial >= ? AND trial < ? ORDER BY trial, step",
            start,
            start + count,
        )
        values_by_trial: dict[int, dict[int, float]] = {}
        for number, step, value in rows:
            values_by_trial.setdefault(number, {})[step] = math.nan if value is None else value
        return values_by_trial

    @_write_transaction
    def write_blob(self, name: str, content: bytes) -> None:
        self._execute("REPLACE INTO blobs VALUES (?, ?)", name, content)

    @_write_transaction
    def create_blob(self, name: str, content: bytes, lease: Lease | None = None) -> bool:
        if lease and not sqlite_trials.find_leased_trial(self._connection, lease):
            raise LeaseLostError
        return self._execute("INSERT OR IGNORE INTO blobs VALUES (?, ?)", name, content).rowcount == 1

    @_read_transaction
    def read_blob(self, name: str) -> bytes | None:
        row = self._fetch_row("SELECT content FROM blobs WHERE name = ?", name)
        return row[0] if row else None

    @_read_transaction
    def list_blobs(self) -> list[str]:
        return self._fetch_column("SELECT name FROM blobs ORDER BY name")

    @_write_transaction
    def delete_blob(self, name: str) -> None:
        self._execute("DELETE FROM blobs WHERE name = ?", name)

    def open_child(self, name: str) -> SqliteStorage:
        if self._path is None:
            raise NotImplementedError("an in-memory storage cannot have child storages")
        return SqliteStorage(get_child_database_path(self._path.parent, name), create=True)

    def list_children(self) -> list[str]:
        if self._path is None or self._path.name.startswith(_CHILD_DATABASE_PREFIX):
            return []
        return list(list_child_databases(self._path.parent))

    @_write_transaction
    def _run_migration_step(self, experiment: ExperimentRecord) -> None:
        cursor = self._execute(
            "UPDATE state SET version = version + 1, control = json_set(control, '$.format', ?) WHERE version = ?",
            STORAGE_FORMAT,
            experiment.version,
        )
        if cursor.rowcount == 0:
            return
        sqlite_schema.upgrade_schema(self._connection)
        sqlite_log.rebuild_trial_index(self._connection)
        for worker in self._fetch_column("SELECT DISTINCT worker FROM jobs WHERE worker IS NOT NULL"):
            sqlite_trials.requeue_trials(self._connection, worker, lost=False)

    @_write_transaction
    def copy_from(self, source: Storage) -> None:
        """Replace the content by a resumable copy of `source`, which may be in use. The copy keeps its format."""
        experiment = source.get_experiment()
        self._is_format_verified = False
        sqlite_schema.clear_tables(self._connection)
        statistics = sqlite_copy.copy_contents(source, self._connection)
        self._execute(
            "INSERT INTO state (only_row, version, control, searching, seconds, trials) VALUES (1, 1, ?, ?, ?, ?)",
            _serialize_without_secrets(experiment),
            experiment.state == ExperimentState.RUNNING,
            statistics.seconds,
            statistics.trial_count,
        )

    @_write_transaction
    def delete(self) -> None:
        self._is_format_verified = False
        sqlite_schema.clear_tables(self._connection)

    def close(self) -> None:
        with self._lock:
            self._connection.close()
