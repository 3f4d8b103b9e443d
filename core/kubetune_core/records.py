"""The records that a search writes to the storage, as JSON.

A field's JSON key is its name in camel case, or its alias. Unknown keys are ignored, so a renamed field needs
an alias, or stored values silently read as the default.
"""

import math
from enum import StrEnum
from typing import Any, Literal, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat
from pydantic.alias_generators import to_camel

Params = dict[str, Any]
Activity = Literal["learner", "surrogate", "acquisition", "store", "other"]


class Record(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel, validate_by_name=True, serialize_by_alias=True, frozen=True
    )

    def replace(self, **fields: object) -> Self:
        """Return a copy with new values for `fields`. The values are not validated."""
        # `model_copy` would accept a misspelled name, and the change would be lost silently.
        assert fields.keys() <= self.__dict__.keys(), fields.keys()
        return self.model_copy(update=fields)


class SortKey(NamedTuple):
    """Orders evaluations from best to worst: by descending fidelity, then by ascending loss.

    This is the one definition of the best trial in Python. redis.lua repeats it, and the contract tests
    compare the two.
    """

    negative_fidelity_index: int
    loss: float

    @classmethod
    def from_result(cls, fidelity_index: int, loss: float) -> Self:
        return cls(-fidelity_index, loss)


class Evaluation(Record):
    """The result of one trial at one stage, over all folds."""

    trial: int
    stage: int
    # A pruned evaluation was stopped before its last fold. It has no score, and is ranked last.
    state: Literal["complete", "failed", "pruned"]
    params: Params
    worker: str
    # Evaluations with the same key compete for promotion.
    rung_key: str = Field(alias="ranking")
    # Scores are comparable only at the same fidelity, that is, the same data fraction and number of seeds.
    fidelity_index: int = Field(default=0, alias="tier")
    budget: int | None = None
    score: float | None = None
    # The score, negated if the metric is maximized.
    loss: float | None = None
    # One value for each objective, if there are several. Ranks and the incumbent depend only on `loss`.
    values: list[FiniteFloat] | None = None
    # One value for each constraint, by name. The constraint is satisfied if its value is at most 0.
    constraints: dict[str, FiniteFloat] | None = None
    folds: list[float] = Field(default_factory=list)
    holdout: float | None = None
    seconds: float = 0.0
    error: str | None = None
    # The traceback, or the end of the learner's output.
    detail: str | None = None
    # The artifact with the learner's files. It is deleted when another evaluation becomes the incumbent.
    artifact: str | None = None
    # The search time in seconds at which the evaluation was appended. Set by the storage.
    at: float = 0.0

    @property
    def loss_or_infinity(self) -> float:
        return math.inf if self.loss is None else self.loss

    @property
    def sort_key(self) -> SortKey | None:
        """None for an evaluation without a score, which cannot be the incumbent."""
        return None if self.loss is None else SortKey.from_result(self.fidelity_index, self.loss)

    @property
    def artifact_name(self) -> str:
        """The name to look up the learner's files by. Format 1 derived it from the trial and the stage."""
        return self.artifact or f"files-{self.trial}-{self.stage}"

    def to_json(self) -> str:
        return self.model_dump_json(exclude_defaults=True)


class RungRank(Record):
    """An evaluation's 0-based rank in its rung when it was appended. Of equal losses, the earlier ranks first."""

    stage: int
    rank: int
    rung_size: int = Field(alias="size")
    # The evaluation has no score, so the trial cannot be promoted.
    failed: bool
    is_incumbent: bool = Field(alias="incumbent")


class TrialState(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    COMPLETE = "complete"
    PRUNED = "pruned"
    FAILED = "failed"

    @property
    def is_finished(self) -> bool:
        return self not in (TrialState.QUEUED, TrialState.RUNNING)


class TrialRecord(Record):
    """One configuration and its progress. A trial has one evaluation for each stage that it has reached."""

    number: int = Field(alias="trial")
    state: TrialState = TrialState.RUNNING
    # None until a worker has set them, or has appended an evaluation.
    params: Params | None = None
    # The distribution that each parameter was sampled from, if the search space is not in the spec.
    distributions: dict[str, Any] | None = None
    # The model family, in a search over several.
    family: str | None = None
    attributes: dict[str, Any] | None = None
    # How often the trial has been requeued, for any reason, and how often because its worker was lost.
    attempt: int = 0
    lost_attempts: int = 0
    # The stage at which an enqueued trial starts. With None, the scheduler decides.
    stage: int | None = None
    # The rank of the latest evaluation, from which any worker can decide on promotion. None once finished.
    rung_rank: RungRank | None = Field(default=None, alias="standing")
    # Set only by `Storage.get_trial` and `Storage.read_trials`.
    last_evaluation: Evaluation | None = None

    def to_json(self) -> str:
        return self.model_dump_json(exclude_defaults=True)


class WorkerReport(Record):
    """One worker's running totals, sent with each heartbeat."""

    trial_count: int = Field(default=0, alias="trials")
    evaluation_count: int = Field(default=0, alias="evaluations")
    failure_count: int = Field(default=0, alias="failures")
    seconds: dict[Activity, float] = {}
    party: str | None = None


class StageStatistics(Record):
    evaluation_count: int = Field(alias="evaluations")
    seconds: float


class Statistics(Record):
    """The storage's totals at one moment. Their size does not depend on the number of evaluations."""

    seconds: float
    trial_count: int = Field(alias="trials")
    failure_count: int = Field(alias="failures")
    stages: dict[int, StageStatistics]
    incumbent: Evaluation | None = Field(alias="best")
    workers: dict[str, WorkerReport]
    live_workers: list[str] = Field(alias="alive")

    @property
    def evaluation_count(self) -> int:
        return sum(stage.evaluation_count for stage in self.stages.values())
