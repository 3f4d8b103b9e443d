"""Keep a party's data out of its search, since everything that the search receives can reach the storage."""

import logging
from collections.abc import Callable
from pathlib import Path
from statistics import fmean

from kubetune_core.errors import InputError, StorageUnavailableError
from kubetune_core.records import Evaluation, Params
from kubetune_core.state.experiment import FinalResult, StageInfo
from kubetune_core.state.federation import PartyFailure
from kubetune_worker.data.io.locations import NO_SUCH_FILE
from kubetune_worker.learners.base import (
    EvaluationError,
    EvaluationRequest,
    FoldScores,
    Learner,
    Trainer,
    TrialCancelledError,
)
from kubetune_worker.learners.user_code import CodeChangedError

logger = logging.getLogger(__name__)

_REDACTED_MESSAGE = (
    "the cause may quote its rows, so it is only in the party's log; see federation.shareErrors"
)
_MAX_MESSAGE_LENGTH = 500


def redact_error(error: Exception, party: str, *, share_errors: bool) -> PartyFailure:
    """Write `error` to this party's log, and return the failure that the other members may read."""
    message = str(error) or type(error).__name__
    logger.error("Party %s: %s\n%s", party, message, getattr(error, "detail", None) or "")
    is_missing_file = message.startswith("cannot read ") and message.endswith(NO_SUCH_FILE)
    return PartyFailure(
        message=message[:_MAX_MESSAGE_LENGTH] if share_errors or is_missing_file else _REDACTED_MESSAGE,
        is_bad_input=isinstance(error, InputError),
    )


class RedactingLearner(Learner):
    """Returns one score for each evaluation, and no fold scores, holdout scores, files, warnings or errors."""

    def __init__(self, learner: Learner, redact: Callable[[Exception], PartyFailure]) -> None:
        self._learner = learner
        self._redact = redact
        # `dataset` and `range_factors` are not copied: proposals are stored, so the rows must not shape them.
        # Neither is `supports_pruning`, which needs fold scores.
        self.direction = learner.direction
        self.metric_name = learner.metric_name
        self.default_space = learner.default_space
        self.default_params = learner.default_params
        self.default_budget = learner.default_budget
        self.budget_parameter = learner.budget_parameter
        self.is_boosting = learner.is_boosting
        self.parameter_aliases = learner.parameter_aliases
        self.fingerprint = learner.fingerprint
        # The digest of a small value could be reversed by brute force.
        self.identity = learner.identity.without_values()
        self.profile = learner.profile.replace(positive=None, warnings=[]) if learner.profile else None

    def create_trainer(self, params: Params, seed: int) -> Trainer:
        return _RedactingTrainer(lambda: self._learner.create_trainer(params, seed), self._redact)

    def get_stage(self, budget: int | None, max_budget: int | None) -> StageInfo:
        return self._learner.get_stage(budget, max_budget)

    def refit(
        self,
        best_evaluation: Evaluation,
        files: bytes | None,
        directory: Path,
        raise_if_cancelled: Callable[[], None],
    ) -> FinalResult:
        return FinalResult(best_evaluation=best_evaluation)


class _RedactingTrainer(Trainer):
    def __init__(
        self, create_trainer: Callable[[], Trainer], redact: Callable[[Exception], PartyFailure]
    ) -> None:
        self._create_trainer = create_trainer
        self._redact = redact
        self._trainer: Trainer | None = None

    def evaluate(self, request: EvaluationRequest) -> FoldScores:
        try:
            if self._trainer is None:
                self._trainer = self._create_trainer()
            scores = self._trainer.evaluate(request)
        except TrialCancelledError, StorageUnavailableError, CodeChangedError:
            raise
        except Exception as error:
            raise EvaluationError(self._redact(error).message) from None
        return scores._replace(folds=[fmean(scores.folds)])

    def close(self) -> None:
        if self._trainer:
            self._trainer.close()
