"""The messages between a federation's parties and its aggregator, stored in the experiment record and in blobs."""

from typing import Literal

from pydantic import Field, TypeAdapter

from kubetune_core.records import Evaluation, Params, Record
from kubetune_core.spec.federation import Surface

# Serializes a party's (configuration, loss) pairs, best first.
PAIRS_ADAPTER = TypeAdapter(list[Evaluation])


def get_pairs_blob_name(party: str) -> str:
    return f"pairs-{party}"


def get_metadata_blob_name(party: str) -> str:
    return f"introduction-{party}"


class PartyFailure(Record):
    """A party's error, in the form that the other members may read."""

    message: str
    # Whether the error is an InputError, which a retry cannot fix.
    is_bad_input: bool = False


class PartySubmission(Record):
    """The totals of a party's finished search. Its pairs are in the blob `get_pairs_blob_name(party)`."""

    pair_count: int = Field(alias="pairs")
    byte_count: int = Field(alias="bytes")
    best_score: float
    stop_reason: str
    # The fingerprint of the party's data during the search.
    fingerprint: str
    trial_count: int = Field(alias="trials")
    evaluation_count: int = Field(alias="evaluations")
    failure_count: int = Field(alias="failures")


class SurfaceMinimum(Record):
    """The configuration that minimizes one loss surface."""

    surface: Surface
    params: Params
    budget: int | None
    # The surface's prediction in the metric's units. No party has measured it.
    score: float


class TrainingReport(Record):
    """The last step of the joint training that a party has completed."""

    # "described": the party has written its schema.
    step: Literal["described", "trained", "failed"]
    failure: PartyFailure | None = None
    holdout_row_count: int = Field(default=0, alias="holdoutRows")
    # The joint model's score on the party's holdout.
    holdout: float | None = None
    # The score, on the same holdout, of the party's best configuration trained on its own rows.
    holdout_alone: float | None = Field(default=None, alias="alone")


class TrainingAttempt(Record):
    """One attempt at the joint training."""

    number: int
    # Identifies the attempt, and makes its blob names unique.
    token: str
    # The name of the worker that trains for each party. The first party saves the model.
    members: dict[str, str]
    # The host and port of XGBoost's tracker. Set once the merged schema has been written.
    tracker_address: tuple[str, int] | None = Field(default=None, alias="tracker")
    reports: dict[str, TrainingReport] = Field(default={}, alias="replies")

    @property
    def model_blob_name(self) -> str:
        return f"model-{self.token}"

    @property
    def merged_schema_blob_name(self) -> str:
        return f"schema-{self.token}"

    def get_schema_blob_name(self, party: str) -> str:
        return f"schema-{party}-{self.token}"


class FederationState(Record):
    """The progress of a federation. It is reset when the experiment is reopened."""

    # The experiment's running time when the searches started. `federation.deadline` counts from here.
    start_seconds: float = Field(default=0.0, alias="began")
    joined_parties: list[str] = Field(default=[], alias="joined")
    # These two are keyed by party name.
    failures: dict[str, PartyFailure] = Field(default={}, alias="failed")
    submissions: dict[str, PartySubmission] = Field(default={}, alias="submitted")
    # One for each surface. Once they are set, further submissions are ignored.
    surface_minima: list[SurfaceMinimum] = Field(default=[], alias="choices")
    attempt: TrainingAttempt | None = None
    # The reason that the searches stopped. Set when the final result for `surface_minima` is committed.
    final_stop_reason: str | None = Field(default=None, alias="concluded")

    @property
    def finished_parties(self) -> set[str]:
        """The parties that have submitted their pairs or have failed."""
        return self.submissions.keys() | self.failures.keys()

    def get_surface_minimum(self, surface: Surface) -> SurfaceMinimum:
        return next(minimum for minimum in self.surface_minima if minimum.surface == surface)
