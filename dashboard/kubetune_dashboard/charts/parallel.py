"""The parallel coordinates of one stage."""

from typing import Any, NamedTuple

import numpy as np

from kubetune_core.spec.space import Parameter
from kubetune_dashboard.charts.common import GREY, TOOLTIP_ENCODING, Chart, Row, build_chart
from kubetune_dashboard.charts.score_bands import assign_score_bands, encode_score_band
from kubetune_dashboard.data.history import EvaluationTable, FloatArray
from kubetune_dashboard.data.importance import Importance
from kubetune_dashboard.data.runs import Run, select_evenly
from kubetune_dashboard.formatting import format_choice_labels, format_number, format_score_label

CHART_HEIGHT = 340
MAX_LINE_COUNT = 150
BEST_LINE_COUNT = 30
MAX_PARAMETER_AXES = 10
# The position of a conditional parameter that was inactive. Active values are between 0 and 1.
INACTIVE_POSITION = -0.12


class Axis(NamedTuple):
    title: str
    # The position of each line, from 0 to 1, or NaN if the parameter was inactive.
    positions: FloatArray
    # The position and the label of each tick.
    ticks: list[tuple[float, str]]


def build_parallel_chart(
    run: Run, table: EvaluationTable, stage: int, importance: Importance | None
) -> Chart | None:
    """Chart a bounded sample of the evaluations at `stage`. Return None if it has no result.

    If there are more than `MAX_PARAMETER_AXES` parameters, `importance` selects those to show.
    """
    scored_rows = table.get_scored_rows(stage)
    if len(scored_rows) == 0:
        return None
    rows = table.downsample_rows(scored_rows, MAX_LINE_COUNT, BEST_LINE_COUNT)
    names = list(importance.fractions if importance and importance.fractions else run.space)
    score_label = format_score_label(run.summary)
    scores = table.fields["score"][rows].tolist()
    axes = [
        _build_parameter_axis(name, run.space[name], table.params[name][rows])
        for name in sorted(names[:MAX_PARAMETER_AXES])
    ]
    axes.append(_build_score_axis(score_label, scores))
    tooltips = [
        f"Trial {trial:,.0f}\n{score_label}: {format_number(score, 5)}"
        for trial, score in zip(table.fields["trial"][rows], scores, strict=True)
    ]
    datasets = _build_datasets(axes, scores, tooltips)
    assign_score_bands(run, datasets["lines"])

    subtitle = "Every result"
    if len(scored_rows) > MAX_LINE_COUNT:
        subtitle = f"The best {BEST_LINE_COUNT} and a sample of the rest"
    if len(run.space) > MAX_PARAMETER_AXES:
        subtitle += f"; {MAX_PARAMETER_AXES} of the {len(run.space)} parameters"
    x_encoding = {
        "field": "axis",
        "type": "ordinal",
        "scale": {"type": "point", "padding": 0.3},
        "axis": None,
    }
    return build_chart(
        "Parallel coordinates",
        f"{subtitle}. Yellow is best",
        CHART_HEIGHT,
        datasets,
        encoding={"x": x_encoding},
        layer=_build_layers(),
    )


def _build_parameter_axis(name: str, parameter: Parameter, column: FloatArray) -> Axis:
    if labels := format_choice_labels(parameter):
        ticks = [((index + 0.5) / len(labels), label) for index, label in enumerate(labels)]
        return Axis(name, (column + 0.5) / len(labels), select_evenly(ticks, 10))

    low, high = parameter.low, parameter.high
    assert low is not None and high is not None
    tick_values = np.geomspace(low, high, 3) if parameter.log else np.linspace(low, high, 3)
    rounded_middle = float(f"{tick_values[1]:.2g}")
    if low < rounded_middle < high:
        tick_values[1] = rounded_middle
    if parameter.type == "int":
        tick_values = np.unique(tick_values.round())

    def normalize_values(values: FloatArray) -> FloatArray:
        if parameter.log:
            positions: FloatArray = (np.log(values) - np.log(low)) / (np.log(high) - np.log(low))
            return positions
        return (values - low) / (high - low)

    tick_labels = [f"{value:.4g}" for value in tick_values]
    ticks = list(zip(normalize_values(tick_values).tolist(), tick_labels, strict=True))
    return Axis(name, normalize_values(column), ticks)


def _build_score_axis(title: str, scores: list[float]) -> Axis:
    """Space the lines evenly by rank. `scores` is sorted worst first, so the best line is at the top."""
    positions = np.linspace(0, 1, len(scores)) if len(scores) > 1 else np.ones(1)
    ticks = list(zip(positions.tolist(), map(format_number, scores), strict=True))
    return Axis(title, positions, select_evenly(ticks, 5))


def _build_datasets(axes: list[Axis], scores: list[float], tooltips: list[str]) -> dict[str, list[Row]]:
    lines: list[Row] = []
    ticks: list[Row] = []
    titles: list[Row] = []
    for axis_index, axis in enumerate(axes):
        for line_index, position in enumerate(np.nan_to_num(axis.positions, nan=INACTIVE_POSITION).tolist()):
            lines.append(
                {
                    "line": line_index,
                    "axis": axis_index,
                    "position": position,
                    "score": scores[line_index],
                    "tooltip": tooltips[line_index],
                }
            )
        ticks += [{"axis": axis_index, "position": position, "text": text} for position, text in axis.ticks]
        if np.isnan(axis.positions).any():
            ticks.append({"axis": axis_index, "position": INACTIVE_POSITION, "text": "inactive"})
        # The titles alternate between two heights, so that long names do not overlap.
        title_position = 1.06 + 0.06 * (axis_index % 2)
        titles.append(
            {"axis": axis_index, "position": title_position, "text": axis.title, "bottom": 0, "top": 1}
        )
    return {"lines": lines, "ticks": ticks, "titles": titles}


def _build_layers() -> list[dict[str, Any]]:
    """Return the layers of the lines, the axes, the tick labels and the axis titles."""
    y_encoding = {
        "field": "position",
        "type": "quantitative",
        "scale": {"zero": True, "nice": False},
        "axis": None,
    }
    opacity_encoding = {
        "field": "band_index",
        "type": "quantitative",
        "scale": {"type": "sqrt", "range": [1, 0.18]},
        "legend": None,
    }
    text_mark = {"type": "text", "color": GREY, "fontSize": 11, "limit": 140}
    text_encoding = {"y": y_encoding, "text": {"field": "text"}}
    return [
        {
            "mark": {"type": "line", "strokeWidth": 1.3, "aria": False},
            "encoding": {
                "y": y_encoding,
                "opacity": opacity_encoding,
                "detail": {"field": "line"},
                "color": encode_score_band(None),
                "tooltip": TOOLTIP_ENCODING,
            },
        },
        {
            "data": {"name": "titles"},
            "mark": {"type": "rule", "color": GREY},
            "encoding": {"y": y_encoding | {"field": "bottom"}, "y2": {"field": "top"}},
        },
        {"data": {"name": "ticks"}, "mark": text_mark | {"description": "tick"}, "encoding": text_encoding},
        {
            "data": {"name": "titles"},
            "mark": text_mark | {"fontSize": 12, "fontWeight": 600},
            "encoding": text_encoding,
        },
    ]
