"""The facts that one reconciliation collects about an experiment."""

from dataclasses import dataclass

from kubetune_core.experiment.summary import Summary
from kubetune_core.kube.problems import Problem
from kubetune_core.kube.status import Reason, Status, StatusState
from kubetune_core.state.states import StopReason

MAX_MESSAGE_LENGTH = 2000
_ELLIPSIS = " ... "


@dataclass
class Observation:
    is_suspended: bool = False
    # Why the current spec is rejected. A search that has started continues under the last valid spec.
    spec_error: str | None = None
    # None if the storage is unavailable or does not contain the experiment.
    summary: Summary | None = None
    storage_problem: Problem | None = None
    requested_replicas: int = 0
    ready_replicas: int = 0
    worker_problem: Problem | None = None
    # The namespace's Redis password, which user code may have included in an error message.
    password: str | None = None

    @property
    def spec_problem(self) -> Problem | None:
        return Problem(StopReason.BAD_INPUT, self.spec_error) if self.spec_error else None

    def sanitize_message(self, message: str) -> str:
        """Redact the password, and truncate the middle of a long message: a traceback ends with the error."""
        if self.password:
            message = message.replace(self.password, "***")
        if len(message) <= MAX_MESSAGE_LENGTH:
            return message
        half_length = MAX_MESSAGE_LENGTH // 2
        return message[: half_length - len(_ELLIPSIS)] + _ELLIPSIS + message[-half_length:]

    def find_terminal_state(self, previous: Status) -> tuple[StatusState, Problem] | None:
        """Return the terminal state and its cause, or None if the experiment has not ended."""
        if self.summary:
            summary = self.summary
            return _describe_if_terminal(StatusState(summary.state), summary.stop_reason, summary.message)
        if self.storage_problem is None:
            # The experiment was never stored, so a rejected spec has no valid predecessor.
            if spec_problem := self.spec_problem:
                return StatusState.FAILED, spec_problem
            return None
        if self.storage_problem.reason == Reason.RESULTS_LOST and not previous.is_terminal:
            return StatusState.FAILED, self.storage_problem
        return _describe_if_terminal(previous.state, previous.reason, previous.message)


def _describe_if_terminal(
    state: StatusState, reason: str | None, message: str | None
) -> tuple[StatusState, Problem] | None:
    if not state.is_terminal:
        return None
    return state, Problem(reason or state, message or "")
