"""The learner behind SearchCV: scikit-learn's `_fit_and_score` on the caller's rows and splits."""

import math
import pickle
import secrets
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cloudpickle
from sklearn.base import clone

from kubetune.search_cv.results import CandidateResult, SplitResult, write_result
from kubetune.search_cv.space import CandidateSpace
from kubetune_core.records import Evaluation, Params
from kubetune_core.state.experiment import FinalResult
from kubetune_worker.learners.base import EvaluationError, EvaluationRequest, FoldScores, Learner, Trainer

_EXCEPTION_FILE = "exception.pickle"
_TRACEBACK_FILE = "traceback.txt"


@dataclass
class FoldLearner(Learner):
    estimator: Any
    candidates: CandidateSpace
    splits: list[Any]
    # `_fit_and_score`, bound to the data, the routed metadata and the caller's configuration.
    fit_and_score: Callable[..., SplitResult]
    refit_metric: object
    # None if the search has no callbacks.
    callback_context: Any
    # Shared by all processes, for the candidates' results and the exception that aborts the search.
    directory: Path

    direction = "maximize"
    fingerprint = ""
    supports_pruning = True

    def __post_init__(self) -> None:
        self.default_params = self.candidates.find_initial_coordinates()
        self._exception: Exception | None = None

    def create_trainer(self, params: Params, seed: int) -> Trainer:
        return _FoldTrainer(self, params)

    def refit(
        self,
        best_evaluation: Evaluation,
        files: bytes | None,
        directory: Path,
        raise_if_cancelled: Callable[[], None],
    ) -> FinalResult:
        """Do nothing: `SearchCV` refits in the caller's process."""
        return FinalResult(best_evaluation=best_evaluation)

    def evaluate_split(self, params: Params, split_index: int) -> SplitResult:
        train, test = self.splits[split_index]
        callback_context = None
        if self.callback_context is not None:
            # Random, because worker processes share no counter.
            callback_context = self.callback_context.subcontext(
                task_name="candidate-split-evaluation", task_id=secrets.randbits(63)
            )
        try:
            return self.fit_and_score(
                clone(self.estimator),
                train=train,
                test=test,
                parameters=params,
                callback_ctx=callback_context,
            )
        except Exception as error:
            self._abort_search(error)
            raise

    @property
    def is_aborted(self) -> bool:
        """Whether a fit in any process has raised an exception that is not replaced by `error_score`."""
        return (self.directory / _TRACEBACK_FILE).exists()

    def raise_if_aborted(self) -> None:
        """Raise the exception that aborted the search, if there is one."""
        if self._exception is not None:
            raise self._exception
        if not self.is_aborted:
            return
        remote_traceback = (self.directory / _TRACEBACK_FILE).read_bytes().decode()
        if not (self.directory / _EXCEPTION_FILE).exists():
            raise ValueError(remote_traceback)
        error = pickle.loads((self.directory / _EXCEPTION_FILE).read_bytes())
        raise error from RuntimeError(f"in a worker process:\n{remote_traceback}")

    def _abort_search(self, error: Exception) -> None:
        self._exception = self._exception or error
        # If the exception does not survive pickling, its traceback is reported instead.
        with suppress(Exception):
            pickled_error = cloudpickle.dumps(error)
            pickle.loads(pickled_error)
            self._write_file(_EXCEPTION_FILE, pickled_error)
        self._write_file(_TRACEBACK_FILE, "".join(traceback.format_exception(error)).encode(errors="replace"))

    def _write_file(self, name: str, content: bytes) -> None:
        # Renamed once complete, because this process may be killed at any point.
        temporary_path = self.directory / secrets.token_hex()
        temporary_path.write_bytes(content)
        temporary_path.replace(self.directory / name)


@dataclass
class _FoldTrainer(Trainer):
    learner: FoldLearner
    coordinates: Params

    def evaluate(self, request: EvaluationRequest) -> FoldScores:
        learner = self.learner
        params = learner.candidates.decode_params(self.coordinates)
        criteria = request.stopping_criteria
        splits: list[SplitResult] = []
        scores: list[float] = []
        error = None
        for split_index in range(len(learner.splits)):
            # After an error every split is evaluated, so that the mean follows `error_score`.
            if scores and criteria and not error and criteria.should_prune(scores):
                write_result(learner.directory, self.coordinates, CandidateResult("pruned", splits))
                return FoldScores(scores, request.budget, is_pruned=True)
            request.raise_if_cancelled()
            split = learner.evaluate_split(params, split_index)
            splits.append(split)
            score = split["test_scores"]
            if isinstance(score, dict):
                if learner.refit_metric in score:
                    score = score[learner.refit_metric]
                else:
                    # No metric selects the best candidate: the first guides the search, and none prunes.
                    score, criteria = next(iter(score.values())), None
            scores.append(float(score))
            error = error or split["fit_error"]
            if not error and not math.isfinite(score):
                error = f"the test score of split {split_index} is {score}"
        state = "failed" if error else "complete"
        write_result(learner.directory, self.coordinates, CandidateResult(state, splits, error))
        if not all(map(math.isfinite, scores)):
            # The coordinates make the message unique: a worker gives up after only 8 identical errors.
            raise EvaluationError(f"candidate {self.coordinates} has no finite score", error)
        return FoldScores(scores, request.budget)
