"""The results that a trial's first folds are compared with."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

# The number of standard errors by which a trial must be worse. At 1.5, one in 15 equally good trials is pruned.
_MIN_STANDARD_ERRORS = 1.5


@dataclass(frozen=True)
class ReferenceScores:
    """The fold scores of a complete evaluation."""

    scores: Sequence[float]
    # -1 where higher scores are better.
    sign: int
    # The standard deviation of the difference between two trials on one fold. Infinite if unknown.
    noise: float
    # The `search.penalties` amount in this result's ranked loss. Fold scores do not include it.
    penalty: float = 0.0

    def is_significantly_worse(self, first_scores: Sequence[float], min_penalty: float = 0.0) -> bool:
        """Return whether a trial with `first_scores` is unlikely to reach this result's penalized loss.

        `min_penalty` is a lower bound on that trial's penalty.
        """
        scored_count, fold_count = len(first_scores), len(self.scores)
        excess_loss = self.sign * (sum(first_scores) - sum(self.scores[:scored_count])) / scored_count
        excess_loss += min_penalty - self.penalty
        if scored_count >= fold_count:
            return excess_loss > 0
        return excess_loss > _MIN_STANDARD_ERRORS * self.noise * math.sqrt(1 / scored_count - 1 / fold_count)


@dataclass(frozen=True)
class PruningThresholds:
    # The result that an evaluation must beat to be promoted or, at the last stage, to become the incumbent.
    cutoff: ReferenceScores | None
    incumbent: ReferenceScores | None
    # The budget of the last stage, within which a trial may still reach the incumbent.
    max_budget: int | None
    # Set only under successive halving, which depends on many trials: a slow trial must reach the incumbent by then.
    incumbent_budget: int | None = None
    # `search.penalties.cost`.
    penalty_per_second: float = 0.0
