"""Print a plan or a result. Control characters are escaped, since much of the text comes from the user's data."""

from pathlib import Path

from kubetune.console.formatting import format_data_profile, format_duration
from kubetune.console.layouts import get_layout
from kubetune_core.artifacts.model_directory import MODEL_DIRECTORY
from kubetune_core.errors import escape_control_characters
from kubetune_core.experiment.summary import Summary
from kubetune_core.state.experiment import Plan


def print_plan(plan: Plan) -> None:
    spec = plan.spec
    search: str = spec.search.algorithm
    if spec.search.sampler:
        search += f" with sampler {spec.search.sampler}"
    if budgets := dict.fromkeys(str(stage.budget) for stage in plan.stages if stage.budget):
        search += f", budgets {', '.join(budgets)}"
    lines = format_data_profile(plan.data) if plan.data else []
    lines += [
        f"Goal     {spec.learner.direction} {spec.metric or 'the score'} with learner {spec.learner.type}",
        f"Search   {search}",
        f"Space    {', '.join(spec.space or {})}",
    ]
    print(escape_control_characters("\n".join(lines)))


def print_report(summary: Summary, run_directory: Path | None, *, with_data: bool = True) -> None:
    layout = get_layout(summary)
    lines = format_data_profile(summary.data) if summary.data and with_data else []
    lines += ["", *_format_totals(summary), "", *layout.format_table(), "", *layout.format_result()]
    data_warnings = summary.data.warnings if summary.data else []
    lines += [f"Note     {warning}" for warning in summary.warnings if warning not in data_warnings]
    if run_directory:
        model_directory = run_directory / MODEL_DIRECTORY
        model_location = f", the model in {model_directory}" if model_directory.is_dir() else ""
        lines.append(f"Results  {run_directory}{model_location}")
    print(escape_control_characters("\n".join(lines)))


def _format_totals(summary: Summary) -> list[str]:
    reason = f" ({summary.stop_reason})" if summary.stop_reason else ""
    failures = f", {summary.failures:,} failed" if summary.failures else ""
    lines = [f"{summary.name}: {summary.state}{reason} after {format_duration(summary.seconds)}"]
    if summary.message:
        lines.append(summary.message)
    lines.append(
        f"{summary.trials:,} configurations ({summary.configs_per_minute:,.0f} a minute), "
        f"{summary.evaluations:,} evaluations{failures}, workers {summary.utilization:.1%} busy"
    )
    return lines
