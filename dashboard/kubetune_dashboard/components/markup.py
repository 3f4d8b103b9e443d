"""Rendering of the Jinja2 templates. Every value that is not `Markup` is escaped.

Show users' text only through these functions: Streamlit's messages and labels interpret it as Markdown.
"""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

_ENVIRONMENT = Environment(
    loader=PackageLoader("kubetune_dashboard"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
# Charts reach the report's script with their keys in the same order as in the dashboard.
_ENVIRONMENT.policies["json.dumps_kwargs"] = {"sort_keys": False}


class Tile(NamedTuple):
    label: str
    value: str
    detail: str


def render_template(name: str, /, **variables: object) -> str:
    """Render the file `name` in the templates directory."""
    return _ENVIRONMENT.get_template(name).render(variables)


def call_macro(name: str, /, *arguments: object) -> Markup:
    """Call the macro `name` of `templates/macros.html`."""
    html: Markup = getattr(_ENVIRONMENT.get_template("macros.html").module, name)(*arguments)
    return html


def join_html(parts: Iterable[str]) -> Markup:
    return Markup().join(parts)


def render_notice(level: Literal["info", "warning", "error"], text: str) -> Markup:
    return call_macro("notice", level, text)


def render_note(text: str) -> Markup:
    return call_macro("note", text)


def render_heading(text: str) -> Markup:
    return call_macro("heading", text)


def render_link(text: str, url: str) -> Markup:
    return call_macro("link", text, url)


def render_tiles(tiles: Iterable[Tile]) -> Markup:
    return call_macro("tile_grid", tiles)


def render_table(label: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> Markup:
    """Render a table whose accessible name is `label`."""
    return call_macro("table", label, header, rows)
