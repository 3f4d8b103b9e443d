"""`Study`: the ask-and-tell interface to a search, and the only writer of trials.

Samplers, schedulers, pruners and terminators read one `TrialHistory` and return decisions, which a study applies.
Each worker has its own study, and they coordinate only through the storage. A study starts no thread, handles no
signal, trains nothing, and is not thread-safe.
"""

import secrets
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from kubetune_core.errors import KubetuneError
from kubetune_core.experiment.lifecycle import mark_failed, start_search, stop_search
from kubetune_core.records import Params, TrialRecord
from kubetune_core.state.experiment import Plan
from kubetune_core.state.states import ExperimentState, StopReason
from kubetune_core.storage.base import ClaimRefusal, Lease, LeaseLostError
from kubetune_worker.history.decisions import StopDecision
from kubetune_worker.history.learner_info import LearnerInfo
from kubetune_worker.history.trial_history import TrialHistory
from kubetune_worker.learners.base import StoppingCriteria
from kubetune_worker.samplers.base import Sampler
from kubetune_worker.schedulers.base import Decision, Promotion
from kubetune_worker.study.log_reader import LogReader
from kubetune_worker.study.promotions import apply_promotion
from kubetune_worker.study.results import ResultWriter
from kubetune_worker.study.session import WorkerSession
from kubetune_worker.study.strategies import create_strategies
from kubetune_worker.study.trial import EvaluationState, StageResult, Trial, build_evaluation
from kubetune_worker.terminators.base import Terminator
from kubetune_worker.terminators.factory import create_terminators

# The largest integer that Redis' Lua represents exactly.
_NO_TRIAL_LIMIT = 2**53


