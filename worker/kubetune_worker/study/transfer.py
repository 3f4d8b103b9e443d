"""Read the runs of `search.transferFrom`, and cache their observations in this experiment's storage."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kubetune_core.errors import InputError, format_suggestion
from kubetune_core.records import Evaluation
from kubetune_core.storage import DATABASE_FILE, Storage, open_storage
from kubetune_worker.history.context import SearchContext
from kubetune_worker.history.evaluation_sample import count_evaluations, read_page
from kubetune_worker.learners.registry import get_plugin
from kubetune_worker.samplers.earlier_runs import (
    TRANSFER_RUNS_ADAPTER,
    TransferObservation,
    build_transfer_observations,
)

_BLOB_NAME = "earlier-runs"
_MAX_OBSERVATIONS_PER_RUN, _MAX_OBSERVATIONS = 500, 5000
_MAX_PAGE_COUNT, _PAGE_SIZE = 20, 250


def load_transfer_runs(
    context: SearchContext, storage: Storage, base_dir: Path
) -> list[list[TransferObservation]]:
    """With the cache, a worker can still join after the source runs have been deleted."""
    if cached := storage.read_blob(_BLOB_NAME):
        return TRANSFER_RUNS_ADAPTER.validate_json(cached)
    names = context.spec.search.transfer_from
    max_count = min(_MAX_OBSERVATIONS_PER_RUN, _MAX_OBSERVATIONS // len(names))
    runs = []
    for name in names:
        try:
            with _open_source(name, storage, base_dir) as source:
                if (plan := source.get_experiment().plan) is None:
                    raise InputError("it has no results")
                aliases = get_plugin(plan.spec).parameter_aliases
                runs.append(
                    build_transfer_observations(context, plan, _sample_log(source), aliases, max_count)
                )
        except InputError as error:
            raise InputError(f"spec.search.transferFrom: cannot learn from {name!r}: {error}") from None
    storage.write_blob(_BLOB_NAME, TRANSFER_RUNS_ADAPTER.dump_json(runs))
    return runs


@contextmanager
def _open_source(name: str, storage: Storage, base_dir: Path) -> Iterator[Storage]:
    """`name` is a run directory, or another experiment in the namespace of `storage`."""
    run_directory = base_dir / name
    if (run_directory / DATABASE_FILE).exists():
        with open_storage(run_directory) as source:
            yield source
        return
    siblings = {
        record.name: sibling for sibling in storage.list_siblings() if (record := sibling.find_experiment())
    }
    if name not in siblings:
        suggestion = f"; {format_suggestion(name, siblings)}" if siblings else ""
        raise InputError(
            f"{run_directory} is not a run directory, and the storage has no other experiment of that name{suggestion}"
        )
    yield siblings[name]


def _sample_log(source: Storage) -> list[Evaluation]:
    """Read pages that are spread evenly over the log."""
    count = count_evaluations(source)
    starts = range(0, count, max(_PAGE_SIZE, math.ceil(count / _MAX_PAGE_COUNT)))
    return [evaluation for start in starts for evaluation in read_page(source, start, _PAGE_SIZE)]
