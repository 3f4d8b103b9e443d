"""The charts of a search's progress. They use only the storage's statistics and the incumbents."""

from kubetune_core.records import Activity
from kubetune_dashboard.charts.common import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    STEP_LAYERS,
    Chart,
    Row,
    build_bar_chart,
    build_bar_row,
    build_chart,
    build_step_row,
    encode_series_color,
    encode_time,
    encode_value,
)
from kubetune_dashboard.data.runs import Run, select_evenly
from kubetune_dashboard.formatting import (
    MISSING_VALUE,
    format_confidence_interval,
    format_count,
    format_direction,
    format_duration,
    format_holdout_label,
    format_number,
    format_score_label,
    format_stage_label,
)

MAIN_CHART_HEIGHT = 270
DETAIL_CHART_HEIGHT = 190
MAX_LABELLED_WORKERS = 12
MAX_WORKER_BARS = 64
MAX_CONVERGENCE_CHECKS = 100
# Incumbents that were replaced within this fraction of the search time are not drawn: they would occupy no
# width and most of the height.
WARMUP_FRACTION = 0.005

ACTIVITY_LABELS: dict[Activity, str] = {
    "learner": "Learner",
    "surrogate": "Surrogate fit",
    "acquisition": "Acquisition",
    "store": "Store",
    "other": "Other",
}


def build_incumbent_rows(run: Run, series: str, unit_seconds: float, *, use_holdout: bool) -> list[Row]:
    """Return a step row for each incumbent's score, and a row that extends the line to the current time."""
    summary = run.summary
    warmup_seconds = WARMUP_FRACTION * summary.seconds
    warmup_count = sum(incumbent.seconds < warmup_seconds for incumbent in summary.incumbents)
    rows = []
    for incumbent in summary.incumbents[max(0, warmup_count - 1) :]:
        value = incumbent.holdout if use_holdout else incumbent.score
        if value is not None:
            text = f"{format_number(value, 5)} after {format_duration(incumbent.seconds)}"
            rows.append(build_step_row(series, incumbent.seconds / unit_seconds, value, text))
    if rows:
        end_time = max(rows[-1]["time"], summary.seconds / unit_seconds)
        rows.append(rows[-1] | {"time": end_time, "is_change": False})
    return rows


def build_incumbent_chart(run: Run) -> Chart:
    """Chart the incumbent's scores over time, with the holdout scores of the baseline and the final model."""
    summary = run.summary
    unit_seconds, time_encoding = encode_time(summary.seconds)
    end_time = summary.seconds / unit_seconds
    score_label, holdout_label = format_score_label(summary), format_holdout_label(summary)
    colors = {holdout_label: BLUE, score_label: ORANGE} if run.has_holdout else {score_label: BLUE}
    rows = [
        *build_incumbent_rows(run, score_label, unit_seconds, use_holdout=False),
        *build_incumbent_rows(run, holdout_label, unit_seconds, use_holdout=True),
    ]
    datasets = {"steps": rows}
    layers = list(STEP_LAYERS)
    if summary.baseline:
        series = "Defaults, holdout"
        colors[series] = GREY
        datasets["baseline"] = [
            {"series": series, "time": time, "value": summary.baseline.holdout} for time in (0.0, end_time)
        ]
        layers.append({"data": {"name": "baseline"}, "mark": {"type": "line", "strokeDash": [4, 4]}})
    if final_rows := _build_final_model_rows(run, end_time):
        colors[final_rows[0]["series"]] = GREEN
        datasets["final"] = final_rows
        layers += [layer | {"data": {"name": "final"}} for layer in STEP_LAYERS]
    return build_chart(
        "Best configuration over time",
        format_direction(summary),
        MAIN_CHART_HEIGHT,
        datasets,
        encoding={"x": time_encoding, "y": encode_value(rows), "color": encode_series_color(colors)},
        layer=layers,
    )


def _build_final_model_rows(run: Run, time: float) -> list[Row]:
    """Return step rows that draw the final model's holdout score as a point and its interval as a line."""
    result = run.experiment.final_result
    if not run.experiment.is_terminal or result is None or result.holdout is None:
        return []
    series = "Final model, holdout"
    tooltip = f"Final model: {format_number(result.holdout, 5)}"
    values = [result.holdout]
    if bounds := result.holdout_interval:
        series = "Final model, 95% interval"
        tooltip += f", {format_confidence_interval(bounds)}"
        values = [*bounds, result.holdout]
    return [
        {
            "series": series,
            "time": time,
            "value": value,
            "is_change": value == result.holdout,
            "tooltip": tooltip,
        }
        for value in values
    ]


