"""The interfaces between the trial runner and a learner."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

from kubetune_core.errors import escape_control_characters
from kubetune_core.records import Evaluation, Params
from kubetune_core.spec import Spec
from kubetune_core.spec.learner import Direction, get_loss_sign
from kubetune_core.spec.space import Parameter
from kubetune_core.state.experiment import DataProfile, FinalResult, StageInfo
from kubetune_core.state.identity import Identity
from kubetune_worker.history.activity_timer import ActivityTimer

if TYPE_CHECKING:
    # A function's worker does not load the table libraries.
    from kubetune_worker.data.dataset import Dataset


class TrialCancelledError(Exception):
    """The running trial or refit is no longer needed: the search has stopped, or the worker is shutting down."""


class EvaluationError(Exception):
    """A failure whose message states the cause. `detail` is a traceback or the end of the output."""

    def __init__(self, message: str, detail: str | None = None) -> None:
        super().__init__(escape_control_characters(message))
        self.detail = detail and escape_control_characters(detail)


@dataclass(frozen=True)
class LearnerConfig:
    spec: Spec
    # The directory that relative paths are resolved against.
    base_dir: Path
    thread_count: int = 1
    # If `data.source` is a directory, the files that the first worker read from it.
    data_parts: tuple[str, ...] = ()
    # See `Plan.normalize_units`.
    normalize_units: bool = True


class CurveMonitor(Protocol):
    """Receives one learning curve, step by step, and decides when it ends."""

    # The fold scores of the best step so far, and that step's budget.
    best_scores: list[float]
    best_budget: int

    def generate_steps(self) -> Iterator[int]:
        """Yield the increasing budgets at which to report."""

    def report(self, budget: int, fold_scores: list[float]) -> None: ...

    def should_stop(self) -> bool:
        """Return whether a larger budget is not worth training."""

    def should_prune(self) -> bool:
        """Return whether the curve will not reach the incumbent, so that further folds are not worth training."""


class StoppingCriteria(Protocol):
    """A pruner's rules for one evaluation. They are picklable and answer without any I/O."""

    @property
    def is_pruning(self) -> bool:
        """Whether an evaluation can be pruned at all. If not, its folds may be trained in any order."""

    def should_prune(self, first_scores: Sequence[float], elapsed_seconds: float = 0.0) -> bool:
        """Return whether to skip the remaining folds, after the first ones took `elapsed_seconds`."""

    def should_end_trial(self, previous_loss: float, loss: float) -> bool:
        """Return whether to skip the remaining stages, given the losses at the last two budgets."""

    def create_curve_monitor(
        self, budget: int, loss_sign: int, learning_rate: float, completed_budget: int
    ) -> CurveMonitor:
        """Start monitoring a curve of up to `budget` rounds. The previous stage trained `completed_budget`."""


@dataclass(frozen=True)
class EvaluationRequest:
    budget: int | None
    data_fraction: float
    # With None, every fold is trained with the full budget.
    stopping_criteria: StoppingCriteria | None
    # Call it at least every few tenths of a second. Raises TrialCancelledError, or EvaluationError on a timeout.
    raise_if_cancelled: Callable[[], None]
    timer: ActivityTimer


class FoldScores(NamedTuple):
    folds: list[float]
    # The budget that these scores belong to. Early stopping may select one below that of the request.
    budget: int | None
    # If so, `folds` holds only the first scores.
    is_pruned: bool = False
    # A larger budget would not improve the scores, so the trial ends.
    is_final: bool = False


class Trainer(ABC):
    """Trains one configuration with one seed, and keeps its models from one stage to the next."""

    @abstractmethod
    def evaluate(self, request: EvaluationRequest) -> FoldScores: ...

    def score_holdout(self) -> float | None:
        """Return the holdout score of the latest evaluation's models, or None if there is no holdout."""
        return None

    def pack_files(self) -> bytes | None:
        """Return an archive that `Learner.refit` needs if the latest evaluation is the best."""
        return None

    def close(self) -> None:  # noqa: B027 (most trainers have nothing to release)
        """Release models and files."""


class Learner(ABC):
    """A model family bound to a spec and its data, once in each worker. Constructors raise InputError."""

    direction: Direction
    # A digest of the data and of the user's code.
    fingerprint: str
    metric_name: str | None = None
    profile: DataProfile | None = None
    # The table, if it is in this process.
    dataset: Dataset | None = None
    default_space: dict[str, Parameter] = {}
    # The minimum and the maximum, if the learner has a budget of its own.
    default_budget: tuple[int, int] | None = None
    # Values that are likely to do well, such as an estimator's defaults. They need not be in the space.
    default_params: Params = {}
    # The canonical name of each parameter that has several names.
    parameter_aliases: Mapping[str, str] = {}
    # By parameter, the factor from a value that suits a target of ordinary magnitude to one that suits this target.
    range_factors: Mapping[str, float] = {}
    # The estimator's parameter that the budget sets.
    budget_parameter: str | None = None
    # Whether the budget counts boosting rounds, and trainers report learning curves.
    is_boosting = False
    # Whether trainers ask `StoppingCriteria.should_prune`.
    supports_pruning = False
    # The fold noise that pruning assumes until it can be measured, as a fraction of the folds' spread.
    prior_fold_noise = 1.0
    subprocess_memory_bytes = 0

    @cached_property
    def identity(self) -> Identity:
        """The data, code and libraries that the scores depend on."""
        return Identity(data=self.fingerprint)

    @abstractmethod
    def create_trainer(self, params: Params, seed: int) -> Trainer: ...

    @abstractmethod
    def refit(
        self,
        best_evaluation: Evaluation,
        files: bytes | None,
        directory: Path,
        raise_if_cancelled: Callable[[], None],
    ) -> FinalResult:
        """Write the final model into the empty `directory`, and score it. `files` is from `Trainer.pack_files`."""

    def get_stage(self, budget: int | None, max_budget: int | None) -> StageInfo:
        """Return the stage for `budget`, in a search whose last stage has `max_budget`."""
        return StageInfo(budget=budget)

    def to_loss(self, score: float) -> float:
        return get_loss_sign(self.direction) * score

    def close(self) -> None:  # noqa: B027 (most learners have nothing to release)
        """Release processes and files."""
