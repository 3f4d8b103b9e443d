"""The context and the output functions that the views share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from urllib.parse import urlencode

import pyarrow as pa
import streamlit as st

from kubetune_core.storage import Storage
from kubetune_dashboard.charts.common import Chart
from kubetune_dashboard.components.markup import call_macro
from kubetune_dashboard.data.catalog import Catalog
from kubetune_dashboard.data.runs import Run, RunReader


@dataclass(frozen=True)
class ViewContext:
    catalog: Catalog
    # By run name.
    locations: dict[str, str]
    reader: RunReader
    base_path: str

    @contextmanager
    def open_run(self, name: str) -> Iterator[tuple[Storage, Run]]:
        location = self.locations[name]
        with self.catalog.open_storage(location) as storage:
            yield storage, self.reader.read_run(storage, location, name)

    def read_run(self, name: str) -> Run:
        with self.open_run(name) as (_, run):
            return run

    def build_url(self, path: str, **query: str) -> str:
        return f"{self.base_path}/{path}?{urlencode(query)}"

    def build_run_url(self, name: str) -> str:
        return self.build_url("", view="Live", run=name)

    def find_run_url(self, name: str) -> str | None:
        """Return the URL of a run's Live view, or None if the viewer's catalog does not list the run."""
        return self.build_run_url(name) if name in self.locations else None


def show_html(*parts: str) -> None:
    """Show `parts` as one element, and escape those that are not `Markup`.

    Empty content also creates an element. Otherwise the following elements would change their index, and be
    redrawn, when content appears.
    """
    st.html(call_macro("panel", parts))


def show_chart(chart: Chart) -> None:
    datasets = {name: pa.Table.from_pylist(rows) for name, rows in chart["datasets"].items()}
    st.vega_lite_chart(spec=chart | {"datasets": datasets})


def show_chart_row(charts: Sequence[Chart], relative_widths: Sequence[int] | None = None) -> None:
    for column, chart in zip(st.columns(relative_widths or len(charts), gap="medium"), charts, strict=True):
        with column:
            show_chart(chart)
