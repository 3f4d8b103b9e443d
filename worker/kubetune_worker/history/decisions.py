"""The decision by which a scheduler or a terminator ends a search."""

from typing import NamedTuple

from kubetune_core.state.states import StopReason


class StopDecision(NamedTuple):
    reason: StopReason
    message: str | None = None
    # Whether the experiment fails, instead of going on to refit its best trial.
    is_failure: bool = False
