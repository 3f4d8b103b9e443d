"""The section `federation`: parties whose rows may not be pooled."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from kubetune_core.spec.base import MAX_PARTIES, Duration, Location, Name, Section
from kubetune_core.spec.data import ReadOptions

Surface = Literal["sgm", "sgm+u", "mplm", "aplm"]

MAX_PAIRS = 1000


class Party(Section):
    """A data owner whose rows stay with its own workers."""

    name: Annotated[str, Field(pattern=r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$", max_length=40)]
    """The party's name: lower-case letters, digits and '-'."""
    source: Location
    """The party's table. Same syntax as `data.source`."""
    volume: Name | None = None
    """The PersistentVolumeClaim that holds the party's table. Only this party's pods mount it."""
    read: ReadOptions | None = None
    """File parsing options that replace `data.read` for this party."""


class Federation(Section):
    """Each party tunes on its own rows, and one joint training follows."""

    parties: list[Party] = Field(min_length=2, max_length=MAX_PARTIES)
    """The participating parties."""
    surface: Surface = "aplm"
    """The loss surface that combines the parties' results. Its minimum is the selected configuration."""
    send_best: int | None = Field(default=None, ge=1, le=MAX_PAIRS)
    """Keep each party's search out of the shared storage, and submit only this many of its best
    (configuration, loss) pairs. Default: all pairs."""
    quorum: int | None = Field(default=None, ge=2, le=MAX_PARTIES)
    """Minimum number of parties that must submit results before aggregation. Default: all."""
    deadline: Duration | None = None
    """The time after which parties that are still searching submit their results, and absent ones are excluded."""
    share_errors: bool = False
    """Write the parties' error messages to the storage and the status. They can contain values of a party's table."""

    @model_validator(mode="after")
    def _validate_parties(self) -> Self:
        if duplicates := [name for name in self.party_names if self.party_names.count(name) > 1]:
            raise ValueError(f"two parties are named {duplicates[0]!r}")
        if self.required_party_count > len(self.parties):
            raise ValueError(f"quorum is {self.quorum}, but there are only {len(self.parties)} parties")
        return self

    @property
    def party_names(self) -> list[str]:
        return [party.name for party in self.parties]

    @property
    def required_party_count(self) -> int:
        return self.quorum or len(self.parties)
