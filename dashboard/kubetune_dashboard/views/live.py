"""The Live view: the progress of a search. It does not read the evaluation log."""

from kubetune_core.storage import Storage
from kubetune_dashboard.charts import live
from kubetune_dashboard.components import panels
from kubetune_dashboard.data.runs import Run
from kubetune_dashboard.presenters import create_presenter
from kubetune_dashboard.views.common import ViewContext, show_chart_row, show_html


def show_view(context: ViewContext, storage: Storage, run: Run) -> None:
    show_html(create_presenter(run).render_status())
    show_html(panels.render_live_tiles(run))
    if run.summary.best:
        show_chart_row([live.build_incumbent_chart(run), live.build_workers_chart(run)], [2, 1])
        show_chart_row(live.build_detail_charts(run))
    show_html(panels.render_warnings(run))
