"""The storage of an experiment: one interface, implemented on Redis and on SQLite."""

from pathlib import Path

from kubetune_core.errors import InputError
from kubetune_core.storage.base import Storage
from kubetune_core.storage.sqlite import SqliteStorage

__all__ = ["DATABASE_FILE", "Storage", "is_server_url", "open_storage"]

DATABASE_FILE = "run.db"


def is_server_url(location: str) -> bool:
    return "://" in location


def open_storage(location: str | Path, experiment: str | None = None) -> Storage:
    """Open a run directory, its `run.db`, or the experiment named `experiment` at a Redis URL."""
    if not is_server_url(str(location)):
        path = Path(location)
        database_path = path / DATABASE_FILE if path.is_dir() else path
        if not database_path.exists():
            raise InputError(f"{location} is not a run directory: there is no {DATABASE_FILE}")
        return SqliteStorage(database_path)
    if not experiment:
        raise InputError("a Redis server can hold many experiments; name one with --experiment")
    # Imported here, because importing redis would slow down the start of every local run.
    from kubetune_core.storage.redis import RedisStorage, connect_redis

    return RedisStorage(connect_redis(str(location)), experiment)
