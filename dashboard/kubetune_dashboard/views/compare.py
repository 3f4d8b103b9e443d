"""The Compare view: the charts and totals of several runs."""

import streamlit as st
from markupsafe import Markup

from kubetune_dashboard.charts import compare
from kubetune_dashboard.components import tables
from kubetune_dashboard.components.markup import render_heading, render_notice
from kubetune_dashboard.data.catalog import READ_ERRORS, describe_error
from kubetune_dashboard.data.runs import Run
from kubetune_dashboard.views import widgets
from kubetune_dashboard.views.common import ViewContext, show_chart_row, show_html

DEFAULT_RUN_COUNT = 4


def show_view(context: ViewContext) -> None:
    names = list(context.locations)
    selected_names = widgets.select_options(
        "Choose the runs to compare", "runs", names, names[:DEFAULT_RUN_COUNT], compare.MAX_RUN_COUNT
    )
    runs, notices = [], []
    for name in selected_names:
        try:
            runs.append(context.read_run(name))
        except READ_ERRORS as error:
            notices.append(render_notice("error", f"{name}: {describe_error(error)}"))
    if len(selected_names) < 2:
        notices.append(render_notice("info", "A comparison needs two runs or more."))
    show_html(*notices, _render_comparability_warning(runs))
    if not runs:
        return

    with st.container():
        if score_charts := compare.build_score_charts(runs):
            show_chart_row(score_charts)
    show_chart_row(compare.build_throughput_charts(runs))
    if any(run.summary.evaluations for run in runs):
        show_chart_row(compare.build_stage_charts(runs))
    show_html(render_heading("Totals"), tables.render_totals_table(runs))
    show_html(render_heading("Best configurations"), tables.render_configurations_table(runs))


def _render_comparability_warning(runs: list[Run]) -> Markup:
    if not compare.have_same_metric(runs):
        return render_notice("warning", "These runs have different metrics, so they are not ranked.")
    if not compare.have_same_data(runs):
        message = "These runs differ in their data or its split, which alone moves the scores."
        return render_notice("warning", message)
    return Markup()
