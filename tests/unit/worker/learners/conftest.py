import pytest
from threadpoolctl import threadpool_limits


@pytest.fixture(autouse=True, scope="module")
def limit_threads():
    with threadpool_limits(1):
        yield


@pytest.fixture(autouse=True)
def reduce_resample_count(monkeypatch):
    monkeypatch.setattr("kubetune_worker.metrics.intervals._MAX_RESAMPLES", 40)
