"""The bar chart of parameter importance."""

from kubetune_dashboard.charts.common import Chart, build_bar_chart, build_bar_row
from kubetune_dashboard.charts.parallel import CHART_HEIGHT
from kubetune_dashboard.data.importance import MIN_ROW_COUNT, Importance

MAX_BAR_COUNT = 15


def build_importance_chart(importance: Importance) -> Chart | None:
    """Chart the most important parameters. Return None if there is no reliable estimate."""
    if not importance.fractions:
        return None
    subtitle = f"Together they explain {importance.r_squared:.0%} of the ranking"
    rows = [
        build_bar_row(name, fraction, f"{fraction:.0%}") | {"subtitle": subtitle}
        for name, fraction in list(importance.fractions.items())[:MAX_BAR_COUNT]
    ]
    chart = build_bar_chart("Parameter importance", "", CHART_HEIGHT, rows)
    # The subtitle is read from the data, so that a new value does not redraw the chart.
    chart["title"]["subtitle"] = {"expr": "pluck(data('bars'), 'subtitle')[0]"}
    return chart


def explain_missing_importance(importance: Importance) -> str:
    """Return the text that replaces the chart when `build_importance_chart` returns None."""
    count = importance.evaluation_count
    if count < MIN_ROW_COUNT:
        return f"Parameter importance needs {MIN_ROW_COUNT} results at this stage; there are {count}."
    return "No parameter importance to show: so far the parameters do not predict the scores at this stage."
