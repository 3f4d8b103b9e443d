import pytest

from kubetune_dashboard.data.runs import RunReader
from tests.support.synthetic_search import SyntheticSearch, create_run_storage


@pytest.fixture
def start_search(tmp_path):
    """Return a function that starts a `SyntheticSearch` in a new run directory."""

    def start_named_search(name="run", **options):
        return SyntheticSearch(create_run_storage(tmp_path / name), name, **options).start()

    return start_named_search


@pytest.fixture
def read_run():
    """Return a function that reads the snapshot of a `SyntheticSearch`, with an empty cache."""
    return lambda search: RunReader().read_run(search.storage, "location")
