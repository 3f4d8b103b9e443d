"""The worker loop on both storages, with a learner that only computes a formula."""

import threading
import time
from pathlib import Path

import pytest

from kubetune_core.artifacts.model_directory import read_model
from kubetune_core.errors import InputError
from kubetune_core.experiment.lifecycle import apply_spec, start_search, stop_search
from kubetune_core.records import WorkerReport
from kubetune_core.state.states import StopReason
from kubetune_core.storage import open_storage
from kubetune_core.storage.base import Lease
from kubetune_worker.runtime.worker import Worker
from tests.support.runs import (
    UNIT_INTERVAL,
    create_experiment,
    make_fake_learner,
    make_fake_spec,
    run_workers,
)
from tests.support.waiting import wait_until

IDENTITY = make_fake_learner(lambda params, _: params["x"])


def run_until_cancelled(params, request):
    while params["x"] > 0:
        request.raise_if_cancelled()
        time.sleep(0.005)
    return 0.0


@pytest.mark.parametrize("algorithm", ["random", "asha", "agile"])
def test_concurrent_workers_exhaust_a_finite_space_without_duplicates(store_address, algorithm):
    space = {
        "x": {"type": "int", "low": 1, "high": 5},
        "y": {"type": "choice", "values": ["a", "b", "c", None]},
    }
    search = {"startWith": [{"x": 3, "y": "b"}]}
    if algorithm == "agile":
        search["levels"] = [{"dataFraction": 0.5}, {}]
    spec = make_fake_spec(algorithm, space, search)
    summary, evaluations = run_workers(store_address, spec, workers=8, create_learner=IDENTITY)
    assert len({(*each.params.values(), each.stage) for each in evaluations}) == len(evaluations)
    assert len({tuple(each.params.values()) for each in evaluations}) == summary.trials == 20
    assert (summary.state, summary.stop_reason, summary.best.score) == ("Succeeded", "SpaceExhausted", 1)


def test_a_stop_cancels_a_trial_and_an_extension_resumes_it(store_address, store):
    def stop_at_second_trial(params, request):
        if params["x"] > 0:
            stop_search(store, StopReason.TIME_LIMIT)
        return run_until_cancelled(params, request)

    spec = make_fake_spec(
        search={"startWith": [{"x": 0}, {"x": 0.5}]}, workers={"lease": 1}, stop={"time": "1h"}
    )
    summary, _ = run_workers(store_address, spec, create_learner=make_fake_learner(stop_at_second_trial))
    assert (summary.state, summary.stop_reason, summary.evaluations) == ("Succeeded", "TimeLimit", 1)
    assert [(trial.params, trial.lost_attempts) for trial in store.get_unfinished_trials()] == [
        ({"x": 0.5}, 0)
    ]

    first_model = store.get_experiment().final_result.model_artifact
    better = make_fake_learner(lambda params, _: -params["x"])
    summary, evaluations = run_workers(store_address, spec | {"stop": {"trials": 3}}, create_learner=better)
    assert [evaluation.trial for evaluation in evaluations] == [0, 1, 2]
    assert summary.best.trial > 0 and read_model(store) and store.read_blob(first_model) is None


def test_a_run_with_no_result_has_failed(store_address):
    summary, _ = run_workers(
        store_address,
        make_fake_spec(stop={"time": 0.2}),
        create_learner=make_fake_learner(run_until_cancelled),
    )
    assert (summary.state, summary.stop_reason) == ("Failed", "NoResult")


def test_a_learner_that_always_raises_ends_the_run_with_its_error(store_address):
    summary, _ = run_workers(
        store_address, make_fake_spec(), create_learner=make_fake_learner(lambda *_: 1 / 0)
    )
    assert (summary.state, summary.failures) == ("Failed", 8)
    assert "ZeroDivisionError" in summary.message


def test_the_timeout_fails_one_evaluation(store_address):
    spec = make_fake_spec(search={"startWith": [{"x": 0}]}, stop={"trials": 2}, learner={"timeout": "50ms"})
    _, (quick, slow) = run_workers(store_address, spec, create_learner=make_fake_learner(run_until_cancelled))
    assert quick.state == "complete" and "learner.timeout" in slow.error


def test_a_trial_that_three_workers_died_on_is_recorded_as_failed(store_address, store):
    spec = make_fake_spec(stop={"trials": 2})
    create_experiment(store, spec)
    start_search(store)
    for name in "abc":
        store.claim_trial(Lease(name, name), store.record_heartbeat(name, WorkerReport(), 60).version, 1)
        store.deregister_worker(name, lost=True)
    _, (lost, other) = run_workers(store_address, spec, create_learner=IDENTITY)
    assert "3 workers died" in lost.error and other.state == "complete"


def test_a_full_temporary_directory_during_the_refit_is_named_and_loses_no_trial(store_address):
    class FullDiskLearner(IDENTITY):
        def refit(self, *_):
            Path("/dev/full").write_text("model")

    spec = make_fake_spec(stop={"trials": 2})
    summary, _ = run_workers(store_address, spec, create_learner=FullDiskLearner)
    assert (
        summary.stop_reason == "RefitFailed" and "is full; free some space or set TMPDIR" in summary.message
    )
    summary, _ = run_workers(store_address, spec, create_learner=IDENTITY)
    assert (summary.state, summary.evaluations) == ("Succeeded", 2)


def test_other_data_is_refused_and_nothing_is_lost(store_address, store):
    run_workers(store_address, make_fake_spec(stop={"trials": 3}), create_learner=IDENTITY)
    with pytest.raises(InputError, match="has changed"):
        run_workers(
            store_address,
            make_fake_spec(stop={"trials": 6}),
            create_learner=make_fake_learner(None, fingerprint="other"),
        )
    assert len(list(store.iterate_evaluations())) == 3 and read_model(store)
    assert (
        run_workers(store_address, make_fake_spec(stop={"trials": 6}), create_learner=IDENTITY)[0].evaluations
        == 6
    )


def test_a_waiting_worker_follows_suspension_extension_and_a_new_output(store_address, store, tmp_path):
    spec = make_fake_spec(space={"x": UNIT_INTERVAL}, stop={"trials": 2}, suspend=True)
    create_experiment(store, spec)
    with open_storage(*store_address) as worker_storage:
        worker = Worker(worker_storage, "waiting", create_learner=IDENTITY)
        polled = threading.Event()
        # Replaces the second of waiting between two polls, and shows that the first has happened.
        worker._stop_requested.wait = lambda _: polled.set() or time.sleep(0.01)
        thread = threading.Thread(target=worker.run, kwargs={"wait": True})
        thread.start()
        try:
            assert polled.wait(30) and store.get_experiment().state == "Pending"
            for changes, trials in (({}, 2), ({"stop": {"trials": 4}, "output": str(tmp_path / "out")}, 4)):
                create_experiment(store, spec | {"suspend": False} | changes)
                wait_until(lambda: store.get_experiment().state == "Succeeded")
                assert store.get_statistics().trial_count == trials
            experiment = store.get_experiment()
            apply_spec(
                store,
                experiment.replace(spec=experiment.spec.model_copy(update={"output": str(tmp_path / "b")})),
            )
            wait_until(lambda: store.get_experiment().state == "Succeeded")
        finally:
            worker.request_stop()
            thread.join()
    for output in ("out", "b"):
        with open_storage(tmp_path / output / "test-uid") as copy:
            assert copy.get_experiment().state == "Succeeded" and copy.get_statistics().trial_count == 4
