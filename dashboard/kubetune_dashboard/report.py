"""The HTML report: one self-contained file that opens offline. It does not depend on Streamlit."""

from functools import cache
from pathlib import Path
from typing import Any

from kubetune_core.artifacts.atomic_files import write_atomically
from kubetune_core.errors import InputError, KubetuneError
from kubetune_core.storage import Storage
from kubetune_dashboard import INSTALL_COMMAND
from kubetune_dashboard.charts import live
from kubetune_dashboard.charts.importance import build_importance_chart, explain_missing_importance
from kubetune_dashboard.charts.parallel import build_parallel_chart
from kubetune_dashboard.charts.scatter import build_scatter_chart, choose_default_axes
from kubetune_dashboard.data.history import read_evaluations
from kubetune_dashboard.data.importance import estimate_importance
from kubetune_dashboard.data.runs import Run, RunReader, select_saved_model

MISSING_PACKAGES_MESSAGE = f"an HTML report needs the dashboard's packages: {INSTALL_COMMAND}"

# `kubetune report --html` imports this module even if the dashboard extra, which has Jinja2, is missing.
try:
    from kubetune_dashboard.components import panels, tables
    from kubetune_dashboard.components.markup import render_template
    from kubetune_dashboard.components.snippet import build_python_snippet
    from kubetune_dashboard.presenters import create_presenter
except ModuleNotFoundError as error:
    raise KubetuneError(MISSING_PACKAGES_MESSAGE) from error

BEST_TRIAL_COUNT = 25


def write_html_report(storage: Storage, path: Path) -> None:
    """Write the report of the experiment in `storage` to `path`, atomically."""
    page = render_html_report(storage, RunReader().read_run(storage, str(storage)))
    try:
        with write_atomically(path) as staged_path:
            staged_path.write_text(page, encoding="utf-8")
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def render_html_report(storage: Storage, run: Run) -> str:
    """Render the report. For a run that has ended, it describes the trial of the saved model."""
    run = select_saved_model(run)
    presenter = create_presenter(run)
    overview = presenter.build_overview(find_run_url=lambda name: None)
    variables: dict[str, Any] = {
        "run_name": run.name,
        "vega_script": _bundle_vega_script(),
        "status": presenter.render_status(),
        "tiles": overview.tiles if overview else panels.render_live_tiles(run),
        "warnings": panels.render_warnings(run),
        "overview": overview,
        "result": None,
        "search": None,
    }
    if not overview and run.summary.best:
        variables["result"] = {
            "main_charts": [live.build_incumbent_chart(run), live.build_workers_chart(run)],
            "detail_charts": live.build_detail_charts(run),
            "table": presenter.render_result_table(),
            "code": build_python_snippet(run),
        }
    if not overview and run.summary.evaluations:
        variables["search"] = _build_search_section(storage, run)
    return render_template("report.html", **variables)


def _build_search_section(storage: Storage, run: Run) -> dict[str, Any]:
    table = run.cache.history.update_table(storage)
    stage = run.busiest_stage.stage
    importance = estimate_importance(table, stage)
    if len(importance.fractions) > 1:
        x_name, y_name = list(importance.fractions)[:2]
    else:
        x_name, y_name = choose_default_axes(run)
    best_rows = table.sort_trials(None, reverse=False)[:BEST_TRIAL_COUNT]
    return {
        "scatter_chart": build_scatter_chart(run, table, x_name, y_name),
        "stage": stage,
        "stage_count": len(run.summary.stages),
        "parallel_chart": build_parallel_chart(run, table, stage, importance),
        "importance_chart": build_importance_chart(importance),
        "missing_importance_reason": explain_missing_importance(importance),
        "trial_table": tables.render_trial_table(run, read_evaluations(storage, best_rows.tolist())),
        "failure_table": tables.render_failure_table(table.failure_groups),
    }


@cache
def _bundle_vega_script() -> str:
    # Imported here because the library is large, and the server needs it only for a download.
    try:
        import vl_convert
    except ModuleNotFoundError:
        raise KubetuneError(MISSING_PACKAGES_MESSAGE) from None
    return vl_convert.javascript_bundle("window.vegaEmbed = vegaEmbed;")
