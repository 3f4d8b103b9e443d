"""Plain-text formatting of numbers, durations and labels."""

import json
import re

from kubetune_core.experiment.summary import StageSummary, Summary
from kubetune_core.spec.base import unwrap_value
from kubetune_core.spec.space import Parameter

MISSING_VALUE = "\N{EN DASH}"

_METRIC_ACRONYMS = ("auc", "rmse", "mae", "mse", "mape", "rmsle", "r2", "f1", "mcc")
_STOP_REASON_DESCRIPTIONS = {
    "TimeLimit": "it reached its time limit",
    "TrialLimit": "it reached its limit of trials",
    "SpaceExhausted": "every configuration was tried",
    "ScoreReached": "it reached the score that was asked for",
    "Stagnation": "it no longer improved",
    "Plateau": "it no longer improved",
    "Converged": "it converged",
    "LevelsFinished": "its last level is done",
    "Deadline": "its deadline came",
    "Quorum": "enough parties were done",
    "Interrupted": "it was interrupted",
}


def format_number(value: float | None, digits: int = 4) -> str:
    """Format `value` with `digits` significant digits. Values below 1e12 keep all their integer digits."""
    if value is None:
        return MISSING_VALUE
    if value == 0:
        return "0"
    if 10 ** (digits - 1) <= abs(value) < 1e12:
        return f"{value:,.0f}"
    return f"{value:#.{digits}g}".rstrip(".")


def format_count(count: int, noun: str) -> str:
    """Format a count with a regular noun, such as "1 row" or "5,000 rows"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def format_duration(seconds: float) -> str:
    if seconds == 0:
        return "0 s"
    if seconds < 0.9995:
        return f"{seconds * 1000:.3g} ms"
    if seconds < 59.5:
        return f"{seconds:.2g} s"
    minutes, remaining_seconds = divmod(round(seconds), 60)
    if minutes < 60:
        return f"{minutes} min {remaining_seconds} s" if remaining_seconds else f"{minutes} min"
    return f"{minutes // 60:,} h {minutes % 60} min"


def format_range(bounds: tuple[float, float], digits: int = 4) -> str:
    return f"{format_number(bounds[0], digits)} to {format_number(bounds[1], digits)}"


def format_confidence_interval(bounds: tuple[float, float]) -> str:
    return f"95% interval {format_range(bounds)}"


def format_param_value(value: object) -> str:
    if isinstance(value, float):
        return repr(float(f"{value:.4g}"))
    if isinstance(value, str) and value:
        return value
    return json.dumps(value, ensure_ascii=False)


def format_choice_labels(parameter: Parameter) -> list[str]:
    """Return a distinct label for each value of a choice, even if it has both 1 and "1"."""
    values = [unwrap_value(value) for value in parameter.values or []]
    labels = [format_param_value(value) for value in values]
    if len(set(labels)) < len(labels):
        return [json.dumps(value, ensure_ascii=False) for value in values]
    return labels


def format_metric_label(summary: Summary) -> str:
    metric = summary.metric or "score"
    return metric.upper() if metric in _METRIC_ACRONYMS else metric


def format_score_label(summary: Summary) -> str:
    """Return the label of the score that the search optimizes. Only a table is cross-validated."""
    if summary.data:
        return f"CV {format_metric_label(summary)}"
    return summary.metric or "Score"


def format_holdout_label(summary: Summary) -> str:
    return f"Holdout {format_metric_label(summary)}"


def format_direction(summary: Summary) -> str:
    return "Higher is better" if summary.direction == "maximize" else "Lower is better"


def format_budget(summary: Summary, budget: int) -> str:
    """Format a budget with the learner's unit, such as "81 rounds", or as "budget 81" if it has none."""
    unit = summary.display.budget_unit
    return format_count(budget, unit) if unit else f"budget {budget:,}"


def format_budget_cell(budget: int | None) -> str:
    return f"{budget:,}" if budget else MISSING_VALUE


def format_data_fraction(fraction: float) -> str:
    return f"{100 * fraction:.3g}% of data"


def format_stage_label(summary: Summary, stage: StageSummary) -> str:
    """Return the stage's number, followed by the settings that distinguish the run's stages."""
    stages = summary.stages
    settings = []
    if stage.budget is not None and len({other.budget for other in stages}) > 1:
        settings.append(format_budget(summary, stage.budget))
    if any(other.data_fraction < 1 for other in stages):
        settings.append(format_data_fraction(stage.data_fraction))
    if any(other.seeds > 1 for other in stages):
        settings.append(format_count(stage.seeds, "seed"))
    return f"{stage.stage}: {', '.join(settings)}" if settings else f"Stage {stage.stage}"


def format_stop_reason(reason: str) -> str:
    """Describe a stop reason. One without a description is converted from CamelCase to words."""
    return _STOP_REASON_DESCRIPTIONS.get(reason) or re.sub(r"(?<=[a-z])(?=[A-Z])", " ", reason).lower()
