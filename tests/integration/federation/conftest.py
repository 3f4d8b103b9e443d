import pytest

from kubetune_core.storage.sqlite import SqliteStorage


@pytest.fixture
def sqlite_address(tmp_path):
    """The arguments of `open_storage` for an empty database in `tmp_path`."""
    SqliteStorage(tmp_path / "run.db", create=True).close()
    return (tmp_path,)
