"""The sections `search` and `stop`: the algorithm with its settings, and the stop rules."""

from contextlib import suppress
from itertools import pairwise
from statistics import pstdev
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema, field_validator, model_validator

from kubetune_core.spec.base import Duration, Location, Name, Section, Values, is_object_path

Algorithm = Literal[
    "auto", "random", "sobol", "grid", "adbo", "asha", "hyperband", "hyperband-transfer", "agile"
]
LevelPreset = Literal["minimal", "standard", "aggressive"]

# Each level's data fraction, seed count and time limit in seconds. Only agile uses the time limit.
LEVEL_PRESETS: dict[LevelPreset, list[tuple[float, int, float]]] = {
    "minimal": [(0.2, 1, 15), (1.0, 2, 60)],
    "standard": [(0.2, 2, 30), (0.5, 3, 120), (1.0, 5, 600)],
    "aggressive": [(0.1, 1, 60), (0.25, 2, 180), (0.5, 3, 600), (1.0, 5, 1800)],
}


class Budget(Section):
    """The training resource of one trial, such as boosting rounds or epochs."""

    min: int | None = Field(default=None, ge=1, le=10**9)
    """The budget of the first stage of halving, and the lower bound for early stopping. Default: the learner's."""
    max: int | None = Field(default=None, ge=1, le=10**9)
    """The maximum budget of a trial. Default: the learner's."""
    factor: int = Field(default=3, ge=2, le=100)
    """The reduction factor of halving. Each stage multiplies the budget by it and divides the number of trials
    by it. The last step may be smaller, since the last stage has the budget `max`."""

    @model_validator(mode="after")
    def _validate_order(self) -> Self:
        if self.min and self.max and self.min > self.max:
            raise ValueError(f"min must be at most max, got min {self.min} and max {self.max}")
        return self


class Level(Section):
    """A fidelity level: the fraction of the data that a trial trains on, and its number of repetitions."""

    data_fraction: float = Field(default=1.0, gt=0, le=1)
    """The fraction of each fold's training rows that is used. The validation rows stay the same."""
    seeds: int = Field(default=1, ge=1, le=100)
    """The number of seeds. The score is the mean over them."""
    time_limit: Duration | None = None
    """For `agile`: the time limit of the whole level."""


class Penalties(Section):
    """Penalties that worsen a trial's score, in the metric's units."""

    spread: float = Field(default=0, ge=0)
    """The penalty per unit of standard deviation of the seeds' scores."""
    cost: float = Field(default=0, ge=0)
    """The penalty per second of evaluation time for one seed."""

    def compute_penalty(self, seed_scores: list[float], seconds: float) -> float:
        spread = pstdev(seed_scores) if self.spread else 0.0
        return self.spread * spread + self.cost * seconds / len(seed_scores)


class Adbo(Section):
    """The settings of `adbo`."""

    start_points: int | None = Field(default=None, ge=0, le=10**6)
    """The number of trials in the shared initial Sobol design. Default: four per parameter, and at least 10."""
    lambda_min: float = Field(default=0.1, gt=0)
    """The lower bound of the exploration weight. Each worker samples its own weight log-uniformly."""
    lambda_max: float = Field(default=10, gt=0)
    """The upper bound of the exploration weight."""
    decay: float = Field(default=0.1, ge=0)
    """The decay rate. Each of a worker's proposals multiplies its exploration weight by exp(-decay)."""
    period: int = Field(default=25, ge=1, le=10**6)
    """The number of proposals after which the exploration weight is reset."""

    @model_validator(mode="after")
    def _validate_order(self) -> Self:
        if self.lambda_min > self.lambda_max:
            raise ValueError(
                f"lambdaMin must be at most lambdaMax, got {self.lambda_min:g} and {self.lambda_max:g}"
            )
        return self


def _validate_sampler_path(path: str) -> str:
    if not is_object_path(path):
        raise ValueError(f"expected MODULE:NAME, such as samplers:MySampler for samplers.py, got {path!r}")
    return path


