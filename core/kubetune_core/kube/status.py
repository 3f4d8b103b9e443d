"""The status of a TuningExperiment. Its size does not depend on the number of trials or workers."""

from enum import StrEnum
from typing import Literal

from pydantic import ConfigDict

from kubetune_core.kube.names import Manifest
from kubetune_core.records import Params, Record
from kubetune_core.state.states import ExperimentState


class StatusState(StrEnum):
    """The stored experiment's states, and Suspended, which only the operator knows."""

    PENDING = ExperimentState.PENDING.value
    RUNNING = ExperimentState.RUNNING.value
    FINISHING = ExperimentState.FINISHING.value
    SUCCEEDED = ExperimentState.SUCCEEDED.value
    FAILED = ExperimentState.FAILED.value
    SUSPENDED = "Suspended"

    @property
    def is_terminal(self) -> bool:
        return self in (StatusState.SUCCEEDED, StatusState.FAILED)


class ConditionType(StrEnum):
    ACCEPTED = "Accepted"
    STORE_READY = "StoreReady"
    WORKERS_READY = "WorkersReady"
    SUSPENDED = "Suspended"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"


class Reason(StrEnum):
    """The condition reasons that are neither a state nor a StopReason. The values are documented."""

    # Accepted
    VALID = "Valid"
    # StoreReady
    CONNECTED = "Connected"
    STORE_UNAVAILABLE = "StoreUnavailable"
    STORAGE_CAP_REACHED = "StorageCapReached"
    RESULTS_LOST = "ResultsLost"
    # WorkersReady
    ALL_READY = "AllReady"
    STARTING = "Starting"
    NONE_REQUESTED = "NoneRequested"
    QUOTA_EXCEEDED = "QuotaExceeded"
    PODS_REFUSED = "PodsRefused"
    UNSCHEDULABLE = "Unschedulable"
    IMAGE_UNAVAILABLE = "ImageUnavailable"
    VOLUME_UNAVAILABLE = "VolumeUnavailable"
    BAD_CONFIGURATION = "BadConfiguration"
    DEPLOYMENT_REFUSED = "DeploymentRefused"
    SECRET_REFUSED = "SecretRefused"
    CRASHING = "Crashing"


class StatusModel(Record):
    # The attribute docstrings are the field descriptions of the CustomResourceDefinition.
    model_config = ConfigDict(use_attribute_docstrings=True)


class Condition(StatusModel):
    """A standard Kubernetes condition."""

    type: str
    """Accepted, StoreReady, WorkersReady, Suspended, Succeeded or Failed."""
    status: Literal["True", "False", "Unknown"]
    """Whether the condition is met."""
    reason: str
    """A CamelCase identifier for the cause of the status."""
    message: str = ""
    """A human-readable description of the cause."""
    observed_generation: int
    """The `metadata.generation` for which the condition was evaluated."""
    last_transition_time: str
    """The time of the last change of `status`."""


class WorkerCounts(StatusModel):
    requested: int = 0
    """The desired number of worker pods. 0 while the experiment is suspended, and after it has ended."""
    ready: int = 0
    """The number of ready worker pods."""
    summary: str = "0/0"
    """READY/REQUESTED, for `kubectl get`."""
    selector: str = ""
    """The label selector of the worker pods."""


class BestTrial(StatusModel):
    params: Params
    """The tuned parameters."""
    budget: int | None = None
    """The training budget, such as boosting rounds or epochs."""
    score: float | None = None
    """The cross-validation score. It is optimistically biased, because it selected this trial."""
    holdout: float | None = None
    """The score on the holdout rows, which the search does not use."""


class StageStatus(StatusModel):
    """The statistics of one stage (rung)."""

    stage: int
    """The 1-based stage number."""
    budget: int | None = None
    """The training budget, such as boosting rounds or epochs."""
    evaluations: int
    """The number of evaluations at this stage."""
    mean_seconds: float
    """The mean duration of an evaluation."""


class PartyStatus(StatusModel):
    """The progress of one party of a federation."""

    name: str
    """The party's name in `spec.federation.parties`."""
    state: str
    """Waiting, Searching, Submitted, Training, Trained, Absent or Failed."""
    message: str | None = None
    """The error message, if the party has failed."""
    workers: int
    """The number of live workers, including those outside the cluster."""
    trials: int
    """The number of trials started."""
    score: float | None = None
    """The party's best cross-validation score, once it has submitted its results."""
    holdout: float | None = None
    """The joint model's score on the party's holdout."""


class Status(StatusModel):
    """The most recently observed state of the experiment."""

    observed_generation: int = 0
    """The `metadata.generation` that this status describes."""
    state: StatusState = StatusState.PENDING
    """The lifecycle state. It is Pending until the search starts, and whenever no worker pod is ready."""
    reason: str | None = None
    """A CamelCase identifier for why the search ended or is blocked."""
    message: str | None = None
    """A human-readable description of the reason."""
    conditions: list[Condition] = []
    """The standard conditions."""
    workers: WorkerCounts = WorkerCounts()
    """The worker pod counts."""
    metric: str | None = None
    """The metric of the scores."""
    best: BestTrial | None = None
    """The best trial so far."""
    trials: int = 0
    """The number of trials started."""
    evaluations: int = 0
    """The number of evaluations: one for each trial and stage."""
    failures: int = 0
    """The number of failed evaluations."""
    seconds: float = 0
    """The elapsed search time."""
    seconds_left: float | None = None
    """The time remaining until the time limit."""
    configs_per_minute: float = 0
    """Trials per minute, over all workers."""
    utilization: float = 0
    """The fraction of worker time spent fitting and predicting."""
    stages: list[StageStatus] = []
    """The statistics of each stage."""
    parties: list[PartyStatus] | None = None
    """In a federation, the progress of each party."""
    warnings: list[str] = []
    """Warnings about the data or the result."""

    @classmethod
    def from_manifest(cls, experiment: Manifest) -> Status:
        return cls.model_validate(experiment.get("status", {}))

    @property
    def is_terminal(self) -> bool:
        return self.state.is_terminal

    def find_condition(self, condition_type: str) -> Condition | None:
        return next((condition for condition in self.conditions if condition.type == condition_type), None)
