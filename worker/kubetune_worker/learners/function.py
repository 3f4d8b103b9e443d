"""The family whose objective is a Python function."""

import inspect
import reprlib
from pathlib import Path
from typing import Any

from kubetune_core.errors import InputError
from kubetune_worker.identity.code import identify_callable
from kubetune_worker.learners.base import EvaluationError, Learner, LearnerConfig
from kubetune_worker.learners.objective import ObjectiveLearner, ObjectivePlugin, Trial
from kubetune_worker.learners.user_code import compute_code_fingerprint, get_listed_files, import_object


class FunctionPlugin(ObjectivePlugin):
    name = "function"

    def create_local_learner(self, config: LearnerConfig, temporary_directory: Path | None = None) -> Learner:
        return FunctionLearner(config, temporary_directory)


class FunctionLearner(ObjectiveLearner):
    def __init__(self, config: LearnerConfig, temporary_directory: Path | None) -> None:
        super().__init__(config, temporary_directory)
        module_name, _, name = str(config.spec.learner.function).partition(":")
        self._objective, module_files = import_object(module_name, name, self.code_directory, "function")
        self.fingerprint = compute_code_fingerprint(config, module_files)
        self.identity = self.add_data_source(identify_callable(self._objective, get_listed_files(config)))
        try:
            inspect.signature(self._objective).bind("trial")
        except TypeError as error:
            raise InputError(f"spec.learner.function: must take one argument, the trial: {error}") from None

    def run_objective(self, trial: Trial) -> list[float]:
        return_value = self._objective(trial)
        if isinstance(return_value, tuple) and len(return_value) > 1:
            raise EvaluationError(
                f"the function returned a tuple of {len(return_value)} values, but the search has one objective; "
                "return one number, or a list with one score for each fold",
                f"It returned {reprlib.repr(return_value)}",
            )
        # NumPy, pandas and the deep-learning libraries all have this, for arrays and for single numbers.
        scores = return_value.tolist() if hasattr(return_value, "tolist") else return_value
        if not isinstance(scores, list | tuple):
            scores = [scores]
        try:
            return [_to_number(score) for score in scores]
        except TypeError, ValueError:
            raise EvaluationError(
                f"the function gave no score: it returned {type(return_value).__name__}, "
                "not a number or a list of them",
                f"It returned {reprlib.repr(return_value)}",
            ) from None


def _to_number(score: Any) -> float:
    if isinstance(score, str | bytes):
        raise TypeError
    return float(score)