def build_workers_chart(run: Run) -> Chart:
    """Chart the throughput of each worker, or of an evenly spaced sample if there are many."""
    throughputs = run.worker_throughputs
    show_labels = len(throughputs) <= MAX_LABELLED_WORKERS
    if show_labels:
        subtitle = "Per worker"
        worker_ids = sorted(throughputs)
    else:
        subtitle = "Per worker, from the fastest to the slowest"
        fastest_first = sorted(throughputs, key=lambda worker_id: -throughputs[worker_id])
        worker_ids = select_evenly(fastest_first, MAX_WORKER_BARS)
    rows = [_build_worker_row(run, worker_id, throughputs[worker_id]) for worker_id in worker_ids]
    if any(row["color"] == GREY for row in rows):
        subtitle += "; grey ones are gone"
    chart = build_bar_chart(
        "Configurations per minute", subtitle, MAIN_CHART_HEIGHT, rows, show_labels=show_labels
    )
    if show_labels:
        # Pod names differ only in their suffix.
        chart["encoding"]["y"]["axis"]["labelExpr"] = "truncate(datum.value, 18, 'left')"
    return chart


def _build_worker_row(run: Run, worker_id: str, throughput: float) -> Row:
    report = run.statistics.workers[worker_id]
    utilization = report.seconds.get("learner", 0.0) / (sum(report.seconds.values()) or 1)
    title, color = worker_id, BLUE
    if worker_id not in run.statistics.live_workers and not run.experiment.is_terminal:
        title, color = f"{worker_id} (gone)", GREY
    tooltip = f"{title}\n{format_count(report.trial_count, 'configuration')}\n{utilization:.0%} utilization"
    return build_bar_row(worker_id, throughput, format_number(throughput, 3), color, tooltip=tooltip)


def build_detail_charts(run: Run) -> list[Chart]:
    """Chart the stages, the workers' activities and, if there are any, the convergence checks."""
    charts = [*_build_stage_charts(run), _build_activity_chart(run)]
    if run.summary.convergence:
        charts.append(_build_convergence_chart(run))
    return charts


def _build_stage_charts(run: Run) -> list[Chart]:
    count_rows, runtime_rows = [], []
    for stage in run.summary.stages:
        label = format_stage_label(run.summary, stage)
        runtime_text = format_duration(stage.mean_seconds) if stage.evaluations else MISSING_VALUE
        count_rows.append(build_bar_row(label, stage.evaluations, f"{stage.evaluations:,}"))
        runtime_rows.append(build_bar_row(label, stage.mean_seconds, runtime_text))
    height = max(DETAIL_CHART_HEIGHT, 50 + 15 * len(count_rows))
    return [
        build_bar_chart("Evaluations", "Per stage", height, count_rows),
        build_bar_chart("Mean runtime", "Of one evaluation, per stage", height, runtime_rows),
    ]


def _build_activity_chart(run: Run) -> Chart:
    rows = []
    for activity, label in ACTIVITY_LABELS.items():
        fraction = run.summary.time_shares[activity]
        rows.append(
            build_bar_row(label, fraction, f"{fraction:.1%}", BLUE if activity == "learner" else ORANGE)
        )
    return build_bar_chart("Where the time goes", "Share of all the workers' time", DETAIL_CHART_HEIGHT, rows)


def _build_convergence_chart(run: Run) -> Chart:
    unit_seconds, time_encoding = encode_time(run.summary.seconds, tick_count=3)
    colors = {"Possible gain": BLUE, "Threshold": GREY}
    rows = []
    for check in select_evenly(run.summary.convergence, MAX_CONVERGENCE_CHECKS):
        for series, value in zip(colors, (check.bound, check.threshold), strict=True):
            text = f"{format_number(value, 3)} at stage {check.stage}"
            rows.append(build_step_row(series, check.seconds / unit_seconds, value, text))
    return build_chart(
        "Convergence",
        "Possible gain (blue) and threshold (grey)",
        DETAIL_CHART_HEIGHT,
        {"checks": rows},
        encoding={
            "x": time_encoding,
            "y": encode_value(rows),
            "color": encode_series_color(colors) | {"legend": None},
        },
        layer=STEP_LAYERS,
    )
