"""Open a SQLite database, and create or upgrade its tables."""

import os
import re
import sqlite3
from importlib.resources import files
from pathlib import Path

import psutil

from kubetune_core.errors import InputError

_SCHEMA = files(__package__).joinpath("sqlite.sql").read_text()
_TABLES = re.findall(r"CREATE TABLE IF NOT EXISTS (\w+)", _SCHEMA)
_NETWORK_FILE_SYSTEMS = (
    *("nfs", "cifs", "smb", "afs", "ceph", "lustre"),
    *("gpfs", "beegfs", "9p", "virtiofs", "fuse."),
)


def connect_database(path: Path | None, *, create: bool) -> sqlite3.Connection:
    """Open the database at `path`, or in memory if it is None. An existing database is not modified."""
    try:
        connection = sqlite3.connect(
            _build_uri(path, create=create),
            uri=True,
            timeout=10,
            isolation_level=None,
            check_same_thread=False,
        )
        connection.execute("PRAGMA synchronous = NORMAL")
        # At the default of 1,000 pages, a fast objective waits for a checkpoint's fsync every hundred commits.
        connection.execute("PRAGMA wal_autocheckpoint = 4000")
        # Tables must not be added to another program's database.
        if create and not connection.execute("SELECT 1 FROM sqlite_schema").fetchone():
            if path:
                connection.execute(f"PRAGMA journal_mode = {_choose_journal_mode(path)}")
            # One transaction, so that a process that opens the file at the same time sees all tables or none.
            with connection:
                connection.execute("BEGIN IMMEDIATE")
                _create_tables(connection)
        connection.execute("SELECT only_row, version, control, searching FROM state")
    except sqlite3.DatabaseError as error:
        raise InputError(f"cannot open {path} as a kubetune run: {error}") from None
    return connection


def has_current_schema(connection: sqlite3.Connection) -> bool:
    return bool(connection.execute("SELECT 1 FROM sqlite_schema WHERE name = 'trials'").fetchone())


def upgrade_schema(connection: sqlite3.Connection) -> None:
    """Add the tables of format 2, in the caller's transaction. Version 0.1.0 can still use the result."""
    if has_current_schema(connection):
        return
    # Format 1 allows one lease for each worker, and SQLite cannot alter that constraint in place.
    connection.execute("ALTER TABLE jobs RENAME TO old_jobs")
    _create_tables(connection)
    connection.execute("INSERT INTO jobs SELECT * FROM old_jobs")
    connection.execute("DROP TABLE old_jobs")


def clear_tables(connection: sqlite3.Connection) -> None:
    upgrade_schema(connection)
    for table in _TABLES:
        connection.execute(f"DELETE FROM {table}")


def _create_tables(connection: sqlite3.Connection) -> None:
    # `executescript` would commit the caller's transaction.
    for statement in _SCHEMA.split(";"):
        connection.execute(statement)


def _build_uri(path: Path | None, *, create: bool) -> str:
    if path is None:
        return "file::memory:"
    if create:
        query = "mode=rwc"
    elif os.access(path.parent, os.W_OK) or Path(f"{path}-wal").exists():
        query = "mode=rw"
    else:
        # In a read-only directory SQLite cannot create the files that WAL needs.
        query = "immutable=1"
    return f"{path.absolute().as_uri()}?{query}"


def _choose_journal_mode(path: Path) -> str:
    """Avoid WAL on network file systems, whose memory-mapped files are not coherent between processes."""
    directory = path.resolve().parent
    mounts = [
        mount for mount in psutil.disk_partitions(all=True) if directory.is_relative_to(mount.mountpoint)
    ]
    # Of several mounts at one point, the last one is visible.
    mount = max(reversed(mounts), key=lambda mount: len(mount.mountpoint), default=None)
    return "DELETE" if mount and mount.fstype.startswith(_NETWORK_FILE_SYSTEMS) else "WAL"