class Study:
    def __init__(
        self,
        session: WorkerSession,
        plan: Plan,
        learner: LearnerInfo,
        *,
        base_dir: Path = Path(),
        sampler: Sampler | None = None,
    ) -> None:
        """Create the strategies, which raises InputError for settings that cannot work.

        Args:
            session: The storage, the worker's name and its timer.
            plan: The spec with its defaults filled in, and the stages.
            learner: The facts about the learner that the strategies use.
            base_dir: Where the relative paths of `search.transferFrom` start, and `search.sampler` is imported.
            sampler: Replaces the sampler of `search.algorithm` and of `search.sampler`.
        """
        self._session = session
        self._storage = session.storage
        self._timer = session.timer
        strategies = create_strategies(session, plan, learner, base_dir, sampler)
        self.context, self._candidates, self._scheduler, self._pruner = strategies
        top_rung_key = self._scheduler.get_rung_key(0, len(plan.stages))
        self.history = TrialHistory(session.storage, session.timer, top_rung_key)
        self._log_reader = LogReader(
            session.storage, session.worker, session.timer, self._scheduler.final_stage
        )
        self._results = ResultWriter(session, plan.spec.validation.holdout_for == "all")
        self._terminators: list[Terminator] = []
        # The generation of the spec that the terminators were created from.
        self._spec_generation: int | None = None
        # The trials that `ask` has returned and that are not finished, by number.
        self._open_trials: dict[int, Trial] = {}

    @property
    def is_running(self) -> bool:
        """Whether the search was running at the last heartbeat."""
        return self._session.experiment.state == ExperimentState.RUNNING

    def ask(self) -> Trial | None:
        """Lease a queued trial or a new one.

        Returns None if the search has stopped or, while `is_running`, if no trial may start until others finish.
        """
        if self._session.experiment.state == ExperimentState.PENDING:
            start_search(self._storage)
            self._session.send_heartbeat()
        while self.is_running:
            if self._session.experiment.spec_generation != self._spec_generation:
                self._reset_terminators()
                continue
            lease = Lease(self._session.worker, secrets.token_hex(6))
            claimed = self._claim_trial(lease)
            if claimed is ClaimRefusal.BUSY:
                return None
            if not isinstance(claimed, TrialRecord):
                self._session.send_heartbeat()
                continue
            try:
                if trial := self._start_trial(lease, claimed):
                    return trial
            except LeaseLostError:
                self.release_trials()
        return None

    def tell(
        self,
        trial: Trial,
        values: float | Sequence[float] | None = None,
        state: EvaluationState | None = None,
    ) -> None:
        """Record the score, or the score of each fold, of the trial's current stage."""
        scores = []
        if values is not None:
            scores = [list(values) if isinstance(values, Sequence) else [values]]
        self.tell_result(trial, StageResult(state or "complete", scores, trial.stage_info.budget))

    def tell_result(self, trial: Trial, result: StageResult) -> None:
        """Record the result of the trial's current stage, and move the trial to its next stage or finish it.

        A result that arrives after the lease has expired, or after the search has stopped, is discarded.
        """
        if trial.is_finished:
            raise KubetuneError(f"trial {trial.number} is finished, and takes no further result")
        scheduler = self._scheduler
        rung_key = scheduler.get_rung_key(trial.number, trial.stage)
        fidelity_index = scheduler.fidelity_indexes[trial.stage - 1]
        evaluation = build_evaluation(
            self.context, trial, result, self._session.worker, rung_key, fidelity_index
        )
        try:
            rank = self._results.write_result(trial.lease, evaluation, result)
        except LeaseLostError:
            self.release_trials()
            return
        self.history.observe_result(evaluation, rank)
        trial.record = trial.record.replace(rung_rank=rank)
        if self._check_termination():
            return
        # With more data or more seeds, the next stage is worth evaluating even if more budget is not.
        is_final = result.is_final and fidelity_index == scheduler.fidelity_indexes[-1]
        next_stage = None if is_final else self._choose_stage(trial.record)
        if next_stage is None:
            trial.is_finished = True
            del self._open_trials[trial.number]
            self._finish_lease(trial.lease)
        else:
            trial.stage, trial.stage_info = next_stage, self.context.stages[next_stage - 1]
            trial.start_time = self._timer.clock()

    def get_stopping_criteria(self, trial: Trial) -> StoppingCriteria | None:
        """Return the pruner's criteria for ending the trial's current stage early, if it may end early."""
        rung_key = self._scheduler.get_rung_key(trial.number, trial.stage)
        return self._pruner.get_criteria(self.history, rung_key, trial.stage)

    def release_trials(self) -> None:
        """Queue this worker's unfinished trials for any worker to continue."""
        for trial in self._open_trials.values():
            trial.is_finished = True
        self._open_trials.clear()
        self._storage.deregister_worker(self._session.worker)
        self._session.send_heartbeat()

    def _claim_trial(self, lease: Lease) -> TrialRecord | ClaimRefusal:
        """Claim a trial. If that stops the search or changes the record, return STALE."""
        experiment = self._session.experiment
        if self._scheduler.needs_progress:
            self.history.observe_progress(self._log_reader.read_progress())
        if decision := self._scheduler.check_stage(self.history, experiment):
            self._apply_decision(decision)
            if isinstance(decision, StopDecision):
                return ClaimRefusal.STALE
        trial_limit = experiment.spec.stop.trials
        limit = min(trial_limit or _NO_TRIAL_LIMIT, self._candidates.capacity or _NO_TRIAL_LIMIT)
        with self._timer.measure_activity("store"):
            claimed = self._storage.claim_trial(
                lease, experiment.version, limit, finish_previous=not self._open_trials
            )
        if claimed is not ClaimRefusal.DONE:
            return claimed
        if promotion := self._scheduler.plan_final_promotion(self.history, experiment):
            self._apply_decision(promotion)
            # If the record is unchanged, another worker holds the promotion's lock.
            has_changed = self._storage.get_experiment().version != experiment.version
            return ClaimRefusal.STALE if has_changed else ClaimRefusal.BUSY
        reason = StopReason.TRIAL_LIMIT if limit == trial_limit else StopReason.SPACE_EXHAUSTED
        self._apply_decision(StopDecision(reason))
        return ClaimRefusal.STALE

    def _start_trial(self, lease: Lease, record: TrialRecord) -> Trial | None:
        """Return None if the scheduler has no further stage for a trial that was queued."""
        params = record.params
        if params is None:
            params = self._sample_params(lease, record)
            record = record.replace(params=params)
        if (stage := self._choose_stage(record)) is None:
            self._finish_lease(lease)
            return None
        trial = Trial(record, lease, params, stage, self.context.stages[stage - 1], self._timer.clock())
        self._open_trials[trial.number] = trial
        return trial

    def _sample_params(self, lease: Lease, record: TrialRecord) -> Params:
        for params in self._candidates.generate_candidates(self.history, record.number):
            if self._candidates.needs_deduplication:
                with self._timer.measure_activity("store"):
                    if not self._storage.set_trial_params(lease, params):
                        continue
            if record.rung_rank is None:
                self._timer.trial_count += 1
            return params
        raise KubetuneError("spec.space has no configuration left that no trial has had")

    def _choose_stage(self, record: TrialRecord) -> int | None:
        if record.rung_rank is None:
            return self._scheduler.choose_first_stage(self.history, record)
        decision = self._scheduler.handle_result(self.history, record, record.rung_rank)
        if decision is Decision.CONTINUE:
            return record.rung_rank.stage + 1
        if decision is Decision.REQUEUE and record.params is not None:
            stage = self._scheduler.get_current_stage(self._storage.get_experiment())
            self._storage.enqueue_trial(record.number, record.params, stage)
        return None

    def _finish_lease(self, lease: Lease) -> None:
        # With no other open trial, the next claim finishes this one, which saves a round trip.
        if self._open_trials:
            with suppress(LeaseLostError):
                self._storage.finish_trial(lease)

    def _reset_terminators(self) -> None:
        experiment = self._session.experiment
        self._spec_generation = experiment.spec_generation
        self._terminators = create_terminators(self.context, experiment.spec.stop)
        self._check_termination()

    def _check_termination(self) -> bool:
        """Stop the search if a terminator says so, and return whether one did."""
        for terminator in self._terminators:
            if terminator.needs_progress:
                self.history.observe_progress(self._log_reader.read_progress())
            decision = terminator.check_termination(self.history)
            experiment = self._session.experiment
            if terminator.merge_state(experiment) is not experiment:
                self._storage.update_experiment(terminator.merge_state)
            if decision:
                self._apply_decision(decision)
                self.release_trials()
                return True
        return False

    def _apply_decision(self, decision: Promotion | StopDecision) -> None:
        if isinstance(decision, Promotion):
            apply_promotion(self._storage, self._session.worker, decision)
        elif decision.is_failure:
            mark_failed(self._storage, decision.reason, decision.message or "")
        else:
            stop_search(self._storage, decision.reason, decision.message, generation=self._spec_generation)
