"""The requests that `IsolatedLearner` sends, and their execution in the learner's subprocess."""

import time
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kubetune_core.records import Evaluation, Params
from kubetune_core.state.experiment import FinalResult, StageInfo
from kubetune_worker.history.activity_timer import ActivityTimer
from kubetune_worker.isolation.messages import Request, ServerContext, SubprocessError
from kubetune_worker.learners.base import (
    EvaluationError,
    EvaluationRequest,
    FoldScores,
    Learner,
    StoppingCriteria,
    Trainer,
)

# Takes a temporary directory, which is deleted when the subprocess exits for any reason.
LearnerFactory = Callable[[Path], Learner]

# The attributes that the proxy copies from the learner.
_PROXIED_ATTRIBUTES = (
    "budget_parameter",
    "default_budget",
    "default_params",
    "default_space",
    "direction",
    "fingerprint",
    "identity",
    "is_boosting",
    "metric_name",
    "parameter_aliases",
    "prior_fold_noise",
    "profile",
    "range_factors",
    "supports_pruning",
)
_STATE_KEY = "learner"


def _ignore_cancellation() -> None:
    """Do nothing: the worker checks for cancellation, and kills this process."""


@dataclass
class _LearnerState:
    learner: Learner
    trainers: dict[int, Trainer] = field(default_factory=dict)
    timer: ActivityTimer = field(default_factory=lambda: ActivityTimer(time.monotonic))


@dataclass
class LoadLearner(Request[dict[str, Any]]):
    """Create the learner, and return the attributes that the proxy copies."""

    create_learner: LearnerFactory

    def execute(self, context: ServerContext) -> dict[str, Any]:
        learner = self.create_learner(context.temporary_directory)
        context.state[_STATE_KEY] = _LearnerState(learner)
        return {name: getattr(learner, name) for name in _PROXIED_ATTRIBUTES}


class _LearnerRequest[Reply](Request[Reply]):
    def execute(self, context: ServerContext) -> Reply:
        try:
            return self.apply_to(context.state[_STATE_KEY])
        except EvaluationError as error:
            raise SubprocessError(str(error), error.detail) from None

    @abstractmethod
    def apply_to(self, state: _LearnerState) -> Reply: ...


@dataclass
class GetStage(_LearnerRequest[StageInfo]):
    budget: int | None
    max_budget: int | None

    def apply_to(self, state: _LearnerState) -> StageInfo:
        return state.learner.get_stage(self.budget, self.max_budget)


@dataclass
class Evaluate(_LearnerRequest[FoldScores]):
    trainer_id: int
    params: Params
    seed: int
    budget: int | None
    data_fraction: float
    stopping_criteria: StoppingCriteria | None
    # Closing them with the next evaluation saves one round trip for each trial.
    closed_trainer_ids: list[int]

    def apply_to(self, state: _LearnerState) -> FoldScores:
        for trainer_id in self.closed_trainer_ids:
            if trainer := state.trainers.pop(trainer_id, None):
                trainer.close()
        if self.trainer_id not in state.trainers:
            state.trainers[self.trainer_id] = state.learner.create_trainer(self.params, self.seed)
        request = EvaluationRequest(
            self.budget, self.data_fraction, self.stopping_criteria, _ignore_cancellation, state.timer
        )
        return state.trainers[self.trainer_id].evaluate(request)


@dataclass
class ScoreHoldout(_LearnerRequest[float | None]):
    trainer_id: int

    def apply_to(self, state: _LearnerState) -> float | None:
        return state.trainers[self.trainer_id].score_holdout()


@dataclass
class PackFiles(_LearnerRequest[bytes | None]):
    trainer_id: int

    def apply_to(self, state: _LearnerState) -> bytes | None:
        return state.trainers[self.trainer_id].pack_files()


@dataclass
class Refit(_LearnerRequest[FinalResult]):
    best_evaluation: Evaluation
    files: bytes | None
    directory: Path

    def apply_to(self, state: _LearnerState) -> FinalResult:
        return state.learner.refit(self.best_evaluation, self.files, self.directory, _ignore_cancellation)
