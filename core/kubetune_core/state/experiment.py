"""The experiment record: the spec, the plan, the state and the final result. Updated by compare-and-swap."""

import json
from typing import Annotated, Any, Self

from pydantic import Field, JsonValue, PlainSerializer

from kubetune_core.errors import InputError
from kubetune_core.records import Evaluation, Record
from kubetune_core.spec import Spec
from kubetune_core.spec.data import Task
from kubetune_core.spec.learner import LearnerDisplay
from kubetune_core.state.federation import FederationState, SurfaceMinimum
from kubetune_core.state.identity import Identity
from kubetune_core.state.states import ExperimentState

# The version of everything in a storage. Increment it, with a migration, when old data would be misread.
STORAGE_FORMAT = 2


class DataProfile(Record):
    """Statistics of the table that was read. The only table value in it is the positive class label."""

    rows: int
    rows_without_target: int = 0
    holdout_rows: int = 0
    # The number of features of each kind, such as {"number": 7, "category": 9}.
    columns: dict[str, int]
    task: Task
    target: str
    classes: int | None = None
    positive: str | None = None
    # If the source is a directory, the files that were read, so that later workers read exactly these.
    parts: list[str] = []
    warnings: list[str] = []


class StageInfo(Record):
    """The fidelity at which one stage evaluates its trials."""

    budget: int | None
    data_fraction: float = 1.0
    seeds: int = 1


def _get_default_display(plan_fields: dict[str, Any]) -> LearnerDisplay:
    spec: Spec = plan_fields["spec"]
    profile: DataProfile | None = plan_fields["data"]
    return spec.learner.get_display(profile.task if profile else None)


class Plan(Record):
    """The settings that the first worker resolved. Stored, so that an upgrade cannot change a running search."""

    # With every default filled in: the metric, its direction, the space and the budget.
    spec: Spec
    # Empty if the experiment runs no trials itself, and its child experiments do.
    stages: list[StageInfo] = []
    # One digest of the data and of the user's code; a plan of version 0.1.0 has no `identity` besides it.
    # None if the experiment reads no data itself.
    fingerprint: str | None = None
    identity: Identity | None = None
    data: DataProfile | None = None
    display: LearnerDisplay = Field(default_factory=_get_default_display)
    # The memory use of one worker after loading the data.
    worker_bytes: int = 0
    # Whether learners normalize the target and the weights. A plan of version 0.1.0 lacks this key, and its
    # later scores must stay comparable with the stored ones.
    normalize_units: bool = False
    # One for each time that the run was resumed although its identity had changed.
    warnings: list[str] = []


class FinalResult(Record):
    """The selected configuration, its saved model and its holdout scores."""

    # The evaluation that was refitted. A federation selects a `surface_minimum` instead.
    best_evaluation: Evaluation | None = Field(default=None, alias="winner")
    surface_minimum: SurfaceMinimum | None = None
    holdout: float | None = None
    # The holdout score of the learner with its default parameters.
    baseline: float | None = None
    # 95% confidence intervals of the holdout score, and of its paired gain over the baseline.
    holdout_interval: tuple[float, float] | None = None
    gain_interval: tuple[float, float] | None = None
    # The name of the artifact that holds the model directory as a zip archive.
    model_artifact: str | None = Field(default=None, alias="model")
    warnings: list[str] = []


class ConvergenceCheck(Record):
    """One comparison of the regret bound with its threshold, for `stop.converged`."""

    seconds: float
    stage: int
    bound: float
    threshold: float


class ExperimentRecord(Record):
    """The one mutable record of an experiment.

    Only `experiment.transitions.transition` changes `spec`, `spec_generation`, `state`, `stop_reason` and
    `message`.
    """

    format: int = STORAGE_FORMAT
    # The number of writes, for compare-and-swap. The storage keeps it outside the JSON.
    version: int = Field(default=0, exclude=True)
    name: str
    uid: str
    spec: Spec
    # Incremented when `spec.stop` changes or the search is reopened. A decision that was made under an earlier
    # generation is discarded.
    spec_generation: int = 0
    # The directory against which relative paths in the spec are resolved.
    base_dir: str
    state: Annotated[ExperimentState, PlainSerializer(str)] = ExperimentState.PENDING
    # A `StopReason`. The field accepts any string, since a worker of a later version may have written it.
    stop_reason: str | None = None
    message: str | None = None
    plan: Plan | None = None
    final_result: FinalResult | None = Field(default=None, alias="outcome")
    convergence: list[ConvergenceCheck] = []
    # State that a scheduler or terminator shares between workers, each under its own key.
    strategy_state: dict[str, JsonValue] = Field(default={}, alias="notes")
    # The extension field of a federation. General code only resets it, when the search is reopened.
    federation_state: FederationState = Field(default=FederationState(), alias="proceedings")

    @property
    def is_terminal(self) -> bool:
        return self.state in (ExperimentState.SUCCEEDED, ExperimentState.FAILED)

    def to_json(self) -> str:
        return self.model_dump_json()

    @classmethod
    def from_json(cls, text: str | bytes, version: int) -> Self:
        """Parse a stored record. Raise InputError if its format is newer than `STORAGE_FORMAT`."""
        fields = json.loads(text)
        if fields["format"] > STORAGE_FORMAT:
            raise InputError(
                f"this run is stored in format {fields['format']}, and this kubetune reads up to "
                f"format {STORAGE_FORMAT}; upgrade kubetune"
            )
        return cls.model_validate(fields | {"version": version})
