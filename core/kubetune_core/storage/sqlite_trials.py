"""Move trials between SQLite's queue, its leases and its saved records, in the caller's transaction.

These statements run for every trial, so they avoid RETURNING, which is slower than a separate SELECT.
"""

import sqlite3
from collections.abc import Mapping

from kubetune_core.records import TrialRecord, TrialState
from kubetune_core.storage.base import Lease, LeaseLostError


def find_leased_trial(connection: sqlite3.Connection, lease: Lease) -> TrialRecord | None:
    row = connection.execute("SELECT job FROM jobs WHERE worker = ? AND token = ?", lease).fetchone()
    return TrialRecord.model_validate_json(row[0]) if row else None


def get_leased_trial(connection: sqlite3.Connection, lease: Lease) -> TrialRecord:
    trial = find_leased_trial(connection, lease)
    if trial is None:
        raise LeaseLostError
    return trial


def create_lease(connection: sqlite3.Connection, lease: Lease, trial: TrialRecord) -> None:
    connection.execute("INSERT INTO jobs (worker, token, job) VALUES (?, ?, ?)", (*lease, trial.to_json()))


def update_leased_trial(connection: sqlite3.Connection, lease: Lease, trial: TrialRecord) -> None:
    connection.execute("UPDATE jobs SET job = ? WHERE worker = ? AND token = ?", (trial.to_json(), *lease))


def release_leases(connection: sqlite3.Connection, worker: str) -> list[TrialRecord]:
    """Release all leases of `worker`, and return their trials in order of their numbers."""
    rows = connection.execute("SELECT job FROM jobs WHERE worker = ?", (worker,)).fetchall()
    connection.execute("DELETE FROM jobs WHERE worker = ?", (worker,))
    return sorted((TrialRecord.model_validate_json(text) for (text,) in rows), key=lambda trial: trial.number)


def push_trial(connection: sqlite3.Connection, trial: TrialRecord) -> None:
    # A row is queued because it has no worker. Its JSON keeps the state that it will have when it is claimed.
    connection.execute(
        "INSERT INTO jobs (job) VALUES (?)", (trial.replace(state=TrialState.RUNNING).to_json(),)
    )


def pop_trial(connection: sqlite3.Connection) -> TrialRecord | None:
    row = connection.execute("SELECT id, job FROM jobs WHERE worker IS NULL ORDER BY id LIMIT 1").fetchone()
    if not row:
        return None
    row_id, text = row
    connection.execute("DELETE FROM jobs WHERE id = ?", (row_id,))
    return TrialRecord.model_validate_json(text)


def requeue_trials(connection: sqlite3.Connection, worker: str, *, lost: bool) -> None:
    for trial in release_leases(connection, worker):
        push_trial(
            connection,
            trial.replace(attempt=trial.attempt + 1, lost_attempts=trial.lost_attempts + int(lost)),
        )


def inherit_saved_fields(connection: sqlite3.Connection, trial: TrialRecord) -> TrialRecord:
    """Copy what describes the configuration from the trial's saved record, if there is one."""
    row = connection.execute(
        "SELECT record FROM trials WHERE number = ? AND record IS NOT NULL", (trial.number,)
    ).fetchone()
    if not row:
        return trial
    saved = TrialRecord.model_validate_json(row[0])
    return trial.replace(
        distributions=trial.distributions or saved.distributions,
        family=trial.family or saved.family,
        attributes=trial.attributes or saved.attributes,
    )


def save_finished_trial(connection: sqlite3.Connection, trial: TrialRecord) -> None:
    """Save the record of a finished trial, unless its last evaluation fully describes it."""
    details = (trial.stage, trial.attempt, trial.distributions, trial.family, trial.attributes)
    if trial.rung_rank and not any(details) and not trial.state.is_finished:
        return
    if trial.stage:
        trial = inherit_saved_fields(connection, trial)
    if trial.rung_rank:
        trial = trial.replace(params=None)
    write_saved_trial(connection, trial.replace(stage=None, rung_rank=None))


def write_saved_trial(connection: sqlite3.Connection, trial: TrialRecord) -> None:
    connection.execute(
        "INSERT INTO trials VALUES (?1, NULL, ?2) ON CONFLICT DO UPDATE SET record = ?2",
        (trial.number, trial.to_json()),
    )


def write_intermediate_values(
    connection: sqlite3.Connection, number: int, values: Mapping[int, float]
) -> None:
    rows = [(number, int(step), float(value)) for step, value in values.items()]
    connection.executemany("REPLACE INTO intermediate_values VALUES (?, ?, ?)", rows)


def mark_seen(connection: sqlite3.Connection, key: bytes) -> bool:
    """Add `key` to the set that prevents duplicate trials. Return whether it is new."""
    return connection.execute("INSERT OR IGNORE INTO seen VALUES (?)", (key,)).rowcount == 1