class Search(Section):
    """The search method."""

    algorithm: Algorithm = "auto"
    """The algorithm, which determines the sampling of configurations and the budget that each receives."""
    # Omitted from the JSON when unset, since a worker of version 0.1.0 rejects unknown keys.
    sampler: Annotated[Name, AfterValidator(_validate_sampler_path)] | None = Field(
        default=None, exclude_if=lambda path: path is None
    )
    """A custom sampler, as MODULE:NAME of an instance or of a class that takes no arguments.
    It replaces the algorithm's sampler; the algorithm still assigns budgets. Default: the algorithm's sampler."""
    budget: Budget = Budget()
    """The range of one trial's budget."""
    hot_start: bool = True
    """Continue training the previous stage's models instead of training new ones."""
    prune: bool | None = None
    """Prune trials whose first folds are significantly worse, and stop those whose learning curve has plateaued.
    Default: true only for `auto`."""
    grid_points: int = Field(default=5, ge=2, le=1000)
    """For `grid`: the maximum number of values from a range that has no `step`."""
    start_with: list[Values] = Field(default=[], max_length=100)
    """Configurations to evaluate first. Omitted parameters are sampled at random."""
    levels: list[Level] = Field(default=[], max_length=10)
    """Fidelity levels in ascending order: the stages of halving, or the phases of `agile`."""
    level_preset: LevelPreset | None = None
    """A predefined list of levels, instead of `levels`. Default: standard for `agile`, otherwise none."""
    penalties: Penalties = Penalties()
    """Penalties for variance between seeds and for evaluation time."""
    adbo: Adbo = Adbo()
    """The settings of `adbo`."""
    transfer_from: list[Location] = Field(default=[], max_length=50)
    """For `hyperband-transfer`: run directories, or the names of experiments in the same namespace."""

    @field_validator("levels", mode="before")
    @classmethod
    def _reject_preset_name(cls, value: Any) -> Any:
        if isinstance(value, str):
            raise ValueError(
                f"should be a list, got {value!r}; name a predefined list of levels in levelPreset"
            )
        return value

    @field_validator("levels")
    @classmethod
    def _validate_ascending(cls, levels: list[Level]) -> list[Level]:
        for number, (lower, upper) in enumerate(pairwise(levels), start=2):
            for key, before, after in (
                ("dataFraction", lower.data_fraction, upper.data_fraction),
                ("seeds", lower.seeds, upper.seeds),
            ):
                if after < before:
                    raise ValueError(
                        f"the levels must not go down, but {key} falls from {before:g} to {after:g} "
                        f"at level {number}"
                    )
            if (lower.data_fraction, lower.seeds) == (upper.data_fraction, upper.seeds):
                raise ValueError(f"level {number} needs more data or more seeds than level {number - 1}")
        return levels

    @model_validator(mode="after")
    def _validate_settings_apply(self) -> Self:
        algorithm = self.algorithm
        if self.levels and self.level_preset:
            raise ValueError("levels and levelPreset exclude each other; keep one")
        if algorithm != "agile" and any(level.time_limit for level in self.levels):
            raise ValueError(f"a level's timeLimit is for algorithm agile, not {algorithm}; use stop.time")
        if len(self.resolved_levels) > 1 and algorithm in ("random", "sobol", "grid", "adbo"):
            raise ValueError(
                f"algorithm {algorithm} has one stage, so it takes one level; for more use asha or agile"
            )
        if self.penalties.spread and all(level.seeds == 1 for level in self.resolved_levels):
            raise ValueError("penalties.spread needs a level with at least 2 seeds")
        if algorithm == "grid" and self.sampler:
            raise ValueError("algorithm grid enumerates the space and takes no sampler; use algorithm random")
        if algorithm != "adbo" and self.adbo != Adbo():
            raise ValueError(f"the section adbo is for algorithm adbo, not {algorithm}")
        if algorithm != "hyperband-transfer" and self.transfer_from:
            raise ValueError(f"transferFrom is for algorithm hyperband-transfer, not {algorithm}")
        if algorithm == "hyperband-transfer" and not self.transfer_from:
            raise ValueError("algorithm hyperband-transfer needs earlier runs in transferFrom")
        return self

    @property
    def resolved_levels(self) -> list[Level]:
        """The levels of `levels`, or those of the preset."""
        has_time_limits = self.algorithm == "agile"
        if self.levels or not (self.level_preset or has_time_limits):
            return self.levels
        return [
            Level(data_fraction=fraction, seeds=seeds, time_limit=seconds if has_time_limits else None)
            for fraction, seeds, seconds in LEVEL_PRESETS[self.level_preset or "standard"]
        ]

    @property
    def is_finite(self) -> bool:
        """Whether the algorithm has a last trial or level, so that it needs no default stagnation rule."""
        return self.algorithm in ("grid", "agile")

    @property
    def is_self_terminating(self) -> bool:
        """Whether the search ends without any stop rule, so that the default time limit does not apply."""
        return self.algorithm == "grid" or (
            self.is_finite and all(level.time_limit for level in self.resolved_levels)
        )


def _parse_tolerance(value: Any) -> Any:
    # The command line passes a string.
    if value in ("true", "false"):
        return value == "true"
    if isinstance(value, str):
        with suppress(ValueError):
            value = float(value)
    if isinstance(value, bool):
        return value
    if isinstance(value, int | float) and 0 < value < float("inf"):
        return float(value)
    raise ValueError(f"expected true, or a tolerance above 0 such as 0.001, got {value!r}")


Convergence = Annotated[
    bool | float,
    BeforeValidator(_parse_tolerance),
    WithJsonSchema({"x-kubernetes-preserve-unknown-fields": True}),
]


class Stop(Section):
    """Stop rules. The first to fire stops the search. With none, it stops at a plateau or after 10 minutes."""

    time: Duration | None = None
    """The limit on the search's running time, in total over all resumptions."""
    trials: int | None = Field(default=None, ge=1, le=10**9)
    """The maximum number of trials. Running trials are completed."""
    score: float | None = None
    """Stop when the best cross-validation score reaches this value."""
    stagnation: int | None = Field(default=None, ge=1, le=10**9)
    """Stop after this many consecutive results without improvement.
    Under halving, they are counted at the highest stage that has at least 20 results."""
    converged: Convergence = False
    """Stop when the regret bound is below the standard error of cross-validation (true), or below this number."""

    @property
    def is_empty(self) -> bool:
        return not self.model_dump(exclude_defaults=True)
