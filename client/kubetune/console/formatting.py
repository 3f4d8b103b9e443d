"""Format numbers, durations, parameters and data profiles as plain text."""

import json

from kubetune_core.records import Params
from kubetune_core.state.experiment import DataProfile


def format_number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.4f}" if 0.01 <= abs(value) < 100 else f"{value:.5g}"


def format_duration(seconds: float) -> str:
    minutes, remaining_seconds = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60}h{minutes % 60:02}m"
    return f"{minutes}m{remaining_seconds:02}s" if minutes else f"{seconds:.1f}s"


def format_configuration(params: Params, budget: int | None) -> str:
    text = ", ".join(f"{name}={_format_value(value)}" for name, value in params.items())
    return f"{text}; budget {budget}" if budget else text


def format_data_profile(data: DataProfile) -> list[str]:
    feature_counts = ", ".join(f"{count:,} {kind}" for kind, count in data.columns.items() if count)
    excluded_rows = f"{data.holdout_rows:,} held out"
    if data.rows_without_target:
        excluded_rows += f", {data.rows_without_target:,} without a target left out"
    task: str = data.task
    if data.task == "binary" and data.positive:
        task += f", positive class {data.positive!r}"
    elif data.task == "multiclass":
        task += f", {data.classes} classes"
    return [
        f"Data     {data.rows:,} rows ({excluded_rows}); features: {feature_counts}",
        f"Target   {data.target!r}: {task}",
        *(f"Note     {warning}" for warning in data.warnings),
    ]


def _format_value(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float) else json.dumps(value, ensure_ascii=False)
