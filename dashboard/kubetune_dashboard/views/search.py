"""The Search view: charts of the evaluations, and the tables of trials and failures."""

from functools import partial

import streamlit as st

from kubetune_core.storage import Storage
from kubetune_dashboard.charts.importance import build_importance_chart, explain_missing_importance
from kubetune_dashboard.charts.parallel import build_parallel_chart
from kubetune_dashboard.charts.scatter import build_scatter_chart, choose_default_axes
from kubetune_dashboard.components import tables
from kubetune_dashboard.components.markup import call_macro, render_heading, render_note, render_notice
from kubetune_dashboard.data.history import EvaluationTable, FloatArray, read_evaluations
from kubetune_dashboard.data.importance import Importance, estimate_importance
from kubetune_dashboard.data.runs import Run
from kubetune_dashboard.formatting import format_stage_label
from kubetune_dashboard.presenters import create_presenter
from kubetune_dashboard.views import widgets
from kubetune_dashboard.views.common import ViewContext, show_chart, show_html

# A long log is read over several refreshes. The first read is short, so that the page appears quickly.
FIRST_READ_TIMEOUT_SECONDS = 0.1
READ_TIMEOUT_SECONDS = 1.5
# These charts cost more to draw than those of the Live view, so they are updated less often.
MAX_AGE_SECONDS = 5.0


def show_view(context: ViewContext, storage: Storage, run: Run) -> None:
    show_html(create_presenter(run).render_status())
    if not run.summary.evaluations or not run.experiment.plan:
        return
    history = run.cache.history
    is_first_read = len(history.table) == 0
    table = history.update_table(
        storage,
        timeout=FIRST_READ_TIMEOUT_SECONDS if is_first_read else READ_TIMEOUT_SECONDS,
        max_age=0 if run.experiment.is_terminal else MAX_AGE_SECONDS,
    )
    is_partial = history.has_unread_rows
    progress_message = f"Reading the evaluations: {len(table):,} of {run.summary.evaluations:,} so far."
    show_html(render_notice("info", progress_message) if is_partial else "")

    _show_scatter_chart(run, table)
    stage = _select_stage(run)
    parallel_column, importance_column = st.columns([5, 2], gap="medium")
    _show_trials(storage, run, table)
    _show_failures(storage, table)

    # The two columns are filled last, because estimating the importance can require fitting a forest.
    importance = None
    if not is_partial:
        importance = estimate_importance(table, stage, run.cache.importance_by_stage.get(stage))
        run.cache.importance_by_stage[stage] = importance
    with parallel_column:
        _show_parallel_chart(run, table, stage, importance)
    if importance:
        with importance_column:
            _show_importance_chart(importance)
    # After the first read the browser is still loading, and an immediate rerun would delay it.
    if is_partial and not is_first_read:
        st.rerun()


def _select_stage(run: Run) -> int:
    stages = {format_stage_label(run.summary, stage): stage.stage for stage in run.summary.stages}
    if len(stages) <= 1:
        return 1
    default_label = format_stage_label(run.summary, run.busiest_stage)
    return stages[widgets.select_option("Stage", "stage", stages, default_label)]


def _show_scatter_chart(run: Run, table: EvaluationTable) -> None:
    default_x_name, default_y_name = choose_default_axes(run)
    with st.container(horizontal=True):
        x_name = widgets.select_option("Across", "x", run.space, default_x_name)
        y_name = widgets.select_option("Up", "y", run.space, default_y_name)
    build_chart = partial(build_scatter_chart, run, table, x_name, y_name)
    if chart := table.memoize(("scatter", x_name, y_name), build_chart):
        show_chart(chart)
    else:
        show_html(render_note("No result has both of these parameters yet."))


def _show_parallel_chart(run: Run, table: EvaluationTable, stage: int, importance: Importance | None) -> None:
    build_chart = partial(build_parallel_chart, run, table, stage, importance)
    if chart := table.memoize(("parallel", stage, importance is None), build_chart):
        show_chart(chart)
    else:
        show_html(render_note("No result at this stage yet."))


def _show_importance_chart(importance: Importance) -> None:
    if chart := build_importance_chart(importance):
        show_chart(chart)
    else:
        show_html(render_note(explain_missing_importance(importance)))


def _list_sort_columns(table: EvaluationTable) -> dict[str, FloatArray | None]:
    """Return the columns by which the trials can be sorted, by label."""
    columns: dict[str, FloatArray | None] = {
        "Best first": None,
        "Trial": table.fields["trial"],
        "Holdout": table.fields["holdout"],
        "Stage": table.fields["stage"],
        "Budget": table.fields["budget"],
        "Runtime": table.fields["seconds"],
    }
    param_columns = {
        f"{name} (parameter)" if name in columns else name: column for name, column in table.params.items()
    }
    return {**columns, **param_columns}


def _show_trials(storage: Storage, run: Run, table: EvaluationTable) -> None:
    columns = _list_sort_columns(table)
    reset_page = partial(widgets.reset_page, "page")
    show_html(render_heading("Trials, each at the last stage that it reached"))
    with st.container(horizontal=True, vertical_alignment="bottom"):
        sort_label = widgets.select_option("Sort by", "sort", columns, on_change=reset_page)
        reverse = widgets.select_flag("Reverse", "reverse", on_change=reset_page)
        sort_trials = partial(table.sort_trials, columns[sort_label], reverse=reverse)
        rows = table.memoize(("trials", sort_label, reverse), sort_trials)
        page = widgets.select_page(len(rows), "page")
    show_html(tables.render_trial_table(run, read_evaluations(storage, rows[page].tolist())))


def _show_failures(storage: Storage, table: EvaluationTable) -> None:
    show_html(render_heading("Failures"), tables.render_failure_table(table.failure_groups))
    if not table.failure_groups:
        return
    last_rows = {group.message: group.last_row for group in table.failure_groups[: tables.MAX_FAILURE_GROUPS]}
    # The options are sorted by message, so that their order is stable while the counts change.
    message = st.selectbox("Show the latest failure with the message", sorted(last_rows), None, key="failure")
    if not message:
        return
    # The row is missing if the log was reset after the table was read.
    if evaluations := read_evaluations(storage, [last_rows[message]]):
        failure = evaluations[0]
        caption = f"Trial {failure.trial:,} at stage {failure.stage} on {failure.worker}: {failure.params}"
        show_html(render_note(caption), call_macro("preformatted", failure.detail or failure.error or ""))
