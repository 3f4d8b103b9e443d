"""The behaviour that both implementations of Storage must have."""

import math
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from kubetune_core.errors import InputError, KubetuneError
from kubetune_core.records import TrialRecord, TrialState
from kubetune_core.state.experiment import FinalResult
from kubetune_core.state.states import ExperimentState
from kubetune_core.storage import open_storage
from kubetune_core.storage.base import CHUNK_BYTES, ClaimRefusal, Lease, LeaseLostError
from kubetune_core.storage.redis import connect_redis
from kubetune_core.storage.sqlite import SqliteStorage
from tests.support.storage import (
    RUNNING_EXPERIMENT,
    claim_trial,
    make_evaluation,
    open_running_storage,
    run_trial,
    send_heartbeat,
)

DISTRIBUTIONS = {"x": {"type": "float", "low": 0.1 + 0.2, "high": 1, "choices": []}}


@pytest.fixture
def storage(store_address):
    with open_running_storage(*store_address) as storage:
        yield storage


def get_states(storage):
    return [trial.state for trial in storage.read_trials(0, 100)]


def test_the_experiment_record_is_written_by_compare_and_swap(storage):
    current = storage.get_experiment()
    assert not storage.compare_and_swap_experiment(RUNNING_EXPERIMENT)
    assert storage.compare_and_swap_experiment(current.replace(name="first"))
    assert not storage.compare_and_swap_experiment(current.replace(name="second"))
    assert (storage.get_experiment().name, storage.get_experiment().version) == ("first", 2)


def test_a_newer_format_is_refused(storage):
    storage.compare_and_swap_experiment(storage.get_experiment().replace(format=99))
    with pytest.raises(InputError, match="format 99"):
        storage.get_experiment()
    with pytest.raises(InputError, match="format 99"):
        send_heartbeat(storage, "a")


def test_concurrent_claims_respect_the_trial_limit(storage, store_address):
    def claim_until_refused(worker):
        with open_storage(*store_address) as connection:
            numbers = []
            while isinstance(trial := claim_trial(connection, worker, trial_limit=100)[1], TrialRecord):
                numbers.append(trial.number)
            return numbers

    with ThreadPoolExecutor(8) as pool:
        numbers = [number for claimed in pool.map(claim_until_refused, "abcdefgh") for number in claimed]
    assert sorted(numbers) == list(range(100))


def test_the_search_is_done_only_when_no_trial_is_running(storage):
    claim_trial(storage, "a", trial_limit=1)
    assert claim_trial(storage, "b", trial_limit=1)[1] is ClaimRefusal.BUSY
    assert claim_trial(storage, "a", trial_limit=1)[1] is ClaimRefusal.DONE


def test_a_claim_needs_the_current_version_and_a_heartbeat(storage):
    assert storage.claim_trial(Lease("a", "t"), 1, 10) is ClaimRefusal.STALE
    send_heartbeat(storage, "a")
    storage.update_experiment(lambda experiment: experiment.replace(name="other"))
    assert storage.claim_trial(Lease("a", "t"), 1, 10) is ClaimRefusal.STALE
    assert storage.claim_trial(Lease("a", "t"), 2, 10) == TrialRecord(number=0)


def test_writes_are_idempotent(storage):
    lease, trial = claim_trial(storage)
    assert storage.claim_trial(lease, 1, 10) == trial
    assert storage.set_trial_params(lease, {"x": 1})
    assert storage.set_trial_params(lease, {"x": 1})
    first_rank = storage.append_evaluation(lease, make_evaluation(0, 0.5))
    assert storage.append_evaluation(lease, make_evaluation(0, 0.5)) == first_rank
    statistics = storage.get_statistics()
    assert (statistics.trial_count, statistics.evaluation_count, len(storage.read_log(0, 10))) == (1, 1, 1)


def test_parameters_are_unique_and_stored_exactly(storage):
    params = {"x": 0.1 + 0.2, "none": None, "empty": [], "text": "é/\"'"}
    assert storage.set_trial_params(claim_trial(storage, "a")[0], params)
    assert not storage.set_trial_params(claim_trial(storage, "b")[0], dict(reversed(params.items())))
    storage.deregister_worker("a")
    assert claim_trial(storage, "c")[1].params == params


