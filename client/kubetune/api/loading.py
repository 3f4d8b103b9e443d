"""`kubetune.load`: open a run directory."""

from collections.abc import Collection
from pathlib import Path

from kubetune.api.result import Result
from kubetune.local.reading import mark_if_stopped, update_model_directory
from kubetune_core.experiment.summary import read_model_summary
from kubetune_core.storage import open_storage


def load(folder: str | Path, *, trust: Collection[str] = ()) -> Result:
    """Open a run directory, from this machine or fetched from a cluster.

    `trust` names your own classes and functions that a scikit-learn model may hold, such as "my_module.Scaler".
    """
    run_directory = Path(folder).parent if Path(folder).is_file() else Path(folder)
    update_model_directory(run_directory)
    with open_storage(Path(folder)) as storage:
        summary = read_model_summary(storage)
    return Result(run_directory, mark_if_stopped(summary, run_directory), list(trust))
