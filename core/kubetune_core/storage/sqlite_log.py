"""Append evaluations to SQLite's log, and update the indexes and totals that are derived from it."""

import sqlite3
from collections.abc import Sequence

from kubetune_core.records import Evaluation, SortKey
from kubetune_core.storage import rank_tree

_UPDATE_STAGE = (
    "INSERT INTO stages VALUES (?1, 1, ?2, ?3) ON CONFLICT DO UPDATE"
    " SET evaluations = evaluations + 1, failures = failures + ?2, seconds = seconds + ?3"
)
_UPDATE_TRIAL = "INSERT INTO trials VALUES (?1, ?2, NULL) ON CONFLICT DO UPDATE SET log_index = ?2"


def append_evaluations(
    connection: sqlite3.Connection, evaluations: Sequence[Evaluation], bodies: Sequence[bytes]
) -> bool:
    """Return whether the incumbent has changed. `bodies` are the same evaluations as JSON."""
    (first_index,) = connection.execute("SELECT coalesce(max(id) + 1, 0) FROM log").fetchone()
    row = connection.execute("SELECT tier, loss FROM incumbents ORDER BY id DESC LIMIT 1").fetchone()
    incumbent_key = SortKey.from_result(*row) if row else None
    has_new_incumbent = False
    for index, (evaluation, body) in enumerate(zip(evaluations, bodies, strict=True), start=first_index):
        connection.execute(
            "INSERT INTO log VALUES (?, ?, ?, ?)",
            (index, evaluation.rung_key, evaluation.loss_or_infinity, body),
        )
        connection.execute(
            _UPDATE_STAGE, (evaluation.stage, evaluation.state == "failed", evaluation.seconds)
        )
        connection.execute(_UPDATE_TRIAL, (evaluation.trial, index))
        sort_key = evaluation.sort_key
        if sort_key is not None and (incumbent_key is None or sort_key < incumbent_key):
            connection.execute(
                "INSERT INTO incumbents VALUES (?, ?, ?)", (index, evaluation.fidelity_index, evaluation.loss)
            )
            incumbent_key, has_new_incumbent = sort_key, True
    rank_tree.add_losses(connection, [(item.rung_key, item.loss_or_infinity) for item in evaluations])
    return has_new_incumbent


def rebuild_trial_index(connection: sqlite3.Connection) -> None:
    connection.execute(
        "INSERT INTO trials SELECT json_extract(CAST(body AS TEXT), '$.trial'), max(id), NULL"
        " FROM log GROUP BY 1 ON CONFLICT DO UPDATE SET log_index = excluded.log_index"
    )
