import pytest
from threadpoolctl import threadpool_limits


@pytest.fixture(autouse=True)
def use_temporary_directory_and_one_thread(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with threadpool_limits(1):
        yield
