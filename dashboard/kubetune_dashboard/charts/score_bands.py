"""The color scale of the scatter chart and the parallel coordinates.

Its bands are quantiles of the displayed scores, so a few diverged trials cannot give all the others the same
color. They are narrower near the best score, where differences matter most.
"""

import numpy as np

from kubetune_core.spec.learner import get_loss_sign
from kubetune_dashboard.charts.common import Encoding, Row
from kubetune_dashboard.data.runs import Run
from kubetune_dashboard.formatting import format_number

BAND_QUANTILES = (0.03, 0.1, 0.25, 0.5, 0.75)
BAND_COLORS = ["#f7b801", "#f47b3c", "#dc4c78", "#a845ab", "#6a54c4", "#5c6f9c"]


def assign_score_bands(run: Run, rows: list[Row]) -> None:
    """Add `band`, a label, and `band_index`, which is 0 for the best band, to each row by its `score`."""
    scores = np.array([row["score"] for row in rows])
    losses = get_loss_sign(run.summary.direction) * scores
    band_indices = np.searchsorted(np.quantile(losses, BAND_QUANTILES), losses)
    labels = {}
    for band_index in np.unique(band_indices):
        band_scores = scores[band_indices == band_index]
        low, high = format_number(band_scores.min()), format_number(band_scores.max())
        labels[band_index] = low if low == high else f"{low} to {high}"
    for row, band_index in zip(rows, band_indices, strict=True):
        row["band"] = labels[band_index]
        row["band_index"] = int(band_index)


def encode_score_band(legend_title: str | None) -> Encoding:
    """Encode the field `band` as a color. Without `legend_title`, the chart has no legend."""
    return {
        "field": "band",
        "type": "nominal",
        "sort": {"field": "band_index", "op": "min"},
        "scale": {"range": BAND_COLORS},
        "legend": {"title": legend_title, "symbolOpacity": 1} if legend_title else None,
    }
