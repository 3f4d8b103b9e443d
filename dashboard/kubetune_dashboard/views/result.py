"""The Result view: scores, parameters and downloads. After the run has ended, it describes the saved model."""

import streamlit as st
from markupsafe import Markup

from kubetune_core.artifacts.run_directory import EVALUATIONS_FILE, RESULT_FILE
from kubetune_core.storage import Storage
from kubetune_dashboard.components import panels
from kubetune_dashboard.components.markup import call_macro, render_heading, render_note
from kubetune_dashboard.components.snippet import build_python_snippet
from kubetune_dashboard.data.runs import Run, select_saved_model
from kubetune_dashboard.downloads import MODEL_FILE, REPORT_FILE
from kubetune_dashboard.presenters import create_presenter
from kubetune_dashboard.views.common import ViewContext, show_html


def show_view(context: ViewContext, storage: Storage, run: Run) -> None:
    run = select_saved_model(run)
    presenter = create_presenter(run)
    show_html(presenter.render_status(), panels.render_warnings(run))
    if not run.summary.evaluations:
        return
    result_column, code_column = st.columns(2, gap="large")
    with result_column:
        if run.summary.best:
            title = "Result" if run.experiment.is_terminal else "Best so far"
            show_html(render_heading(title), presenter.render_result_table())
        show_html(render_heading("Downloads"), _render_downloads(context, run))
    if run.summary.best:
        with code_column:
            _show_best_params(run)


def _show_best_params(run: Run) -> None:
    show_html(render_heading("Best parameters"))
    st.code(build_python_snippet(run), language="python")
    if run.summary.data and run.spec.learner.encoding == "impact":
        message = "These were tuned on impact-encoded categories. The saved model includes that encoding."
        show_html(render_note(message))


def _render_downloads(context: ViewContext, run: Run) -> Markup:
    file_names = {
        "Evaluations (CSV)": EVALUATIONS_FILE,
        "Summary (JSON)": RESULT_FILE,
        "Report (HTML)": REPORT_FILE,
    }
    final_result, incumbent = run.experiment.final_result, run.statistics.incumbent
    message = ""
    if final_result and final_result.model_artifact:
        file_names = {"Model (ZIP)": MODEL_FILE} | file_names
        saved_evaluation = final_result.best_evaluation
        if saved_evaluation and incumbent and saved_evaluation != incumbent:
            message = (
                f"The model is that of trial {saved_evaluation.trial:,}, from before the search went on."
            )
    elif run.experiment.is_terminal:
        message = "This run saved no model."
    else:
        message = "A model is saved when the search ends."
    urls = {label: context.build_url(f"download/{name}", run=run.name) for label, name in file_names.items()}
    return call_macro("download_links", urls) + render_note(message)
