"""The headline, warnings and tiles of a run."""

from markupsafe import Markup

from kubetune_core.experiment.summary import get_time_limit
from kubetune_core.state.states import ExperimentState
from kubetune_dashboard.components.markup import Tile, call_macro, join_html, render_notice, render_tiles
from kubetune_dashboard.data.runs import Run
from kubetune_dashboard.formatting import (
    MISSING_VALUE,
    format_count,
    format_duration,
    format_holdout_label,
    format_number,
    format_range,
    format_score_label,
    format_stop_reason,
)


def render_state_badge(run: Run) -> Markup:
    return call_macro("state_badge", run.state)


def render_progress_bar(run: Run) -> str:
    if run.progress is None:
        return MISSING_VALUE
    return call_macro("progress_bar", run.progress)


def render_headline(run: Run) -> Markup:
    """Render the run's name, state, learner, algorithm, task and stop reason."""
    summary = run.summary
    facts = [summary.learner, f"{summary.algorithm} search"]
    if summary.data:
        facts.append(f"{summary.data.task} on {format_count(summary.data.rows, 'row')}")
    if summary.stop_reason and summary.state != ExperimentState.FAILED:
        facts.append(f"stopped: {format_stop_reason(summary.stop_reason)}")
    return call_macro("headline", run.name, run.state, facts)


def render_warnings(run: Run) -> Markup:
    return join_html(render_notice("warning", warning) for warning in run.summary.warnings)


def render_live_tiles(run: Run) -> Markup:
    summary = run.summary
    return render_tiles(
        [
            *_build_score_tiles(run),
            Tile("Evaluations", f"{summary.evaluations:,}", f"{summary.failures:,} failed"),
            Tile("Configurations", f"{summary.trials:,}", f"in {format_duration(summary.seconds)}"),
            _build_throughput_tile(run),
            Tile("Utilization", f"{summary.utilization:.1%}", "in the learner"),
            Tile("Workers alive", f"{summary.workers_alive:,}", f"{len(run.statistics.workers):,} took part"),
            Tile("Budget left", *_format_remaining_budget(run)),
        ]
    )


def _build_score_tiles(run: Run) -> list[Tile]:
    summary, best = run.summary, run.summary.best
    if best is None:
        return [Tile(format_score_label(summary), MISSING_VALUE, "no result")]
    score_tile = Tile(format_score_label(summary), format_number(best.score), f"trial {best.trial:,}")
    if best.holdout is None:
        return [score_tile]
    detail = format_range(best.holdout_interval) if best.holdout_interval else "on unseen rows"
    return [Tile(format_holdout_label(summary), format_number(best.holdout), detail), score_tile]


def _build_throughput_tile(run: Run) -> Tile:
    throughputs = [throughput for throughput in run.worker_throughputs.values() if throughput]
    detail = ""
    if throughputs:
        detail = f"{format_number(sum(throughputs) / len(throughputs), 3)} per worker"
    return Tile("Configs per minute", format_number(run.summary.configs_per_minute, 3), detail)


def _format_remaining_budget(run: Run) -> tuple[str, str]:
    """Return the value and the detail of the tile that shows the remaining time or trials."""
    summary = run.summary
    if summary.stop_reason:
        return MISSING_VALUE, "the search is over"
    trial_limit = run.experiment.spec.stop.trials
    time_limit = get_time_limit(run.experiment)
    remaining_trials = format_count(max(0, trial_limit - summary.trials), "trial") if trial_limit else None
    if time_limit and summary.seconds_left is not None:
        detail = f"or {remaining_trials}" if remaining_trials else f"of {format_duration(time_limit)}"
        return format_duration(round(summary.seconds_left)), detail
    if remaining_trials:
        return remaining_trials, f"of {trial_limit:,}"
    return MISSING_VALUE, "no fixed limit"
