"""The Streamlit script: the menu and the selected view."""

import streamlit as st

from kubetune_dashboard.auth import Authenticator, Viewer
from kubetune_dashboard.components.markup import call_macro, render_notice, render_template
from kubetune_dashboard.data.catalog import READ_ERRORS, count_root_experiments, describe_error
from kubetune_dashboard.data.runs import RunReader
from kubetune_dashboard.presenters import create_presenter
from kubetune_dashboard.views import compare, experiments, live, overview, result, search, widgets
from kubetune_dashboard.views.common import ViewContext, show_html

REFRESH_SECONDS = 2

VIEW_NAMES = ("Experiments", "Live", "Search", "Compare", "Result")
MULTI_RUN_VIEWS = {"Experiments": experiments.show_view, "Compare": compare.show_view}
SINGLE_RUN_VIEWS = {"Live": live.show_view, "Search": search.show_view, "Result": result.show_view}


def show_page(authenticator: Authenticator, reader: RunReader) -> None:
    """Show the page for the current viewer, and refresh it every `REFRESH_SECONDS`."""
    st.set_page_config(page_title="kubetune", layout="wide")
    st.html(render_template("streamlit_style.html"))

    # The whole page is one fragment. The timer of a fragment inside a view could outlive that view.
    @st.fragment(run_every=REFRESH_SECONDS)
    def refresh_page() -> None:
        viewer = authenticator.find_viewer(st.context.headers, st.context.cookies)
        if viewer is None:
            show_html(render_notice("info", "You are signed out. Reload the page to sign in."))
            return
        _show_content(viewer, reader, authenticator.settings.base_path)
        widgets.write_url()

    refresh_page()


def _show_content(viewer: Viewer, reader: RunReader, base_path: str) -> None:
    listing_error = None
    try:
        st.session_state.locations = viewer.catalog.list_locations()
    except READ_ERRORS as error:
        # The menu keeps its previous options, so the user's selection survives an outage.
        listing_error = error
    context = ViewContext(viewer.catalog, st.session_state.get("locations", {}), reader, base_path)

    with st.container(horizontal=True, vertical_alignment="center", key="menu"):
        st.html(call_macro("brand"), width="content")
        view_name, run_name = _select_view_and_run(list(context.locations))
        if viewer.name:
            st.html(call_macro("sign_out_form", viewer.name, base_path))

    with st.container(key=f"view-{view_name}"):
        if listing_error:
            _show_read_error(listing_error)
            return
        try:
            _show_view(context, view_name, run_name)
        except READ_ERRORS as error:
            _show_read_error(error)


def _select_view_and_run(run_names: list[str]) -> tuple[str | None, str | None]:
    """Show the menu, and return the selected view and, for a view of one run, the selected run."""
    if not run_names:
        return None, None
    default_view = "Live" if count_root_experiments(run_names) == 1 else "Experiments"
    view_name = widgets.select_tab("View", "view", VIEW_NAMES, default_view)
    if view_name in MULTI_RUN_VIEWS:
        return view_name, None
    run_name = widgets.select_option("Experiment", "run", run_names, label_visibility="collapsed", width=300)
    return view_name, run_name


def _show_view(context: ViewContext, view_name: str | None, run_name: str | None) -> None:
    if view_name is None:
        message = "There is no experiment here yet. One that starts will appear by itself."
        show_html(render_notice("info", message))
        return
    if run_name is None:
        MULTI_RUN_VIEWS[view_name](context)
        return
    with context.open_run(run_name) as (storage, run):
        if view_name != "Result" and (content := create_presenter(run).build_overview(context.find_run_url)):
            overview.show_view(run, content)
        else:
            SINGLE_RUN_VIEWS[view_name](context, storage, run)


def _show_read_error(error: Exception) -> None:
    message = f"{describe_error(error)} Trying again every {REFRESH_SECONDS} seconds."
    show_html(render_notice("error", message))
