"""The view that replaces Live and Search for an experiment with child experiments."""

import streamlit as st

from kubetune_dashboard.components import panels
from kubetune_dashboard.data.runs import Run
from kubetune_dashboard.presenters import create_presenter
from kubetune_dashboard.presenters.base import Overview
from kubetune_dashboard.views.common import show_chart, show_html


def show_view(run: Run, overview: Overview) -> None:
    show_html(create_presenter(run).render_status())
    show_html(overview.tiles)
    table_column, chart_column = st.columns([2, 1], gap="medium")
    with table_column:
        show_html(overview.child_table)
    with chart_column:
        show_chart(overview.child_chart)
    show_html(overview.details)
    show_html(panels.render_warnings(run))
