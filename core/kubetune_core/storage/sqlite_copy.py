"""Copy the trials and blobs of any storage, which may be in use, into an empty SQLite database."""

import sqlite3

from kubetune_core.records import Evaluation, Statistics, TrialRecord, TrialState
from kubetune_core.storage import sqlite_log, sqlite_trials
from kubetune_core.storage.base import PAGE_SIZE, Storage, hash_params


def copy_contents(source: Storage, connection: sqlite3.Connection) -> Statistics:
    """Copy all but the experiment record and the clocks. Return the statistics at the moment of the copy."""
    # In this order, an evaluation that arrives meanwhile is either copied, or omitted with its trial queued.
    unfinished_trials = source.get_unfinished_trials()
    statistics = source.get_statistics()
    # Before the log, which can take seconds: the incumbent's files are deleted when it is superseded.
    for name in source.list_blobs():
        content = source.read_blob(name)
        if content is not None:
            connection.execute("INSERT INTO blobs VALUES (?, ?)", (name, content))
    last_stages = _copy_log(source, connection, statistics.evaluation_count)
    _queue_unfinished_trials(connection, unfinished_trials, last_stages)
    _copy_trial_details(source, connection, statistics.trial_count)
    for name, report in statistics.workers.items():
        connection.execute("INSERT INTO workers VALUES (?, ?, NULL)", (name, report.model_dump_json()))
    return statistics


def _copy_log(source: Storage, connection: sqlite3.Connection, evaluation_count: int) -> dict[int, int]:
    """Return the stage of each trial's last evaluation."""
    last_stages: dict[int, int] = {}
    # 100 MB for the indexes of a long log, whose entries are inserted in random order.
    connection.execute("PRAGMA cache_size = -100000")
    for start in range(0, evaluation_count, PAGE_SIZE):
        bodies = source.read_log(start, min(PAGE_SIZE, evaluation_count - start))
        evaluations = [Evaluation.model_validate_json(body) for body in bodies]
        sqlite_log.append_evaluations(connection, evaluations, bodies)
        for evaluation in evaluations:
            if evaluation.trial not in last_stages:
                sqlite_trials.mark_seen(connection, hash_params(evaluation.params))
            last_stages[evaluation.trial] = evaluation.stage
    return last_stages


def _queue_unfinished_trials(
    connection: sqlite3.Connection, trials: list[TrialRecord], last_stages: dict[int, int]
) -> None:
    for trial in trials:
        if trial.params is not None:
            sqlite_trials.mark_seen(connection, hash_params(trial.params))
        completed_stage = trial.rung_rank.stage if trial.rung_rank else (trial.stage or 1) - 1
        if last_stages.get(trial.number, 0) > completed_stage:
            # The trial has advanced since it was read. Queueing it would duplicate that evaluation.
            continue
        if trial.state is TrialState.RUNNING:
            trial = trial.replace(attempt=trial.attempt + 1)
        sqlite_trials.push_trial(connection, trial)


def _copy_trial_details(source: Storage, connection: sqlite3.Connection, trial_count: int) -> None:
    for start in range(0, trial_count, PAGE_SIZE):
        numbers = range(start, min(start + PAGE_SIZE, trial_count))
        for trial in source.read_saved_trials(numbers).values():
            sqlite_trials.write_saved_trial(connection, trial)
        for number, values in source.read_intermediate_values(start, len(numbers)).items():
            sqlite_trials.write_intermediate_values(connection, number, values)
