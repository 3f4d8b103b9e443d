"""The stopping criteria of one evaluation."""

from collections.abc import Sequence
from dataclasses import dataclass

from kubetune_worker.pruners.early_stopping import EarlyStopping
from kubetune_worker.pruners.thresholds import PruningThresholds


@dataclass(frozen=True)
class PruningCriteria:
    """Implements the learners' `StoppingCriteria` protocol."""

    # Early stopping may select any budget from this one up. With None it selects the request's budget.
    min_budget: int | None = None
    # With None, learning curves stop early but nothing is pruned.
    thresholds: PruningThresholds | None = None

    @property
    def is_pruning(self) -> bool:
        return self.thresholds is not None

    def should_prune(self, first_scores: Sequence[float], elapsed_seconds: float = 0.0) -> bool:
        if self.thresholds is None or self.thresholds.cutoff is None:
            return False
        accrued_penalty = self.thresholds.penalty_per_second * elapsed_seconds
        return self.thresholds.cutoff.is_significantly_worse(first_scores, accrued_penalty)

    def should_end_trial(self, previous_loss: float, loss: float) -> bool:
        return self.is_pruning and loss >= previous_loss

    def create_curve_monitor(
        self, budget: int, loss_sign: int, learning_rate: float, completed_budget: int
    ) -> EarlyStopping:
        return EarlyStopping(
            min_rounds=min(self.min_budget or budget, budget),
            max_rounds=budget,
            loss_sign=loss_sign,
            learning_rate=learning_rate,
            thresholds=self.thresholds,
            completed_rounds=completed_budget if self.is_pruning else 0,
        )
