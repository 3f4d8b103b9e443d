"""The tables of trials, failures and compared runs."""

from collections.abc import Iterable, Sequence

from markupsafe import Markup

from kubetune_core.records import Evaluation, Params
from kubetune_dashboard.components.markup import render_note, render_table
from kubetune_dashboard.components.panels import render_state_badge
from kubetune_dashboard.data.history import FailureGroup
from kubetune_dashboard.data.runs import Run
from kubetune_dashboard.formatting import (
    MISSING_VALUE,
    format_budget_cell,
    format_duration,
    format_holdout_label,
    format_metric_label,
    format_number,
    format_param_value,
    format_score_label,
)

MAX_FAILURE_GROUPS = 20


def _format_param_cell(params: Params, name: str) -> str:
    return format_param_value(params[name]) if name in params else MISSING_VALUE


def build_param_rows(names: Iterable[str], configurations: Sequence[Params]) -> list[list[str]]:
    """Return a row for each parameter: its name, then its value in each of `configurations`."""
    return [[name, *(_format_param_cell(params, name) for params in configurations)] for name in names]


def render_trial_table(run: Run, evaluations: Sequence[Evaluation]) -> Markup:
    """Render a row for each evaluation, without the columns that do not apply to the run."""
    summary = run.summary
    columns = {
        "Trial": [f"{evaluation.trial:,}" for evaluation in evaluations],
        format_score_label(summary): [_format_score_cell(evaluation) for evaluation in evaluations],
    }
    if run.has_holdout:
        holdout_cells = [format_number(evaluation.holdout, 5) for evaluation in evaluations]
        columns[format_holdout_label(summary)] = holdout_cells
    if len(summary.stages) > 1:
        columns["Stage"] = [str(evaluation.stage) for evaluation in evaluations]
    if any(stage.budget for stage in summary.stages):
        columns["Budget"] = [format_budget_cell(evaluation.budget) for evaluation in evaluations]
    columns["Runtime"] = [format_duration(evaluation.seconds) for evaluation in evaluations]
    rows = [
        [*cells, *(_format_param_cell(evaluation.params, name) for name in run.space)]
        for evaluation, *cells in zip(evaluations, *columns.values(), strict=True)
    ]
    return render_table("Trials", [*columns, *run.space], rows)


def _format_score_cell(evaluation: Evaluation) -> str:
    return format_number(evaluation.score, 5) if evaluation.state == "complete" else evaluation.state


def render_failure_table(groups: Sequence[FailureGroup]) -> Markup:
    """Render the first `MAX_FAILURE_GROUPS` of `groups`, and one row with the total of the others."""
    if not groups:
        return render_note("No evaluation has failed.")
    rows = [(f"{group.count:,}", group.message) for group in groups[:MAX_FAILURE_GROUPS]]
    if omitted_groups := groups[MAX_FAILURE_GROUPS:]:
        rows.append((f"{sum(group.count for group in omitted_groups):,}", "(rarer messages)"))
    return render_table("Failures", ["Evaluations", "Message"], rows)


def render_totals_table(runs: Sequence[Run]) -> Markup:
    """Render a column of totals for each of `runs`, which must not be empty."""
    columns = [_build_totals_column(run) for run in runs]
    rows = [[label, *(column[label] for column in columns)] for label in columns[0]]
    return render_table("Totals", ["", *(run.name for run in runs)], rows)


def _build_totals_column(run: Run) -> dict[str, str]:
    summary, best = run.summary, run.summary.best
    return {
        "State": render_state_badge(run),
        "Search": summary.algorithm,
        "Metric": format_metric_label(summary),
        "Holdout score": format_number(best.holdout if best else None, 5),
        "Search score": format_number(best.score if best else None, 5),
        "Configurations": f"{summary.trials:,}",
        "Evaluations": f"{summary.evaluations:,}",
        "Failures": f"{summary.failures:,}",
        "Running time": format_duration(summary.seconds),
        "Worker time": format_duration(summary.worker_seconds),
    }


def render_configurations_table(runs: Sequence[Run]) -> Markup:
    """Render a column with the best configuration of each run, including its fixed parameters."""
    configurations: list[Params] = []
    budgets: list[int | None] = []
    for run in runs:
        best = run.summary.best
        configurations.append(run.summary.fixed_params | best.params if best else {})
        budgets.append(best.budget if best else None)
    rows = build_param_rows(sorted(set().union(*configurations)), configurations)
    if any(budgets):
        rows.append(["(budget)", *map(format_budget_cell, budgets)])
    return render_table("Best configurations", ["", *(run.name for run in runs)], rows)
