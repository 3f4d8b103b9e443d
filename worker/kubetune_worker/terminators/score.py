"""End the search when the incumbent reaches `stop.score`."""

from kubetune_core.state.states import StopReason
from kubetune_worker.history.context import SearchContext
from kubetune_worker.history.decisions import StopDecision
from kubetune_worker.history.trial_history import TrialHistory
from kubetune_worker.terminators.base import Terminator, is_at_full_fidelity


class ScoreTerminator(Terminator):
    def __init__(self, context: SearchContext, target_score: float) -> None:
        self._stages = context.stages
        self._target_loss = context.learner.to_loss(target_score)
        self._checked_incumbent_count: int | None = None

    def check_termination(self, history: TrialHistory) -> StopDecision | None:
        # The worker that produces an incumbent checks it, so the others need not query the storage.
        if history.own_incumbent_count == self._checked_incumbent_count:
            return None
        self._checked_incumbent_count = history.own_incumbent_count
        incumbent = history.get_incumbent()
        if incumbent is None or incumbent.loss_or_infinity > self._target_loss:
            return None
        if not is_at_full_fidelity(incumbent, self._stages):
            return None
        return StopDecision(StopReason.SCORE_REACHED)
