"""The charts that compare runs. A run has the same color in each of them."""

from collections.abc import Callable, Sequence

from kubetune_core.experiment.summary import StageSummary
from kubetune_dashboard.charts.common import (
    PALETTE,
    STEP_LAYERS,
    TOOLTIP_ENCODING,
    Chart,
    Encoding,
    Row,
    build_bar_chart,
    build_bar_row,
    build_chart,
    build_step_row,
    encode_quantity,
    encode_series_color,
    encode_time,
    encode_value,
)
from kubetune_dashboard.charts.live import build_incumbent_rows
from kubetune_dashboard.data.runs import Run
from kubetune_dashboard.formatting import (
    format_budget,
    format_count,
    format_data_fraction,
    format_direction,
    format_duration,
    format_holdout_label,
    format_number,
    format_score_label,
)

MAX_RUN_COUNT = len(PALETTE)
CHART_HEIGHT = 260


def _assign_colors(runs: Sequence[Run]) -> dict[str, str]:
    return {run.name: color for run, color in zip(runs, PALETTE, strict=False)}


def have_same_metric(runs: Sequence[Run]) -> bool:
    """Return whether all runs with a result have the same metric and direction."""
    return len({(run.summary.metric, run.summary.direction) for run in runs if run.summary.best}) <= 1


def have_same_data(runs: Sequence[Run]) -> bool:
    """Return whether all runs on a table use the same rows and the same split."""
    plans = [run.experiment.plan for run in runs]
    return len({plan.fingerprint for plan in plans if plan and plan.data}) <= 1


def compute_rank_rows(score_rows: list[Row], *, maximize: bool) -> list[Row]:
    """Convert step rows of scores to step rows of ranks.

    Tied runs share the better rank. A run that has ended keeps its last score.
    """
    losses: dict[str, float] = {}
    latest_rows: dict[str, Row] = {}
    rank_rows: list[Row] = []
    for row in sorted(score_rows, key=lambda row: row["time"]):
        losses[row["series"]] = -row["value"] if maximize else row["value"]
        for name, loss in losses.items():
            rank = 1 + sum(other_loss < loss for other_loss in losses.values())
            if name not in latest_rows or latest_rows[name]["value"] != rank:
                latest_rows[name] = build_step_row(name, row["time"], rank, f"rank {rank}")
                rank_rows.append(latest_rows[name])
    end_time = max((row["time"] for row in score_rows), default=0.0)
    return rank_rows + [row | {"time": end_time, "is_change": False} for row in latest_rows.values()]


def build_score_charts(runs: Sequence[Run]) -> list[Chart]:
    """Chart the incumbents' scores and ranks over time, on the holdout if every run has one.

    Return no charts if no run has a result or the metrics differ.
    """
    scored_runs = [run for run in runs if run.summary.best]
    if not scored_runs or not have_same_metric(scored_runs):
        return []
    summary = scored_runs[0].summary
    use_holdout = all(
        any(incumbent.holdout is not None for incumbent in run.summary.incumbents) for run in scored_runs
    )
    label = format_holdout_label(summary) if use_holdout else format_score_label(summary)
    unit_seconds, time_encoding = encode_time(max(run.summary.seconds for run in scored_runs))
    score_rows = []
    for run in scored_runs:
        score_rows += build_incumbent_rows(run, run.name, unit_seconds, use_holdout=use_holdout)
    rank_rows = compute_rank_rows(score_rows, maximize=summary.direction == "maximize")
    rank_encoding = encode_quantity("value", None, values=list(range(1, len(scored_runs) + 1)), format="d")
    rank_encoding["scale"] |= {"domain": [len(scored_runs) + 0.3, 0.7], "nice": False}

    def build_step_chart(title: str, subtitle: str, rows: list[Row], y_encoding: Encoding) -> Chart:
        encoding = {"x": time_encoding, "y": y_encoding, "color": encode_series_color(_assign_colors(runs))}
        return build_chart(
            title, subtitle, CHART_HEIGHT, {"steps": rows}, encoding=encoding, layer=STEP_LAYERS
        )

    return [
        build_step_chart(
            f"{label} of the best configuration",
            format_direction(summary),
            score_rows,
            encode_value(score_rows),
        ),
        build_step_chart("Rank over time", f"By {label}; 1 is best", rank_rows, rank_encoding),
    ]


def build_throughput_charts(runs: Sequence[Run]) -> list[Chart]:
    """Chart the configurations per minute and the utilization of each run."""
    colors = _assign_colors(runs)
    throughput_rows, utilization_rows = [], []
    for run in runs:
        throughput, utilization = run.summary.configs_per_minute, run.summary.utilization
        color = colors[run.name]
        throughput_rows.append(build_bar_row(run.name, throughput, format_number(throughput, 3), color))
        utilization_rows.append(build_bar_row(run.name, utilization, f"{utilization:.1%}", color))
    height = 60 + 26 * len(runs)
    return [
        build_bar_chart("Configurations per minute", "Over all workers", height, throughput_rows),
        build_bar_chart("Utilization", "Share of the workers' time in the learner", height, utilization_rows),
    ]


def build_stage_charts(runs: Sequence[Run]) -> list[Chart]:
    """Chart the evaluation count and the mean runtime of each stage of each run."""
    return [
        _build_stage_chart(runs, "Evaluations per stage", "On a log scale", lambda stage: stage.evaluations),
        _build_stage_chart(
            runs, "Mean runtime per stage", "In seconds, on a log scale", lambda stage: stage.mean_seconds
        ),
    ]


def _format_fidelity(run: Run, stage: StageSummary) -> str:
    """Label a stage by its fidelity. Unlike the stage number, this is comparable between runs."""
    settings = []
    if stage.budget:
        settings.append(format_budget(run.summary, stage.budget))
    if stage.data_fraction < 1:
        settings.append(format_data_fraction(stage.data_fraction))
    if stage.seeds > 1:
        settings.append(format_count(stage.seeds, "seed"))
    return ", ".join(settings) or "full"


def _build_stage_chart(
    runs: Sequence[Run], title: str, subtitle: str, get_value: Callable[[StageSummary], float]
) -> Chart:
    stages = sorted(
        ((stage, run) for run in runs for stage in run.summary.stages if get_value(stage) > 0),
        key=lambda pair: (pair[0].budget or 0, pair[0].data_fraction, pair[0].seeds),
    )
    rows = [
        {
            "series": run.name,
            "stage": _format_fidelity(run, stage),
            "value": float(get_value(stage)),
            "tooltip": f"{run.name}, stage {stage.stage}\n{format_count(stage.evaluations, 'evaluation')}\n"
            f"{format_duration(stage.mean_seconds)} each",
        }
        for stage, run in stages
    ]
    return build_chart(
        title,
        subtitle,
        CHART_HEIGHT,
        {"stages": rows},
        mark={"type": "circle", "size": 90, "opacity": 0.9},
        encoding={
            "y": {
                "field": "stage",
                "type": "nominal",
                "sort": None,
                "axis": {"title": None, "labelLimit": 200, "grid": True, "tickBand": "extent"},
            },
            "yOffset": {"field": "series", "type": "nominal"},
            "x": encode_quantity(
                "value", None, log=True, format=",~r", grid=False, tickCount=3, labelOverlap=True
            ),
            "color": encode_series_color(_assign_colors(runs)),
            "tooltip": TOOLTIP_ENCODING,
        },
    )
