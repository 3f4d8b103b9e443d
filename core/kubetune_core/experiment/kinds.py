"""The differences between a single search and a federation of child searches.

`get_experiment_kind` is the one dispatch on the kind: transitions, summaries and exports call its result.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple, override

from kubetune_core.federation.pairs import read_pairs
from kubetune_core.federation.summary import FederationSummary, summarize_federation
from kubetune_core.records import Evaluation, Params, Record, Statistics
from kubetune_core.spec import Spec
from kubetune_core.state.experiment import ExperimentRecord
from kubetune_core.storage import Storage

# The time limit of a search that has no stop rule and does not terminate by itself.
DEFAULT_TIME_LIMIT_SECONDS = 600.0


class BestTrialSummary(Record):
    # 0 in a federation, whose configuration is the minimum of a surface and not a trial.
    trial: int
    # The tuned parameters. The fixed ones are in `Summary.fixed_params`.
    params: Params
    budget: int | None
    score: float | None
    holdout: float | None
    holdout_interval: tuple[float, float] | None = None


class ExperimentProgress(NamedTuple):
    """The fields of a summary that depend on the kind of experiment."""

    best: BestTrialSummary | None
    trial_count: int
    evaluation_count: int
    failure_count: int
    live_worker_count: int
    federation: FederationSummary | None = None


class ExperimentKind(ABC):
    # Whether a change to `spec.stop` returns the experiment to Pending even while its search is running.
    restarts_on_stop_change: bool

    @abstractmethod
    def get_time_limit(self, spec: Spec) -> float | None:
        """Return the limit, in seconds, on the running time of the experiment's own search."""

    @abstractmethod
    def get_final_stop_reason(self, record: ExperimentRecord) -> str | None:
        """Return the stop reason with which a failed output is retried, or None to reopen the search first."""

    @abstractmethod
    def has_result(self, statistics: Statistics) -> bool:
        """Return whether any trial has a score."""

    @abstractmethod
    def saves_learner_model(self, spec: Spec) -> bool:
        """Return whether the final result includes the learner's model."""

    @abstractmethod
    def get_progress(self, record: ExperimentRecord, statistics: Statistics) -> ExperimentProgress:
        """Return the best configuration and the totals, including those of child experiments."""

    @abstractmethod
    def iterate_evaluations(self, storage: Storage) -> Iterator[Evaluation]:
        """Yield the evaluations that belong in `evaluations.csv`."""


class SingleSearchKind(ExperimentKind):
    """An experiment whose workers run trials in its own storage."""

    restarts_on_stop_change = False

    @override
    def get_time_limit(self, spec: Spec) -> float | None:
        if spec.stop.is_empty and not spec.search.is_self_terminating:
            return DEFAULT_TIME_LIMIT_SECONDS
        return spec.stop.time

    @override
    def get_final_stop_reason(self, record: ExperimentRecord) -> str | None:
        # The failure has overwritten the reason, and the terminators determine it again.
        return None

    @override
    def has_result(self, statistics: Statistics) -> bool:
        return statistics.incumbent is not None

    @override
    def saves_learner_model(self, spec: Spec) -> bool:
        return True

    @override
    def get_progress(self, record: ExperimentRecord, statistics: Statistics) -> ExperimentProgress:
        return ExperimentProgress(
            best=self._summarize_incumbent(record, statistics.incumbent),
            trial_count=statistics.trial_count,
            evaluation_count=statistics.evaluation_count,
            failure_count=statistics.failure_count,
            live_worker_count=len(statistics.live_workers),
        )

    def _summarize_incumbent(
        self, record: ExperimentRecord, incumbent: Evaluation | None
    ) -> BestTrialSummary | None:
        if incumbent is None:
            return None
        holdout, holdout_interval = incumbent.holdout, None
        if (result := record.final_result) and result.best_evaluation == incumbent:
            # After the refit, report the holdout score of the saved model.
            holdout, holdout_interval = result.holdout, result.holdout_interval
        return BestTrialSummary(
            trial=incumbent.trial,
            params=incumbent.params,
            budget=incumbent.budget,
            score=incumbent.score,
            holdout=holdout,
            holdout_interval=holdout_interval,
        )

    @override
    def iterate_evaluations(self, storage: Storage) -> Iterator[Evaluation]:
        return storage.iterate_evaluations()


class FederationKind(ExperimentKind):
    """A parent experiment that runs no trials. Each party's search is a child experiment."""

    # The parties must join again, to apply the new stop rules to their child experiments.
    restarts_on_stop_change = True

    @override
    def get_time_limit(self, spec: Spec) -> float | None:
        # `stop.time` applies to each child experiment.
        return None

    @override
    def get_final_stop_reason(self, record: ExperimentRecord) -> str | None:
        # The aggregator can retry the output alone, whereas reopening would need the parties.
        return record.federation_state.final_stop_reason

    @override
    def has_result(self, statistics: Statistics) -> bool:
        return any(report.evaluation_count > report.failure_count for report in statistics.workers.values())

    @override
    def saves_learner_model(self, spec: Spec) -> bool:
        return spec.learner.supports_joint_training

    @override
    def get_progress(self, record: ExperimentRecord, statistics: Statistics) -> ExperimentProgress:
        federation = summarize_federation(record, statistics)
        return ExperimentProgress(
            best=self._summarize_final_result(record),
            trial_count=sum(party.trials for party in federation.parties),
            evaluation_count=sum(party.evaluations for party in federation.parties),
            failure_count=sum(party.failures for party in federation.parties),
            live_worker_count=sum(party.workers_alive for party in federation.parties),
            federation=federation,
        )

    def _summarize_final_result(self, record: ExperimentRecord) -> BestTrialSummary | None:
        if (result := record.final_result) is None:
            return None
        # Version 0.1.0 stored the surface minimum as an evaluation.
        selected = result.surface_minimum or result.best_evaluation
        assert selected
        return BestTrialSummary(
            trial=0,
            params=selected.params,
            budget=selected.budget,
            score=selected.score,
            holdout=result.holdout,
        )

    @override
    def iterate_evaluations(self, storage: Storage) -> Iterator[Evaluation]:
        for party in storage.get_experiment().federation_state.submissions:
            yield from read_pairs(storage, party)


def get_experiment_kind(spec: Spec) -> ExperimentKind:
    return FederationKind() if spec.federation else SingleSearchKind()
