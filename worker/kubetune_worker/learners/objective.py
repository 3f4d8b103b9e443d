"""The base of the function and command families: the trial object, its directory, and score validation."""

import copy
import math
import os
import shutil
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from kubetune_core.artifacts.archive import MAX_ARCHIVE_BYTES, pack_directory, unpack_archive
from kubetune_core.errors import InputError, KubetuneError
from kubetune_core.records import Evaluation, Params
from kubetune_core.state.experiment import FinalResult
from kubetune_core.state.identity import DATA_SOURCE, Identity
from kubetune_worker.identity.code import hash_data_source
from kubetune_worker.learners.base import (
    EvaluationError,
    EvaluationRequest,
    FoldScores,
    Learner,
    LearnerConfig,
    Trainer,
)
from kubetune_worker.learners.isolated.proxy import IsolatedLearner
from kubetune_worker.learners.plugin import LearnerPlugin
from kubetune_worker.learners.user_code import get_code_directory

MAX_FOLDS = 1000
DATA_VARIABLE = "KUBETUNE_DATA"
# Stored in place of an archive that would be too large.
_TOO_LARGE = b"too large"


@dataclass
class Trial:
    """The argument of an objective function."""

    params: dict[str, Any]
    """The fixed parameters and the tuned ones that are active."""
    budget: int | None = None
    """The total effort to reach, such as epochs. None unless `search.budget` is set."""
    data_fraction: float = 1.0
    """The fraction of the training data to use."""
    seed: int = 0
    """The same for every configuration, so that they differ only in their parameters."""
    state: dict[Any, Any] = field(default_factory=dict)
    """A dict that persists from stage to stage."""
    _temporary_directory: Path | None = field(default=None, repr=False)

    @cached_property
    def folder(self) -> Path:
        """A directory that persists from stage to stage. That of the best trial is saved as the model."""
        # Created on first use, since that takes longer than a trial of a fast function.
        return Path(mkdtemp(prefix="trial-", dir=self._temporary_directory))


class ObjectiveLearner(Learner):
    """Runs in a subprocess, whose working directory and environment it changes."""

    def __init__(self, config: LearnerConfig, temporary_directory: Path | None) -> None:
        spec = config.spec
        if spec.metric and not spec.learner.direction:
            raise InputError(f"spec.learner.direction: say whether to minimize or maximize {spec.metric}")
        self.direction, self.metric_name = spec.learner.direction or "minimize", spec.metric
        self._fixed_params = spec.learner.fixed_params
        self._temporary_directory = temporary_directory
        self._data_source = None
        if (data := spec.data) and data.source:
            is_url = "://" in data.source
            self._data_source = data.source if is_url else str(config.base_dir.absolute() / data.source)
            os.environ[DATA_VARIABLE] = self._data_source
        self.code_directory = get_code_directory(config)
        # In a pod with no volume and no shipped files it does not exist, and the image's working directory stays.
        if self.code_directory.is_dir():
            os.chdir(self.code_directory)

    def add_data_source(self, identity: Identity) -> Identity:
        """Add `data.source` as a value, which workers do not compare: the code may write a cache there."""
        if self._data_source is None:
            return identity
        return identity.replace(values=identity.values | {DATA_SOURCE: hash_data_source(self._data_source)})

    @abstractmethod
    def run_objective(self, trial: Trial) -> list[float]:
        """Return one score, or one for each fold."""

    def create_trainer(self, params: Params, seed: int) -> Trainer:
        return _ObjectiveTrainer(
            self.run_objective,
            Trial(self._fixed_params | params, seed=seed, _temporary_directory=self._temporary_directory),
        )

    def refit(
        self,
        best_evaluation: Evaluation,
        files: bytes | None,
        directory: Path,
        raise_if_cancelled: Callable[[], None],
    ) -> FinalResult:
        if files == _TOO_LARGE:
            warning = f"the best trial's directory is not saved: compressed, it is over {MAX_ARCHIVE_BYTES >> 20} MB"
            return FinalResult(best_evaluation=best_evaluation, warnings=[warning])
        if files:
            unpack_archive(files, directory)
        return FinalResult(best_evaluation=best_evaluation)


class _ObjectiveTrainer(Trainer):
    def __init__(self, run_objective: Callable[[Trial], list[float]], trial: Trial) -> None:
        self._run_objective = run_objective
        self._trial = trial
        self._params = trial.params

    def evaluate(self, request: EvaluationRequest) -> FoldScores:
        trial = self._trial
        # A copy, since functions often pop a parameter before they pass the rest on.
        trial.params = {
            name: copy.deepcopy(value) if isinstance(value, list | dict) else value
            for name, value in self._params.items()
        }
        trial.budget, trial.data_fraction = request.budget, request.data_fraction
        scores = self._run_objective(trial)
        if not 0 < len(scores) <= MAX_FOLDS:
            raise EvaluationError(f"gave {len(scores):,} scores; expected 1 to {MAX_FOLDS:,}")
        for score in scores:
            if not math.isfinite(score):
                raise EvaluationError(f"the score is {score}")
        return FoldScores(scores, request.budget)

    def _find_trial_directory(self) -> Path | None:
        """Return `trial.folder` if the objective has used it, without creating it."""
        return vars(self._trial).get("folder")

    def pack_files(self) -> bytes | None:
        directory = self._find_trial_directory()
        try:
            return pack_directory(directory) if directory and any(directory.glob("*")) else None
        except KubetuneError:
            return _TOO_LARGE

    def close(self) -> None:
        if directory := self._find_trial_directory():
            shutil.rmtree(directory, ignore_errors=True)


class IsolatedObjectiveLearner(IsolatedLearner):
    # Runs in the worker, so that a subprocess that was killed at the time limit need not restart to unpack files.
    refit = ObjectiveLearner.refit


class ObjectivePlugin(LearnerPlugin):
    def create_learner(self, config: LearnerConfig) -> Learner:
        return IsolatedObjectiveLearner(
            partial(self.create_local_learner, config), config.spec.learner.timeout
        )
