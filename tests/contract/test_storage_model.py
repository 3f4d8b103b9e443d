"""Compare each back end with an in-memory reference model, over random sequences of operations."""

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from kubetune_core.records import RungRank, TrialRecord, TrialState
from kubetune_core.state.states import ExperimentState
from kubetune_core.storage import open_storage
from kubetune_core.storage.base import ClaimRefusal, Lease, LeaseLostError
from tests.support.storage import RUNNING_EXPERIMENT, make_evaluation, send_heartbeat

TRIAL_LIMIT = 8
WORKERS = st.sampled_from("abc")
SMALL_INTEGERS = st.integers(0, 5)
USUALLY_TRUE = st.booleans() | st.just(True)


def remove_times(evaluations):
    return [evaluation.replace(at=0.0) for evaluation in evaluations]


class StorageModel(RuleBasedStateMachine):
    def __init__(self, storage):
        super().__init__()
        self.storage = storage
        storage.delete()
        storage.compare_and_swap_experiment(RUNNING_EXPERIMENT)
        self.version, self.is_searching, self.trial_count = 1, True, 0
        self.live_workers, self.seen = set(), set()
        self.queue, self.log, self.incumbents = [], [], []
        # Every lease that was ever used, and the trials of those that are still held.
        self.leases, self.running = [Lease("a", "unused")], {}
        # By trial number, the state that was passed when it last finished.
        self.explicit_states = {}
        self.lock_holder, self.crash_count = None, 0

    def choose_lease(self, index):
        """Return a held lease for most values of `index`, and otherwise any lease."""
        candidates = list(self.running) if self.running and index < 5 else self.leases
        return candidates[index % len(candidates)]

    def release_leases(self, worker):
        trials = [self.running.pop(lease) for lease in list(self.running) if lease.worker == worker]
        return sorted(trials, key=lambda trial: trial.number)

    @rule(
        worker=WORKERS,
        sends_heartbeat=USUALLY_TRUE,
        finish_previous=USUALLY_TRUE,
        call_count=st.integers(1, 2),
    )
    def claim_trial(self, worker, sends_heartbeat, finish_previous, call_count):
        if sends_heartbeat:
            assert send_heartbeat(self.storage, worker, 3600).version == self.version
            self.live_workers.add(worker)
        lease = Lease(worker, str(len(self.leases)))
        self.leases.append(lease)
        if finish_previous:
            for trial in self.release_leases(worker):
                self.explicit_states.pop(trial.number, None)
        if not self.is_searching or worker not in self.live_workers:
            expected = ClaimRefusal.STALE
        elif self.queue:
            expected = self.running[lease] = self.queue.pop(0)
        elif self.trial_count < TRIAL_LIMIT:
            expected = self.running[lease] = TrialRecord(number=self.trial_count)
            self.trial_count += 1
        else:
            expected = ClaimRefusal.BUSY if self.running else ClaimRefusal.DONE
        for _ in range(call_count):
            actual = self.storage.claim_trial(
                lease, self.version, TRIAL_LIMIT, finish_previous=finish_previous
            )
            assert actual == expected

    @rule(lease_index=SMALL_INTEGERS, value=SMALL_INTEGERS)
    def set_trial_params(self, lease_index, value):
        lease = self.choose_lease(lease_index)
        trial = self.running.get(lease)
        if trial and trial.params in (None, {"x": value}):
            is_accepted = trial.params is not None or value not in self.seen
            assert self.storage.set_trial_params(lease, {"x": value}) == is_accepted
            if is_accepted:
                self.seen.add(value)
                self.running[lease] = trial.replace(params={"x": value})

    @rule(
        lease_index=SMALL_INTEGERS,
        loss=st.none() | SMALL_INTEGERS,
        fidelity_index=st.integers(0, 1),
        call_count=st.integers(1, 2),
    )
    def append_evaluation(self, lease_index, loss, fidelity_index, call_count):
        lease = self.choose_lease(lease_index)
        trial = self.running.get(lease)
        stage = trial.rung_rank.stage + 1 if trial and trial.rung_rank else 1
        evaluation = make_evaluation(trial.number if trial else 0, loss, stage, fidelity_index=fidelity_index)
        with pytest.raises(LeaseLostError):
            self.storage.append_evaluation(Lease(lease.worker, "wrong"), evaluation)
        if not (trial and self.is_searching):
            with pytest.raises(LeaseLostError):
                self.storage.append_evaluation(lease, evaluation)
            return
        rung_losses = [other.loss_or_infinity for other in self.log if other.stage == stage]
        is_incumbent = loss is not None and (
            not self.incumbents or evaluation.sort_key < self.incumbents[-1].sort_key
        )
        expected = RungRank(
            stage=stage,
            rank=sum(other <= evaluation.loss_or_infinity for other in rung_losses),
            rung_size=len(rung_losses) + 1,
            failed=loss is None,
            is_incumbent=is_incumbent,
        )
        for _ in range(call_count):
            assert self.storage.append_evaluation(lease, evaluation) == expected
        self.log.append(evaluation)
        if is_incumbent:
            self.incumbents.append(evaluation)
        self.running[lease] = trial.replace(rung_rank=expected)

    @rule(lease_index=SMALL_INTEGERS, state=st.sampled_from([None, TrialState.PRUNED, TrialState.FAILED]))
    def finish_trial(self, lease_index, state):
        lease = self.choose_lease(lease_index)
        self.storage.finish_trial(lease, state)
        if trial := self.running.pop(lease, None):
            self.explicit_states[trial.number] = state

    @rule(worker=WORKERS, lost=st.booleans())
    def deregister_worker(self, worker, lost):
        self.storage.deregister_worker(worker, lost=lost)
        self.live_workers.discard(worker)
        for trial in self.release_leases(worker):
            self.queue.append(
                trial.replace(attempt=trial.attempt + 1, lost_attempts=trial.lost_attempts + lost)
            )

    @rule(number=SMALL_INTEGERS)
    def enqueue_trial(self, number):
        is_new = ("enqueued", number) not in self.seen
        is_unfinished = any(trial.number == number for trial in [*self.running.values(), *self.queue])
        if number >= self.trial_count or (is_new and is_unfinished):
            return
        self.storage.enqueue_trial(number, {"x": -1}, 1)
        if is_new:
            self.seen.add(("enqueued", number))
            self.queue.append(TrialRecord(number=number, params={"x": -1}, stage=1))

    @rule(is_searching=USUALLY_TRUE, is_stale=st.booleans())
    def compare_and_swap_experiment(self, is_searching, is_stale):
        state = ExperimentState.RUNNING if is_searching else ExperimentState.FINISHING
        desired = RUNNING_EXPERIMENT.replace(state=state, version=self.version - is_stale)
        assert self.storage.compare_and_swap_experiment(desired) != is_stale
        if not is_stale:
            self.version, self.is_searching = self.version + 1, is_searching

    @rule(worker=WORKERS, releases=st.booleans())
    def acquire_lock(self, worker, releases):
        if self.lock_holder != worker and self.lock_holder in self.live_workers:
            assert self.storage.acquire_lock(worker, "refit") is None
        else:
            if self.lock_holder not in (None, worker):
                self.crash_count += 1
            self.lock_holder = worker
            assert self.storage.acquire_lock(worker, "refit") == self.crash_count
        if releases:
            self.storage.release_lock(worker, "refit")
            if self.lock_holder == worker:
                self.lock_holder, self.crash_count = None, 0

    @invariant()
    def check_evaluations(self):
        assert remove_times(self.storage.iterate_evaluations()) == self.log
        assert remove_times(self.storage.get_incumbents()) == self.incumbents
        first_rung = [evaluation for evaluation in self.log if evaluation.stage == 1]
        first_rung.sort(key=lambda evaluation: evaluation.loss_or_infinity)
        assert remove_times(self.storage.get_ranked_evaluations("1", 99)) == first_rung
        statistics = self.storage.get_statistics()
        assert (statistics.trial_count, statistics.live_workers) == (
            self.trial_count,
            sorted(self.live_workers),
        )
        assert statistics.evaluation_count == len(self.log)
        assert statistics.failure_count == sum(evaluation.loss is None for evaluation in self.log)

    @invariant()
    def check_trials(self):
        unfinished = [
            *self.running.values(),
            *(trial.replace(state=TrialState.QUEUED) for trial in self.queue),
        ]
        assert sorted(map(repr, self.storage.get_unfinished_trials())) == sorted(map(repr, unfinished))
        expected_states = dict.fromkeys(range(self.trial_count), TrialState.PRUNED)
        expected_states |= {evaluation.trial: evaluation.state for evaluation in self.log}
        expected_states |= {number: state for number, state in self.explicit_states.items() if state}
        expected_states |= {trial.number: trial.state for trial in unfinished}
        assert {trial.number: trial.state for trial in self.storage.read_trials(0, 99)} == expected_states


def test_any_sequence_of_operations_matches_the_model(store_address):
    with open_storage(*store_address) as storage:
        run_state_machine_as_test(lambda: StorageModel(storage), settings=settings(stateful_step_count=50))
