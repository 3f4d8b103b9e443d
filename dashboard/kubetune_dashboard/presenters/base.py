"""The presenter of a single search, which other kinds of experiment extend."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from markupsafe import Markup

from kubetune_core.experiment.summary import BaselineSummary, BestTrialSummary
from kubetune_core.state.experiment import DataProfile
from kubetune_core.state.states import ExperimentState
from kubetune_dashboard.charts.common import Chart
from kubetune_dashboard.components.markup import render_note, render_notice, render_table
from kubetune_dashboard.components.panels import render_headline
from kubetune_dashboard.data.runs import Run
from kubetune_dashboard.formatting import (
    format_budget,
    format_confidence_interval,
    format_count,
    format_holdout_label,
    format_number,
    format_range,
    format_score_label,
    format_stop_reason,
)

# Maps the name of a run to the URL of its Live view, or to None if it cannot be linked.
type RunUrlFinder = Callable[[str], str | None]


@dataclass(frozen=True)
class Overview:
    """The content that replaces the Live and Search views for an experiment whose children do the search."""

    tiles: Markup
    child_table: Markup
    child_chart: Chart
    details: Markup


class ResultRow(NamedTuple):
    label: str
    value: str
    detail: str = ""


class Presenter:
    def __init__(self, run: Run) -> None:
        self.run = run

    def build_overview(self, find_run_url: RunUrlFinder) -> Overview | None:
        """Return the experiment's overview, or None if it has a search of its own to show."""
        return None

    def render_status(self) -> Markup:
        """Render the headline, and a notice if the run's state needs an explanation."""
        return render_headline(self.run) + self._render_state_notice()

    def render_result_table(self) -> Markup:
        """Render the scores of the best trial and the profile of the data."""
        summary = self.run.summary
        rows = []
        if best := summary.best:
            if best.holdout is not None:
                detail = format_confidence_interval(best.holdout_interval) if best.holdout_interval else ""
                rows.append(ResultRow(format_holdout_label(summary), format_number(best.holdout), detail))
            rows.append(
                ResultRow(format_score_label(summary), format_number(best.score), self._describe_score())
            )
            if summary.baseline:
                rows += _build_baseline_rows(summary.baseline)
            rows.append(self._build_trial_row(best))
        if summary.data:
            rows += _build_data_rows(summary.data)
        return render_table("Result", [], rows)

    def _render_state_notice(self) -> Markup:
        run, summary = self.run, self.run.summary
        if summary.state == ExperimentState.FAILED:
            cause = summary.message or format_stop_reason(summary.stop_reason or "")
            return render_notice("error", f"The run failed: {cause}")
        if run.state == "Suspended":
            return render_notice("info", "The search is suspended. It goes on from here when it is resumed.")
        if summary.state == ExperimentState.PENDING:
            return render_notice("info", "Waiting for a worker to start and load the data.")
        if not run.experiment.is_terminal and not summary.workers_alive:
            return render_notice("warning", "No worker is alive. The search and its clock wait until one is.")
        return self._render_progress_notice()

    def _render_progress_notice(self) -> Markup:
        """Render the notice of a run that has live workers or has succeeded."""
        summary = self.run.summary
        if summary.state == ExperimentState.FINISHING:
            message = "The search is over, and the best configuration is being trained on all the data."
            return render_notice("info", message)
        if summary.best is None:
            message = "Waiting for the first result."
            if summary.failures:
                message += f" So far {format_count(summary.failures, 'evaluation')} failed."
            return render_notice("info", message)
        if summary.message:
            return render_note(summary.message[0].upper() + summary.message[1:])
        return Markup()

    def _describe_score(self) -> str:
        """Return the caveat that is shown beside the best score."""
        return "optimistic, since it picked the winner" if self.run.summary.data else ""

    def _build_trial_row(self, best: BestTrialSummary) -> ResultRow:
        budget = format_budget(self.run.summary, best.budget) if best.budget else ""
        return ResultRow("Best trial", f"{best.trial:,}", budget)


def _build_baseline_rows(baseline: BaselineSummary) -> list[ResultRow]:
    rows = [ResultRow("Default parameters", format_number(baseline.holdout), "on the same holdout")]
    if bounds := baseline.gain_interval:
        significance = "within noise" if bounds[0] <= 0 <= bounds[1] else "beyond noise"
        rows.append(
            ResultRow("Gain over the defaults", format_range(bounds, 2), f"95% interval; {significance}")
        )
    return rows


def _build_data_rows(data: DataProfile) -> list[ResultRow]:
    task: str = data.task
    if data.task == "multiclass":
        task += f", {data.classes} classes"
    if data.positive:
        task += f", positive class {data.positive}"
    column_kinds = ", ".join(f"{count:,} {kind}" for kind, count in data.columns.items() if count)
    return [
        ResultRow("Target", data.target, task),
        ResultRow("Rows", f"{data.rows:,}", f"{data.holdout_rows:,} in the holdout"),
        ResultRow("Features", f"{sum(data.columns.values()):,}", column_kinds),
    ]
