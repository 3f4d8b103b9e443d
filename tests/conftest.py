import importlib
import os
import signal
import uuid

import pytest
from hypothesis import settings

from kubetune_core.storage import open_storage
from kubetune_core.storage.sqlite import SqliteStorage
from tests.support.redis_server import RedisServer

# A shell starts background jobs with SIGINT ignored, and the runs that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Tests start hundreds of Python processes, and each would compile the whole product again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# Tests run side by side, and idle threads of OpenBLAS or OpenMP would spin on the others' cores.
os.environ |= {"OPENBLAS_NUM_THREADS": "1", "OMP_WAIT_POLICY": "passive"}
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_configure():
    # XGBoost turns its log messages into warnings only in the thread that first imports it.
    importlib.import_module("xgboost")


@pytest.fixture(scope="session")
def redis_url(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server.url


@pytest.fixture(params=["sqlite", "redis"])
def backend(request):
    return request.param


@pytest.fixture
def store_address(backend, request, tmp_path):
    """The arguments of `open_storage` for a new, empty storage."""
    if backend == "redis":
        return request.getfixturevalue("redis_url"), uuid.uuid4().hex
    SqliteStorage(tmp_path / "run.db", create=True).close()
    return str(tmp_path / "run.db"), None


@pytest.fixture
def store(store_address):
    with open_storage(*store_address) as opened:
        yield opened
