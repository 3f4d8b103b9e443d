"""A trial as `Study.ask` returns it, and the result of one of its stages."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, Literal

from kubetune_core.records import Evaluation, Params, TrialRecord
from kubetune_core.state.experiment import StageInfo
from kubetune_core.storage.base import Lease
from kubetune_worker.history.context import SearchContext

EvaluationState = Literal["complete", "failed", "pruned"]

_MAX_ERROR_LENGTH, _MAX_DETAIL_LENGTH = 500, 2000


@dataclass
class Trial:
    """A leased trial. After each `Study.tell` it is either finished or at its next stage."""

    record: TrialRecord
    lease: Lease
    params: Params
    # The one-based number of the stage to evaluate, and that stage's budget, data fraction and seed count.
    stage: int
    stage_info: StageInfo
    # The timer's clock when the stage began.
    start_time: float
    is_finished: bool = False

    @property
    def number(self) -> int:
        return self.record.number


@dataclass(frozen=True)
class StageResult:
    state: EvaluationState = "complete"
    # For each seed, the score of each fold. A pruned result has only its first folds.
    scores: list[list[float]] = field(default_factory=list)
    # The budget that the scores belong to, which early stopping may have reduced.
    budget: int | None = None
    # Whether a larger budget would not improve the score.
    is_final: bool = False
    error: str | None = None
    # The traceback, or the end of the learner's output.
    detail: str | None = None
    # These two are expensive, so `Study` calls them only when needed, as for a new incumbent.
    score_holdout: Callable[[], float | None] = lambda: None
    pack_files: Callable[[], bytes | None] = lambda: None


def build_evaluation(
    context: SearchContext, trial: Trial, result: StageResult, worker: str, rung_key: str, fidelity_index: int
) -> Evaluation:
    seconds = context.timer.clock() - trial.start_time
    return Evaluation(
        trial=trial.number,
        stage=trial.stage,
        params=trial.params,
        worker=worker,
        rung_key=rung_key,
        fidelity_index=fidelity_index,
        seconds=round(seconds, 6),
        budget=result.budget,
        **_get_state_fields(context, result, seconds),
    )


def _get_state_fields(context: SearchContext, result: StageResult, seconds: float) -> dict[str, Any]:
    if result.state == "failed":
        error = (result.error or "the trial failed")[:_MAX_ERROR_LENGTH]
        detail = result.detail[-_MAX_DETAIL_LENGTH:] if result.detail else None
        return {"state": "failed", "error": error, "detail": detail}
    if result.state == "pruned":
        return {"state": "pruned", "folds": result.scores[0] if result.scores else []}
    fold_counts = {len(seed_scores) for seed_scores in result.scores}
    if len(fold_counts) != 1 or 0 in fold_counts:
        error = f"expected the same positive number of scores from each seed, got {sorted(fold_counts)}"
        return {"state": "failed", "error": error}
    try:
        seed_means = [fmean(scores) for scores in result.scores]
        fold_scores = result.scores[0]
        score = seed_means[0]
        if len(result.scores) > 1:
            fold_scores = [fmean(scores) for scores in zip(*result.scores, strict=True)]
            score = fmean(fold_scores)
    except (OverflowError, ValueError) as error:
        return {"state": "failed", "error": f"the scores have no finite mean: {error}"}
    if not math.isfinite(score):
        return {"state": "failed", "error": f"the score is {score}"}
    penalty = context.spec.search.penalties.compute_penalty(seed_means, seconds)
    loss = context.learner.to_loss(score) + penalty
    return {
        "state": "complete",
        # The score includes the penalty too, so that it ranks like the loss.
        "score": context.learner.to_loss(loss),
        "loss": loss,
        "folds": fold_scores if len(fold_scores) > 1 else [],
    }
