import shutil

import pytest

import kubetune
from tests.support.tables import make_table
from tests.support.worker_threads import use_worker_threads


@pytest.fixture(scope="session")
def finished_run(tmp_path_factory):
    """A directory with `parts/first.csv`, its copy `train.csv`, and `run`: two trials on `parts`."""
    directory = tmp_path_factory.mktemp("finished")
    (directory / "parts").mkdir()
    make_table().to_csv(directory / "parts/first.csv", index=False)
    shutil.copy(directory / "parts/first.csv", directory / "train.csv")
    options = {"target": "y", "budget": 5, "algorithm": "random", "workers": 1, "progress": False}
    with use_worker_threads():
        kubetune.tune(directory / "parts", trials=2, out=directory / "run", **options)
    return directory


@pytest.fixture
def directory(finished_run, tmp_path):
    """A copy of `finished_run` that the test may change."""
    return shutil.copytree(finished_run, tmp_path / "copy")
