"""The building blocks of the charts.

A chart keeps its rows in named `datasets`, and the rest of its spec is constant between refreshes, so the browser
replaces the data without redrawing the chart. Users' text appears only in rows, axis titles and scale domains,
never in a field name or an expression.
"""

from collections.abc import Sequence
from typing import Any

type Chart = dict[str, Any]
type Encoding = dict[str, Any]
type Row = dict[str, Any]

# These colors are legible on light and dark backgrounds.
BLUE, ORANGE, GREEN, GREY = "#2f7de1", "#e8830c", "#1ba784", "#8a8f9c"
PALETTE = (BLUE, ORANGE, GREEN, "#d6455d", "#9467d8", "#17a9c9", "#b39b00", "#d863b5", "#96684a", GREY)

TOOLTIP_ENCODING = {"field": "tooltip"}

# A step line, with a point for each row whose `is_change` is true.
STEP_LAYERS: list[dict[str, Any]] = [
    {"mark": {"type": "line", "interpolate": "step-after", "strokeWidth": 2}},
    {
        "transform": [{"filter": "datum.is_change"}],
        "mark": {"type": "circle", "size": 36, "opacity": 1},
        "encoding": {"tooltip": TOOLTIP_ENCODING},
    },
]


def build_chart(
    title: str, subtitle: str, height: int | None, datasets: dict[str, list[Row]], **properties: Any
) -> Chart:
    """Build a chart in the common style. The first of `datasets` is the default data of its layers."""
    chart: Chart = {
        "title": {"text": title, "subtitle": subtitle},
        "description": title,
        "datasets": datasets,
        "data": {"name": next(iter(datasets))},
        "padding": {"left": 2, "top": 2, "right": 8, "bottom": 2},
        "config": {
            "title": {
                "anchor": "start",
                "fontSize": 14,
                "offset": 8,
                "subtitleFontSize": 12,
                "subtitleColor": GREY,
            },
            "axis": {
                "labelFontSize": 12,
                "titleFontSize": 12,
                "titlePadding": 6,
                "labelPadding": 4,
                "labelFlush": False,
            },
            "legend": {"labelFontSize": 12, "titleFontSize": 12, "labelLimit": 240},
            "view": {"stroke": None},
        },
    }
    if height:
        chart["height"] = height
    return chart | properties


def encode_quantity(field: str, title: str | None, *, log: bool = False, **axis_options: Any) -> Encoding:
    return {
        "field": field,
        "type": "quantitative",
        "scale": {"type": "log"} if log else {"zero": False},
        "axis": {"title": title, "tickCount": 5, **axis_options},
    }


def encode_value(rows: Sequence[Row]) -> Encoding:
    """Encode the field `value`, on a log scale if the values are positive and span a factor above 100."""
    values = [row["value"] for row in rows]
    use_log_scale = bool(values) and min(values) > 0 and max(values) > 100 * min(values)
    return encode_quantity("value", None, log=use_log_scale)


def encode_time(max_seconds: float, tick_count: int = 8) -> tuple[float, Encoding]:
    """Choose a unit that suits `max_seconds`. Return its seconds, and the encoding of the field `time` in it."""
    if max_seconds > 3 * 3600:
        unit_seconds, unit_name = 3600, "hours"
    elif max_seconds > 300:
        unit_seconds, unit_name = 60, "minutes"
    else:
        unit_seconds, unit_name = 1, "seconds"
    encoding = encode_quantity("time", f"Search time ({unit_name})", tickCount=tick_count, format=".6~g")
    encoding["scale"] = {"zero": True, "nice": False}
    return unit_seconds, encoding


def encode_series_color(colors: dict[str, str]) -> Encoding:
    """Encode the field `series` with the given color for each of its values."""
    return {
        "field": "series",
        "type": "nominal",
        "scale": {"domain": list(colors), "range": list(colors.values())},
        "legend": {
            "title": None,
            "titleFontSize": 0,
            "titlePadding": 0,
            "rowPadding": 4,
            "offset": 10,
            "symbolType": "circle",
            "symbolSize": 70,
            "symbolStrokeWidth": 0,
        },
    }


def build_step_row(series: str, time: float, value: float, text: str) -> Row:
    """Build a row for `STEP_LAYERS` at which the series changes to `value`."""
    return {"series": series, "time": time, "value": value, "is_change": True, "tooltip": f"{series}: {text}"}


def build_bar_row(label: str, value: float, text: str, color: str = BLUE, *, tooltip: str = "") -> Row:
    """Build a row for `build_bar_chart`. `text` is the formatted value."""
    return {
        "label": label,
        "value": float(value),
        "text": text,
        "color": color,
        "tooltip": tooltip or f"{label}: {text}",
    }


def build_bar_chart(
    title: str, subtitle: str, height: int, rows: list[Row], *, show_labels: bool = True
) -> Chart:
    """Build a horizontal bar chart with a label and a value beside each bar, or else with a value axis."""
    layers: list[dict[str, Any]] = [
        {
            "mark": {"type": "bar", "cornerRadiusEnd": 2},
            "encoding": {"color": {"field": "color", "scale": None}},
        }
    ]
    # With few rows, the padding keeps the bars thin and at the top.
    outer_padding = max(0.1, (height - 50) / 28 - len(rows)) / 2
    x_encoding: Encoding = {"field": "value", "type": "quantitative", "axis": {"title": None}}
    y_encoding: Encoding = {
        "field": "label",
        "type": "nominal",
        "sort": None,
        "scale": {"paddingInner": 0, "paddingOuter": outer_padding, "align": 0},
        "axis": None,
    }
    if show_labels:
        text_mark = {"type": "text", "align": "left", "dx": 4, "fontSize": 12, "color": GREY}
        layers.append({"mark": text_mark, "encoding": {"text": {"field": "text"}}})
        x_encoding["axis"] = None
        y_encoding["scale"]["paddingInner"] = 0.2
        y_encoding["axis"] = {
            "title": None,
            "ticks": False,
            "domain": False,
            "labelLimit": 170,
            "labelOverlap": False,
        }
    encoding = {"y": y_encoding, "x": x_encoding, "tooltip": TOOLTIP_ENCODING}
    return build_chart(title, subtitle, height, {"bars": rows}, encoding=encoding, layer=layers)