@pytest.mark.parametrize("seed", range(3))
def test_ranks_equal_those_of_a_stable_sort(storage, seed):
    rng = random.Random(seed)
    edge_cases = [None, 0.0, -0.0, 1e-300, -1e300, 0.5, -0.5]
    losses = [
        rng.choice(
            [rng.choice(edge_cases), rng.gauss(0, 1), -0.93 + rng.random() * 10 ** -rng.randint(1, 15)]
        )
        for _ in range(150)
    ]
    keys = [math.inf if loss is None else loss for loss in losses]
    for index, loss in enumerate(losses):
        rung_rank = run_trial(storage, loss)
        assert rung_rank.rank == sum(key <= keys[index] for key in keys[:index])
        assert (rung_rank.rung_size, rung_rank.failed) == (index + 1, loss is None)
    ranked_numbers = [evaluation.trial for evaluation in storage.get_ranked_evaluations("1", 150)]
    assert ranked_numbers == sorted(range(150), key=keys.__getitem__)
    assert storage.get_statistics().failure_count == losses.count(None)


def test_the_incumbent_has_the_lowest_loss_at_the_highest_fidelity(storage):
    results = [(None, 0), (0.5, 0), (0.5, 0), (0.1, 0), (0.9, 1), (0.0, 0), (0.8, 1), (None, 2)]
    ranks = [run_trial(storage, loss, fidelity_index=fidelity_index) for loss, fidelity_index in results]
    assert [rank.is_incumbent for rank in ranks] == [False, True, False, True, True, False, True, False]
    assert [evaluation.trial for evaluation in storage.get_incumbents(1)] == [3, 4, 6]
    scored = [evaluation for evaluation in storage.iterate_evaluations() if evaluation.sort_key]
    expected = min(scored, key=lambda evaluation: evaluation.sort_key)
    assert storage.get_statistics().incumbent == storage.get_incumbents()[-1] == expected


def test_the_log_is_read_from_a_cursor(storage):
    for loss in range(5):
        run_trial(storage, loss)
    assert [evaluation.trial for evaluation in storage.iterate_evaluations(3)] == [3, 4]
    assert [len(storage.read_log(1, count)) for count in (0, 2, 9)] == [0, 2, 4]
    times = [evaluation.at for evaluation in storage.iterate_evaluations()]
    assert times == sorted(times) and times[-1] > 0


def test_an_evaluation_keeps_its_values_and_constraints(storage):
    run_trial(storage, 0.5, values=[0.1 + 0.2, -3.0], constraints={"model_bytes": -1.5})
    evaluation = storage.get_trial(0).last_evaluation
    assert (evaluation.values, evaluation.constraints) == ([0.1 + 0.2, -3.0], {"model_bytes": -1.5})


def test_an_expired_lease_requeues_the_trial_and_fences_late_writes(storage):
    lease, _ = claim_trial(storage, "a")
    storage.set_trial_params(lease, {"x": 0})
    rung_rank = storage.append_evaluation(lease, make_evaluation(0, 0.5))
    send_heartbeat(storage, "b")
    send_heartbeat(storage, "a", lease_seconds=0.03)
    while storage.holds_lease(lease):
        send_heartbeat(storage, "b")
    assert storage.get_statistics().live_workers == ["b"]
    new_lease, trial = claim_trial(storage, "b")
    assert trial == TrialRecord(number=0, params={"x": 0}, rung_rank=rung_rank, attempt=1, lost_attempts=1)
    with pytest.raises(LeaseLostError):
        storage.append_evaluation(lease, make_evaluation(0, 0.4, stage=2))
    with pytest.raises(LeaseLostError):
        storage.set_trial_params(lease, {"x": 5})
    with pytest.raises(LeaseLostError):
        storage.set_trial_attributes(lease, {"epoch": 1})
    with pytest.raises(LeaseLostError):
        storage.append_intermediate_values(lease, {1: 0.5})
    storage.finish_trial(lease, TrialState.FAILED)
    assert get_states(storage) == [TrialState.RUNNING]
    assert storage.append_evaluation(new_lease, make_evaluation(0, 0.4, stage=2)).rung_size == 1


def test_a_clean_exit_is_an_attempt_but_not_a_lost_one(storage):
    claim_trial(storage, "a")
    storage.deregister_worker("a")
    assert claim_trial(storage, "b")[1] == TrialRecord(number=0, attempt=1)
    storage.deregister_worker("b", lost=True)
    assert claim_trial(storage, "c")[1] == TrialRecord(number=0, attempt=2, lost_attempts=1)


def test_an_outage_consumes_neither_leases_nor_search_time(storage):
    lease, _ = claim_trial(storage, "a", lease_seconds=0.09)
    time.sleep(0.15)
    assert storage.get_statistics().live_workers == []
    assert send_heartbeat(storage, "b").seconds == pytest.approx(0.03, abs=0.005)
    assert storage.append_evaluation(lease, make_evaluation(0, 0.5)).is_incumbent


