"""Train one trial with a learner, stage by stage."""

import traceback
from collections.abc import Callable
from typing import Self

from kubetune_core.errors import StorageUnavailableError
from kubetune_worker.history.context import SearchContext
from kubetune_worker.learners.base import (
    EvaluationError,
    EvaluationRequest,
    FoldScores,
    Learner,
    StoppingCriteria,
    Trainer,
    TrialCancelledError,
)
from kubetune_worker.learners.user_code import CodeChangedError
from kubetune_worker.study.trial import StageResult, Trial

# After this many workers have died on a trial it fails, so that one configuration cannot kill every worker in turn.
MAX_LOST_ATTEMPTS = 3


class TrialRunner:
    """Keeps the trial's trainers, one for each seed, so that a later stage continues their models."""

    def __init__(
        self, context: SearchContext, learner: Learner, raise_if_cancelled: Callable[[], None]
    ) -> None:
        self._spec = context.spec
        self._timer = context.timer
        self._learner = learner
        self._raise_if_cancelled = raise_if_cancelled
        self._trainers: list[Trainer] = []

    def evaluate_stage(self, trial: Trial, stopping_criteria: StoppingCriteria | None) -> StageResult:
        """Evaluate the trial's current stage. An error of the learner becomes a failed result."""
        try:
            with self._timer.measure_activity("learner"):
                seed_scores = self._train_seeds(trial, stopping_criteria)
        except TrialCancelledError, StorageUnavailableError, CodeChangedError:
            raise
        except EvaluationError as error:
            return StageResult(
                "failed", budget=trial.stage_info.budget, error=str(error), detail=error.detail
            )
        except Exception as error:
            message, detail = f"{type(error).__name__}: {error}", traceback.format_exc()
            return StageResult("failed", budget=trial.stage_info.budget, error=message, detail=detail)
        first_scores, first_trainer = seed_scores[0], self._trainers[0]
        return StageResult(
            state="pruned" if first_scores.is_pruned else "complete",
            scores=[scores.folds for scores in seed_scores],
            budget=first_scores.budget,
            is_final=first_scores.is_final,
            score_holdout=first_trainer.score_holdout,
            pack_files=first_trainer.pack_files,
        )

    def close(self) -> None:
        while self._trainers:
            self._trainers.pop().close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _train_seeds(self, trial: Trial, stopping_criteria: StoppingCriteria | None) -> list[FoldScores]:
        if trial.record.lost_attempts >= MAX_LOST_ATTEMPTS:
            raise EvaluationError(
                f"{MAX_LOST_ATTEMPTS} workers died on this trial; it may need too much memory"
            )
        stage, timeout = trial.stage_info, self._spec.learner.timeout

        def raise_if_cancelled_or_timed_out() -> None:
            self._raise_if_cancelled()
            if timeout and self._timer.clock() - trial.start_time > timeout:
                raise EvaluationError(f"took longer than learner.timeout, {timeout:g} s")

        if not self._spec.search.hot_start:
            self.close()
        # Every trial has the same seeds, so that trials differ only in their parameters.
        for seed_index in range(len(self._trainers), stage.seeds):
            self._trainers.append(self._learner.create_trainer(trial.params, self._spec.seed + seed_index))
        request = EvaluationRequest(
            stage.budget, stage.data_fraction, stopping_criteria, raise_if_cancelled_or_timed_out, self._timer
        )
        return [trainer.evaluate(request) for trainer in self._trainers]
