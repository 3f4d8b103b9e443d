import textwrap

import pytest

from kubetune_core.storage.sqlite import SqliteStorage
from tests.support.runs import run_workers


@pytest.fixture(autouse=True)
def reduce_resample_count(monkeypatch):
    monkeypatch.setattr("kubetune_worker.metrics.intervals._MAX_RESAMPLES", 40)


@pytest.fixture
def address(tmp_path):
    SqliteStorage(tmp_path / "run.db", create=True).close()
    return str(tmp_path / "run.db"), None


@pytest.fixture
def run_search(address, tmp_path):
    """Write the given modules and run a spec to its end. Returns the summary and the evaluations."""

    def run_search(spec, **source_by_module):
        for module_name, source in source_by_module.items():
            (tmp_path / f"{module_name}.py").write_text(textwrap.dedent(source))
        return run_workers(address, spec, base_dir=tmp_path)

    return run_search