def test_the_search_time_stops_without_workers_and_after_the_search(storage):
    send_heartbeat(storage, "a")
    storage.deregister_worker("a")
    paused_seconds = storage.get_statistics().seconds
    time.sleep(0.02)
    assert send_heartbeat(storage, "a").seconds == pytest.approx(paused_seconds)
    lease, _ = claim_trial(storage)
    storage.update_experiment(lambda experiment: experiment.replace(state=ExperimentState.FINISHING))
    final_seconds = storage.get_statistics().seconds
    time.sleep(0.02)
    assert send_heartbeat(storage, "a").seconds == pytest.approx(final_seconds)
    with pytest.raises(LeaseLostError):
        storage.append_evaluation(lease, make_evaluation(0, 0.5))


def test_enqueued_trials_are_deduplicated_and_exempt_from_the_trial_limit(storage):
    for stage in (2, 2, 3):
        storage.enqueue_trial(7, {"x": 7}, stage)
    assert [trial.stage for trial in storage.get_unfinished_trials()] == [2, 3]
    assert claim_trial(storage, trial_limit=0)[1] == TrialRecord(number=7, params={"x": 7}, stage=2)


def test_a_finished_trial_has_the_state_and_parameters_of_its_last_evaluation(storage):
    run_trial(storage, 0.5)
    run_trial(storage, None)
    run_trial(storage, None, state="pruned")
    storage.set_trial_params(claim_trial(storage)[0], {"x": 3})
    run_trial(storage, 0.4)
    assert get_states(storage) == ["complete", "failed", "pruned", "pruned", "running"]
    assert [trial.params for trial in storage.read_trials(0, 9)] == [{"x": number} for number in range(5)]
    storage.deregister_worker("a")
    assert storage.get_trial(4).state is TrialState.QUEUED


def test_trials_are_read_in_pages(storage):
    for loss in range(5):
        run_trial(storage, loss)
    pages = [storage.read_trials(start, count) for start, count in [(0, 0), (1, 2), (3, 10**9), (5, 1)]]
    assert [[trial.number for trial in page] for page in pages] == [[], [1, 2], [3, 4], []]
    for number in (-1, 5):
        with pytest.raises(InputError, match=f"no trial {number}; it has 5 trials"):
            storage.get_trial(number)


def test_a_trials_details_survive_a_retry_the_finish_and_a_later_stage(storage):
    def get_details(trial):
        return trial.params, trial.distributions, trial.family, trial.attributes

    expected = ({"x": 0}, DISTRIBUTIONS, "linear", {"epoch": 2, "history": [], "note": None})
    lease, _ = claim_trial(storage, "a")
    storage.set_trial_params(lease, {"x": 0}, distributions=DISTRIBUTIONS, family="linear")
    storage.set_trial_attributes(lease, {"epoch": 1, "history": []})
    storage.set_trial_attributes(lease, {"epoch": 2, "note": None})
    storage.deregister_worker("a")

    lease, trial = claim_trial(storage, "b")
    assert get_details(trial) == expected
    storage.append_evaluation(lease, make_evaluation(0, 0.5))
    storage.finish_trial(lease, TrialState.PRUNED)
    trial = storage.get_trial(0)
    assert (get_details(trial), trial.state, trial.attempt) == (expected, TrialState.PRUNED, 1)

    storage.enqueue_trial(0, {"x": 0}, 2)
    assert get_states(storage) == [TrialState.QUEUED]
    lease, trial = claim_trial(storage, "b")
    assert get_details(trial) == expected
    storage.append_evaluation(lease, make_evaluation(0, 0.4, stage=2))
    storage.finish_trial(lease)
    trial = storage.get_trial(0)
    assert (get_details(trial), trial.state, trial.last_evaluation.stage) == (
        expected,
        TrialState.COMPLETE,
        2,
    )


def test_a_worker_can_lease_several_trials(storage):
    leases = [claim_trial(storage, "a", finish_previous=False)[0] for _ in range(3)]
    storage.append_evaluation(leases[1], make_evaluation(1, 0.5))
    storage.finish_trial(leases[1])
    assert get_states(storage) == ["running", "complete", "running"]
    assert [storage.holds_lease(lease) for lease in leases] == [True, False, True]
    storage.deregister_worker("a", lost=True)
    assert [claim_trial(storage, worker)[1].number for worker in "bc"] == [0, 2]


