"""Widgets whose values persist across views and, through the URL, across reloads.

Streamlit can bind a widget to the URL itself, but loses the value when a click races with a refresh. The
`key` of each widget is also the name of its query parameter.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any
from urllib.parse import urlencode

import streamlit as st

from kubetune_dashboard.components.markup import call_macro

ROWS_PER_PAGE = 20
MAX_PAGE_DIGITS = 9
# The defaults of these keys depend on the list of experiments, so a link without them would be ambiguous.
KEYS_ALWAYS_IN_URL = ("view", "run")


def _get_selections() -> dict[str, list[str]]:
    """Return the session's selected values by key, initialized from the URL."""
    if "selections" not in st.session_state:
        st.session_state.selections = {key: st.query_params.get_all(key) for key in st.query_params}
    selections: dict[str, list[str]] = st.session_state.selections
    return selections


def _load_selection(key: str, options: Sequence[str], default: str) -> str:
    return next((value for value in _get_selections().get(key, []) if value in options), default)


def _save_selection(key: str, values: list[str], default: list[str]) -> None:
    if values != default or key in KEYS_ALWAYS_IN_URL:
        _get_selections()[key] = values
    else:
        _get_selections().pop(key, None)


def select_tab(label: str, key: str, options: Sequence[str], default: str) -> str:
    """Show a segmented control, and return the selected option."""
    initial_value = _load_selection(key, options, default)
    value = st.segmented_control(
        label, options, default=initial_value, required=True, key=key, label_visibility="collapsed"
    )
    _save_selection(key, [value], [default])
    return value


def select_option(
    label: str, key: str, options: Iterable[str], default: str | None = None, **kwargs: Any
) -> str:
    """Show a select box, and return the selected option. Without `default`, the first one is the default."""
    names = list(options)
    default = default or names[0]
    kwargs.setdefault("width", 240)
    initial_index = names.index(_load_selection(key, names, default))
    value: str = st.selectbox(label, names, initial_index, key=key, **kwargs)
    _save_selection(key, [value], [default])
    return value


def select_options(label: str, key: str, options: Sequence[str], default: list[str], limit: int) -> list[str]:
    """Show a multiselect, and return at most `limit` selected options."""
    saved_values = dict.fromkeys(_get_selections().get(key, default))
    initial_values = [value for value in saved_values if value in options][:limit]
    values = st.multiselect(
        label,
        options,
        initial_values,
        key=key,
        max_selections=limit,
        label_visibility="collapsed",
        placeholder=label,
    )
    _save_selection(key, values, default)
    return values


def select_flag(label: str, key: str, **kwargs: Any) -> bool:
    """Show a toggle, which is off by default, and return its state."""
    is_on = st.toggle(label, key in _get_selections(), key=key, **kwargs)
    _save_selection(key, ["1"] if is_on else [], [])
    return is_on


def select_page(row_count: int, key: str) -> slice:
    """Show a pagination control if there are several pages, and return the rows of the selected page."""
    page_count = math.ceil(row_count / ROWS_PER_PAGE)
    page = 1
    if page_count > 1:
        saved_text = "".join(_get_selections().get(key, []))[:MAX_PAGE_DIGITS]
        if saved_text.isdecimal():
            page = min(max(int(saved_text), 1), page_count)
        page = st.pagination(page_count, default=page, key=key)
    _save_selection(key, [str(page)], ["1"])
    return slice((page - 1) * ROWS_PER_PAGE, page * ROWS_PER_PAGE)


def reset_page(key: str) -> None:
    """Select the first page of the pagination control `key`."""
    _get_selections().pop(key, None)
    st.session_state[key] = 1


def write_url() -> None:
    """Write the selections to the browser's URL, without adding a history entry."""
    url = f"?{urlencode(_get_selections(), doseq=True)}"
    st.html(call_macro("replace_url_script", url), unsafe_allow_javascript=True)
