"""Print the progress of a remote experiment."""

from collections.abc import Iterable

from kubetune.console.formatting import format_duration, format_number
from kubetune_core.errors import escape_control_characters
from kubetune_core.kube.status import Status

# In search time. Without a change, a line is still printed at this interval.
MAX_PRINT_INTERVAL_SECONDS = 30


def print_progress(statuses: Iterable[Status]) -> None:
    """Print a line whenever the state, the reason, the worker counts or the best trial changes."""
    last_fields, last_print_seconds = None, 0.0
    for status in statuses:
        if status.is_terminal:
            continue
        fields = status.state, status.reason, status.workers, status.best
        if fields != last_fields or status.seconds - last_print_seconds >= MAX_PRINT_INTERVAL_SECONDS:
            print(escape_control_characters(_format_status(status)), flush=True)
            last_fields, last_print_seconds = fields, status.seconds


def _format_status(status: Status) -> str:
    parts = [status.state.value, f"{status.workers.summary} workers"]
    if status.trials:
        parts += [format_duration(status.seconds), f"{status.trials:,} configurations"]
    if status.best:
        parts.append(f"best {status.metric or 'score'} {format_number(status.best.score)}")
    if status.message:
        parts.append(status.message)
    return " | ".join(parts)