def test_intermediate_values_are_merged_by_step(storage):
    run_trial(storage, 0.5)
    lease, _ = claim_trial(storage)
    for batch in [{2: 0.1 + 0.2, 1: 0.9}, {}, {1: 0.8, 3: -math.inf}, {4: math.nan}]:
        storage.append_intermediate_values(lease, batch)
    values_by_trial = storage.read_intermediate_values(0, 5)
    assert math.isnan(values_by_trial[1].pop(4))
    assert values_by_trial == {1: {1: 0.8, 2: 0.1 + 0.2, 3: -math.inf}}
    assert storage.read_intermediate_values(0, 1) == {}


def test_a_lock_has_one_live_holder_and_counts_crashes(storage):
    send_heartbeat(storage, "a")
    send_heartbeat(storage, "b")
    assert [storage.acquire_lock(worker, "refit") for worker in "aba"] == [0, None, 0]
    storage.release_lock("b", "refit")
    assert storage.acquire_lock("b", "refit") is None
    storage.deregister_worker("a", lost=True)
    assert storage.acquire_lock("b", "refit") == 1
    storage.release_lock("b", "refit")
    assert storage.acquire_lock("a", "refit") == 0


def test_a_blob_can_be_overwritten_and_deleted(storage):
    for content in (random.Random(0).randbytes(2 * CHUNK_BYTES + 5), b"short"):
        storage.write_blob("model", content)
        assert storage.read_blob("model") == content
    storage.delete_blob("model")
    assert (storage.read_blob("model"), storage.list_blobs()) == (None, [])


def test_children_are_separate_storages(storage):
    for name in ("south", "north-east"):
        with storage.open_child(name) as child:
            child.compare_and_swap_experiment(RUNNING_EXPERIMENT)
            run_trial(child, 0.5)
            assert child.list_children() == []
    assert storage.list_children() == ["north-east", "south"]
    assert storage.get_statistics().trial_count == 0


def test_a_deleted_experiment_stays_deleted(storage, store_address, backend):
    storage.set_trial_params(claim_trial(storage)[0], {"x": 0})
    run_trial(storage, 0.5)
    lease, _ = claim_trial(storage, finish_previous=False)
    storage.append_intermediate_values(lease, {1: 0.5})
    storage.write_blob("model", b"x")
    storage.delete()
    assert send_heartbeat(storage, "a").version == 0
    assert storage.claim_trial(lease, 1, 10) is ClaimRefusal.STALE
    assert (storage.read_log(0, 9), storage.list_blobs(), storage.get_statistics().workers) == ([], [], {})
    assert (storage.read_saved_trials(range(9)), storage.read_intermediate_values(0, 9)) == ({}, {})
    with pytest.raises(KubetuneError, match="results are gone"):
        storage.get_experiment()
    if backend == "redis":
        url, name = store_address
        with connect_redis(url) as client:
            assert client.keys(f"*{name}*") == []


def test_a_copy_is_complete_and_resumable(storage):
    run_trial(storage, 0.5)
    run_trial(storage, None)
    lease, _ = claim_trial(storage)
    storage.set_trial_params(lease, {"x": 2}, distributions=DISTRIBUTIONS, family="linear")
    storage.append_intermediate_values(lease, {1: 0.3})
    storage.append_evaluation(lease, make_evaluation(2, 0.2))
    storage.set_trial_params(claim_trial(storage)[0], {"x": 3})
    # No record refers to the second blob, as with the cached source runs of a transfer.
    blobs = {"model": b"trees", "earlier-runs": b"[]"}
    for name, content in blobs.items():
        storage.write_blob(name, content)
    result = FinalResult(best_evaluation=storage.get_statistics().incumbent, model_artifact="model")
    storage.update_experiment(lambda experiment: experiment.replace(final_result=result))
    storage.deregister_worker("a")

    with SqliteStorage.create_in_memory() as copy:
        copy.copy_from(storage)
        assert copy.get_statistics() == storage.get_statistics()
        assert list(copy.iterate_evaluations()) == list(storage.iterate_evaluations())
        assert copy.read_trials(0, 9) == storage.read_trials(0, 9)
        assert copy.read_intermediate_values(0, 9) == {2: {1: 0.3}}
        assert copy.get_experiment().final_result == result
        assert {name: copy.read_blob(name) for name in copy.list_blobs()} == blobs
        assert claim_trial(copy)[1] == TrialRecord(number=3, params={"x": 3}, attempt=1)
        lease, trial = claim_trial(copy)
        assert not copy.set_trial_params(lease, {"x": 0})
        assert (trial.number, copy.append_evaluation(lease, make_evaluation(4, 0.3)).rank) == (4, 1)
