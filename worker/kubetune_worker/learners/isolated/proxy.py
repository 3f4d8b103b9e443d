"""The worker's proxy for a learner in a subprocess. It starts a new subprocess when one has exited."""

import logging
import math
import time
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Any

from kubetune_core.errors import InputError, escape_control_characters
from kubetune_core.records import Evaluation, Params
from kubetune_core.state.experiment import FinalResult, StageInfo
from kubetune_worker.isolation.client import SubprocessClient
from kubetune_worker.isolation.messages import Request, SubprocessError
from kubetune_worker.learners.base import EvaluationError, EvaluationRequest, FoldScores, Learner, Trainer
from kubetune_worker.learners.isolated.server import (
    Evaluate,
    GetStage,
    LearnerFactory,
    LoadLearner,
    PackFiles,
    Refit,
    ScoreHoldout,
)
from kubetune_worker.learners.user_code import CodeChangedError

# The total of the learner's output that is copied to the worker's log.
MAX_LOGGED_BYTES = 1 << 20

logger = logging.getLogger(__name__)


class IsolatedLearner(Learner):
    def __init__(self, create_learner: LearnerFactory, timeout: float | None = None) -> None:
        """`create_learner` is pickled and called in the subprocess. `timeout` is `learner.timeout` in seconds."""
        self._create_learner = create_learner
        self._timeout = timeout or 0.0
        self._trainer_ids = count()
        self._logged_bytes = 0
        self._timeout_start_time = 0.0
        # The subprocess closes these trainers with the next evaluation.
        self.closed_trainer_ids: list[int] = []
        try:
            vars(self).update(self._load_learner(None))
        except EvaluationError as error:
            raise InputError(
                f"spec.learner: cannot be loaded: {error}\n{error.detail or ''}".strip()
            ) from None
        self.subprocess_memory_bytes = self._client.measure_memory()

    def _load_learner(self, raise_if_cancelled: Callable[[], None] | None) -> dict[str, Any]:
        self._client = SubprocessClient("the learner's process", self._log_output)
        try:
            return self._call_server(LoadLearner(self._create_learner), raise_if_cancelled)
        except BaseException:
            self._client.close()
            raise

    def _log_output(self, output: bytes) -> None:
        if not output or self._logged_bytes > MAX_LOGGED_BYTES:
            return
        self._logged_bytes += len(output)
        suffix = "\n(further output is left out)" if self._logged_bytes > MAX_LOGGED_BYTES else ""
        logger.info("%s%s", escape_control_characters(output.decode(errors="replace").rstrip()), suffix)

    def _call_server[Reply](
        self, request: Request[Reply], raise_if_cancelled: Callable[[], None] | None
    ) -> Reply:
        try:
            return self._client.call(request, raise_if_cancelled)
        except (SubprocessError, EvaluationError) as error:
            detail = self._client.output_tail + (error.detail or "")
            raise EvaluationError(str(error), detail.strip() or None) from None

    def send_request[Reply](
        self, request: Request[Reply], raise_if_cancelled: Callable[[], None] | None = None
    ) -> Reply:
        """Execute `request` in the subprocess, which is restarted first if it has exited."""

        def raise_unless_restarting() -> None:
            if raise_if_cancelled is None:
                return
            try:
                raise_if_cancelled()
            except EvaluationError:
                # Restarting after one trial's crash must not count toward the timeout of the next trial.
                if time.monotonic() - self._timeout_start_time > self._timeout:
                    raise

        if not self._client.is_open:
            self._timeout_start_time = math.inf
            identity = self._load_learner(raise_unless_restarting)["identity"]
            if identity.without_values() != self.identity.without_values():
                self._client.close()
                raise CodeChangedError
            self.restart_timeout()
        return self._call_server(request, raise_unless_restarting)

    def restart_timeout(self) -> None:
        self._timeout_start_time = time.monotonic()

    def create_trainer(self, params: Params, seed: int) -> Trainer:
        return _IsolatedTrainer(self, next(self._trainer_ids), params, seed)

    def get_stage(self, budget: int | None, max_budget: int | None) -> StageInfo:
        return self.send_request(GetStage(budget, max_budget))

    def refit(
        self,
        best_evaluation: Evaluation,
        files: bytes | None,
        directory: Path,
        raise_if_cancelled: Callable[[], None],
    ) -> FinalResult:
        return self.send_request(Refit(best_evaluation, files, directory), raise_if_cancelled)

    def close(self) -> None:
        self._client.close()


class _IsolatedTrainer(Trainer):
    def __init__(self, learner: IsolatedLearner, trainer_id: int, params: Params, seed: int) -> None:
        self._learner = learner
        self._trainer_id = trainer_id
        self._params = params
        self._seed = seed
        self._raise_if_cancelled: Callable[[], None] | None = None

    def evaluate(self, request: EvaluationRequest) -> FoldScores:
        self._raise_if_cancelled = request.raise_if_cancelled
        closed_trainer_ids, self._learner.closed_trainer_ids = self._learner.closed_trainer_ids, []
        # Unpickling them imports NumPy, which the subprocess of a function or a command may not need.
        uses_criteria = self._learner.supports_pruning or self._learner.is_boosting
        message = Evaluate(
            self._trainer_id,
            self._params,
            self._seed,
            request.budget,
            request.data_fraction,
            request.stopping_criteria if uses_criteria else None,
            closed_trainer_ids,
        )
        return self._learner.send_request(message, self._raise_if_cancelled)

    def _send_optional_request[Reply](self, request: Request[Reply], description: str) -> Reply | None:
        """Return None if `request` fails, since the evaluation's score is valid without its reply."""
        self._learner.restart_timeout()
        try:
            return self._learner.send_request(request, self._raise_if_cancelled)
        except EvaluationError as error:
            logger.warning("Could not get a trial's %s: %s", description, error)
            return None

    def score_holdout(self) -> float | None:
        return self._send_optional_request(ScoreHoldout(self._trainer_id), "holdout score")

    def pack_files(self) -> bytes | None:
        return self._send_optional_request(PackFiles(self._trainer_id), "files")

    def close(self) -> None:
        self._learner.closed_trainer_ids.append(self._trainer_id)
