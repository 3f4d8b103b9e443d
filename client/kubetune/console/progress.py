"""Show a run's progress: a live display on a terminal, and plain lines elsewhere."""

import math
import os
import sys
from typing import Self

from rich.console import Console
from rich.live import Live
from rich.text import Text

from kubetune.console.formatting import format_data_profile, format_duration
from kubetune.console.layouts import Layout, get_layout
from kubetune_core.errors import escape_control_characters
from kubetune_core.experiment.summary import Summary
from kubetune_core.state.states import ExperimentState

# The minimum search time between plain lines, if the incumbent or a state has changed and if not.
_CHANGED_INTERVAL_SECONDS = 1
_UNCHANGED_INTERVAL_SECONDS = 30


class _PipeTolerantConsole(Console):
    def on_broken_pipe(self) -> None:
        """Discard further output. The default exits, which would lose the model of `kubetune run | head`."""
        self.quiet = True
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


class ProgressDisplay:
    def __init__(self) -> None:
        self._console = _PipeTolerantConsole(markup=False, highlight=False, emoji=False, soft_wrap=True)
        self._live = Live(console=self._console, auto_refresh=False, transient=True)
        self.was_updated = False
        self._has_printed_data_profile = False
        self._last_line_seconds = -math.inf
        self._last_line_key: object = None

    def update(self, summary: Summary) -> None:
        self.was_updated = True
        layout = get_layout(summary)
        if summary.data and layout.is_data_profile_complete() and not self._has_printed_data_profile:
            self._has_printed_data_profile = True
            self._console.print(escape_control_characters("\n".join(format_data_profile(summary.data))))
        if self._console.is_interactive:
            lines = ["", *_format_progress(summary, layout), "", *layout.format_table()]
            self._live.update(Text("\n".join(lines)), refresh=True)
        elif summary.state in (ExperimentState.RUNNING, ExperimentState.FINISHING):
            self._print_line_if_due(summary, layout)

    def __enter__(self) -> Self:
        if self._console.is_interactive:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def _print_line_if_due(self, summary: Summary, layout: Layout) -> None:
        if (status := layout.format_status()) is None:
            return
        key = summary.best, summary.state, status
        interval = _UNCHANGED_INTERVAL_SECONDS if key == self._last_line_key else _CHANGED_INTERVAL_SECONDS
        if summary.seconds - self._last_line_seconds >= interval:
            self._console.print(" | ".join(_format_progress(summary, layout)))
            self._last_line_seconds, self._last_line_key = summary.seconds, key


def _format_progress(summary: Summary, layout: Layout) -> list[str]:
    if summary.state == ExperimentState.PENDING:
        return ["Starting..."]
    timing = format_duration(summary.seconds)
    if summary.state == ExperimentState.FINISHING:
        timing += f", {layout.finishing_activity}"
    elif summary.seconds_left is not None:
        timing += f", {format_duration(summary.seconds_left)} left"
    throughput = f"{summary.trials:,} configurations, {summary.configs_per_minute:,.0f} a minute"
    if summary.failures:
        throughput += f", {summary.failures:,} failed"
    return [
        timing,
        layout.format_status() or "no result yet",
        f"{throughput}, {summary.workers_alive} working",
    ]
