"""How workers find the sources in `search.transferFrom`."""

import shutil
import uuid
from statistics import median

import pytest

from kubetune_core.errors import InputError
from kubetune_core.storage import open_storage
from tests.support.objectives import SPACE_2D, compute_quadratic_loss
from tests.support.runs import create_experiment, make_fake_learner, make_fake_spec, run_workers
from tests.support.samplers import make_warm_start_spec, simulate_run_directory


def run_quadratic_search(address, spec, **options):
    return run_workers(address, spec, create_learner=make_fake_learner(compute_quadratic_loss), **options)


def test_a_run_can_be_extended_after_its_source_is_deleted(store_address, tmp_path):
    def run_transfer(trial_count):
        spec = make_warm_start_spec(["source"], SPACE_2D) | {"stop": {"trials": trial_count}}
        return run_quadratic_search(store_address, spec, base_dir=tmp_path)[0]

    source_spec = make_fake_spec("random", SPACE_2D, stop={"trials": 20})
    simulate_run_directory(tmp_path / "source", source_spec, compute_quadratic_loss)
    assert run_transfer(1).time_shares["surrogate"] > 0
    shutil.rmtree(tmp_path / "source")
    assert run_transfer(2).trials == 2


def test_a_source_is_found_by_name_only_in_the_same_namespace(redis_url):
    namespace, other_namespace = uuid.uuid4().hex, uuid.uuid4().hex
    source_address = (redis_url, f"{namespace}/uid-1")
    _, random_evaluations = run_quadratic_search(
        source_address, make_fake_spec("random", SPACE_2D, stop={"trials": 40})
    )
    with open_storage(*source_address) as storage:
        storage.update_experiment(lambda record: record.replace(name="earlier"))
    # An experiment named "test" that has not started.
    with open_storage(redis_url, f"{namespace}/uid-2") as storage:
        create_experiment(storage, make_fake_spec())

    spec = make_warm_start_spec(["earlier"], SPACE_2D)
    _, evaluations = run_quadratic_search((redis_url, f"{namespace}/uid-3"), spec)
    assert median(e.loss for e in evaluations) < median(e.loss for e in random_evaluations) / 5
    with pytest.raises(InputError, match="no other experiment of that name"):
        run_quadratic_search((redis_url, f"{other_namespace}/uid-4"), spec)

    with open_storage(redis_url, f"{namespace}/uid-3") as storage:
        storage.delete()
    with pytest.raises(InputError, match="cannot learn from 'test': it has no results"):
        run_quadratic_search((redis_url, f"{namespace}/uid-5"), make_warm_start_spec(["test"], SPACE_2D))
