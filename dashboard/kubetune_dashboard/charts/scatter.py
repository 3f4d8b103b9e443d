"""The scatter chart of two parameters, with one facet per stage."""

import math
from typing import Any

import numpy as np

from kubetune_core.spec.space import Parameter
from kubetune_dashboard.charts.common import (
    GREY,
    TOOLTIP_ENCODING,
    Chart,
    Encoding,
    Row,
    build_chart,
    encode_quantity,
)
from kubetune_dashboard.charts.score_bands import assign_score_bands, encode_score_band
from kubetune_dashboard.data.history import EvaluationTable, FloatArray, IndexArray
from kubetune_dashboard.data.runs import Run
from kubetune_dashboard.formatting import (
    format_choice_labels,
    format_direction,
    format_holdout_label,
    format_metric_label,
    format_number,
    format_param_value,
    format_score_label,
    format_stage_label,
)

MAX_POINT_COUNT = 1800
TOTAL_WIDTH = 990
FACET_SPACING = 16
PREFERRED_AXES = ("eta", "learning_rate", "max_depth")
# The steps of the two-dimensional R2 low-discrepancy sequence. A trial's jitter is stable between refreshes.
X_JITTER_STEP, Y_JITTER_STEP = 0.7548777, 0.5698403


def choose_default_axes(run: Run) -> tuple[str, str]:
    """Choose two parameters. Prefer unconditional ones, then numeric ones, then `PREFERRED_AXES`."""
    space = run.space
    names = sorted(
        space,
        key=lambda name: (bool(space[name].when), space[name].type == "choice", name not in PREFERRED_AXES),
    )
    return names[0], names[min(1, len(names) - 1)]


def build_scatter_chart(run: Run, table: EvaluationTable, x_name: str, y_name: str) -> Chart | None:
    """Chart a bounded sample of the evaluations. Return None if none has both parameters."""
    summary = run.summary
    has_both_params = ~np.isnan(table.params[x_name] + table.params[y_name])
    stage_limit = MAX_POINT_COUNT // len(summary.stages)
    best_count = stage_limit // 10
    stage_labels = [format_stage_label(run.summary, stage) for stage in summary.stages]
    points: list[Row] = []
    holdout_count = 0
    is_downsampled = False
    for stage, stage_label in zip(summary.stages, stage_labels, strict=True):
        rows = table.get_scored_rows(stage.stage)
        rows = rows[has_both_params[rows]]
        if len(rows) > stage_limit:
            is_downsampled = True
        rows = table.downsample_rows(rows, stage_limit, best_count)
        holdout_count += int(np.count_nonzero(~np.isnan(table.fields["holdout"][rows])))
        points += _build_points(run, table, rows, stage_label, x_name, y_name)
    if not points:
        return None
    assign_score_bands(run, points)

    notes = [format_direction(summary)]
    if holdout_count == len(points):
        legend_title = format_holdout_label(summary)
    elif holdout_count == 0:
        legend_title = format_score_label(summary)
    else:
        legend_title = format_metric_label(summary)
        notes.append("The colour is the holdout score where it was recorded, and else the CV score")
    if is_downsampled:
        notes.append(f"At most {stage_limit:,} per stage: the best {best_count:,} and a sample of the rest")

    column_count = _choose_column_count(len(stage_labels))
    header = {
        "title": None,
        "labelFontSize": 12,
        "labelFontWeight": 600,
        "labelColor": GREY,
        "labelPadding": 4,
    }
    return build_chart(
        "Two parameters, by stage",
        ". ".join(notes),
        None,
        {"points": points},
        facet={"field": "stage", "type": "nominal", "sort": stage_labels, "header": header},
        columns=column_count,
        spacing=FACET_SPACING,
        spec={
            "width": TOTAL_WIDTH // column_count - FACET_SPACING,
            "height": 300 if len(stage_labels) <= 3 else 190,
            "view": {"stroke": GREY, "strokeOpacity": 0.3},
            "mark": {"type": "circle", "size": 34, "opacity": 0.85, "aria": False},
            "encoding": {
                **_encode_parameter("x", x_name, run.space[x_name]),
                **_encode_parameter("y", y_name, run.space[y_name]),
                "color": encode_score_band(legend_title),
                "tooltip": TOOLTIP_ENCODING,
            },
        },
    )


def _build_points(
    run: Run, table: EvaluationTable, rows: IndexArray, stage_label: str, x_name: str, y_name: str
) -> list[Row]:
    """Return a point for each of `rows`. Its `score` is the holdout score if one was recorded."""
    score_label, holdout_label = format_score_label(run.summary), format_holdout_label(run.summary)
    points = []
    for trial, score, holdout, x_value, y_value in zip(
        table.fields["trial"][rows].tolist(),
        table.fields["score"][rows].tolist(),
        table.fields["holdout"][rows].tolist(),
        _decode_values(run.space[x_name], table.params[x_name][rows]),
        _decode_values(run.space[y_name], table.params[y_name][rows]),
        strict=True,
    ):
        tooltip_lines = [
            f"Trial {trial:,.0f}",
            f"{x_name}: {format_param_value(x_value)}",
            f"{y_name}: {format_param_value(y_value)}",
            f"{score_label}: {format_number(score, 5)}",
        ]
        has_holdout = not math.isnan(holdout)
        if has_holdout:
            tooltip_lines.append(f"{holdout_label}: {format_number(holdout, 5)}")
        points.append(
            {
                "stage": stage_label,
                "x": x_value,
                "y": y_value,
                "score": holdout if has_holdout else score,
                "tooltip": "\n".join(tooltip_lines),
                "x_jitter": trial * X_JITTER_STEP % 1,
                "y_jitter": trial * Y_JITTER_STEP % 1,
            }
        )
    return points


def _decode_values(parameter: Parameter, column: FloatArray) -> list[Any]:
    """Convert a column of the table to choice labels, integers or floats."""
    if labels := format_choice_labels(parameter):
        return [labels[int(index)] for index in column]
    return [int(value) if parameter.type == "int" else value for value in column.tolist()]


def _encode_parameter(channel: str, name: str, parameter: Parameter) -> dict[str, Encoding]:
    """Return the encoding of `channel`, "x" or "y", and for a choice also the encoding of its jitter."""
    if parameter.values:
        axis = {"title": name, "labelAngle": 0, "labelLimit": 110, "labelOverlap": True}
        domain = format_choice_labels(parameter)
        return {
            channel: {"field": channel, "type": "nominal", "scale": {"domain": domain}, "axis": axis},
            f"{channel}Offset": {
                "field": f"{channel}_jitter",
                "type": "quantitative",
                "scale": {"domain": [-0.3, 1.3]},
            },
        }
    encoding = encode_quantity(
        channel, name, log=parameter.log, format=".6~g", tickCount=4, labelOverlap=True
    )
    encoding["scale"] |= {"domain": [parameter.low, parameter.high], "nice": False, "padding": 6}
    if parameter.type == "int":
        encoding["axis"] |= {"tickMinStep": 1, "format": ",d"}
    return {channel: encoding}


def _choose_column_count(facet_count: int) -> int:
    if facet_count <= 4:
        return facet_count
    return 3 if facet_count <= 6 else 4
