import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pytest

from kubetune_core.storage.sqlite import SqliteStorage


@pytest.mark.parametrize(("file_system", "journal_mode"), [("nfs4", "delete"), ("ext4", "wal")])
def test_a_network_file_system_gets_a_rollback_journal(file_system, journal_mode, tmp_path, monkeypatch):
    mounts = [
        SimpleNamespace(mountpoint="/", fstype="nfs"),
        SimpleNamespace(mountpoint=str(tmp_path.resolve()), fstype=file_system),
    ]
    monkeypatch.setattr("psutil.disk_partitions", lambda all: mounts)
    SqliteStorage(tmp_path / "run.db", create=True).close()
    with closing(sqlite3.connect(tmp_path / "run.db")) as database:
        assert database.execute("PRAGMA journal_mode").fetchone() == (journal_mode,)
