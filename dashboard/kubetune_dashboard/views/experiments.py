"""The Experiments view: a paginated table of all experiments."""

import streamlit as st

from kubetune_dashboard.components import panels
from kubetune_dashboard.components.markup import call_macro, render_link, render_table
from kubetune_dashboard.data.catalog import READ_ERRORS, describe_error
from kubetune_dashboard.data.runs import Run
from kubetune_dashboard.formatting import (
    MISSING_VALUE,
    format_duration,
    format_holdout_label,
    format_number,
    format_score_label,
)
from kubetune_dashboard.views import widgets
from kubetune_dashboard.views.common import ViewContext, show_html

HEADER = (
    "Experiment",
    "State",
    "Progress",
    "Best score",
    "Search",
    "Configurations",
    "Running time",
    "Workers",
)


def show_view(context: ViewContext) -> None:
    names = list(context.locations)
    table_container = st.container()
    page = widgets.select_page(len(names), "list_page")
    with table_container:
        show_html(render_table("Experiments", HEADER, [_build_row(context, name) for name in names[page]]))


def _build_row(context: ViewContext, name: str) -> list[str]:
    link = render_link(name, context.build_run_url(name))
    try:
        run = context.read_run(name)
    except READ_ERRORS as error:
        empty_cells = [""] * (len(HEADER) - 2)
        return [link, call_macro("unreadable_badge", describe_error(error)), *empty_cells]
    summary = run.summary
    return [
        link,
        panels.render_state_badge(run),
        panels.render_progress_bar(run),
        _render_best_score(run),
        f"{summary.learner}, {summary.algorithm}",
        f"{summary.trials:,}",
        format_duration(summary.seconds),
        f"{summary.workers_alive:,}",
    ]


def _render_best_score(run: Run) -> str:
    best = run.summary.best
    if best is None:
        return MISSING_VALUE
    if run.has_holdout:
        return call_macro("labelled_score", format_number(best.holdout), format_holdout_label(run.summary))
    return call_macro("labelled_score", format_number(best.score), format_score_label(run.summary))
