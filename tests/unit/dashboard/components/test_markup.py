from html import unescape

import pytest

from kubetune_dashboard.components.markup import call_macro, join_html, render_link, render_table
from tests.support.synthetic_search import MARKUP_TEXT


@pytest.mark.parametrize(
    "html",
    [
        pytest.param(call_macro("panel", [MARKUP_TEXT]), id="panel"),
        pytest.param(call_macro("headline", MARKUP_TEXT, "Running", [MARKUP_TEXT]), id="headline"),
        pytest.param(call_macro("unreadable_badge", MARKUP_TEXT), id="attribute"),
        pytest.param(render_table(MARKUP_TEXT, [MARKUP_TEXT], [[MARKUP_TEXT]]), id="table"),
        pytest.param(join_html([MARKUP_TEXT]), id="join"),
    ],
)
def test_text_is_escaped(html):
    assert MARKUP_TEXT in unescape(str(html))
    assert "<img" not in html
    assert 'onerror="' not in html


def test_nested_markup_is_escaped_once():
    html = call_macro("panel", [render_link("a & b", "/?x=1&y=2"), "<"])
    assert html == '<div class="panel"><a href="/?x=1&amp;y=2">a &amp; b</a>&lt;</div>'


def test_an_empty_panel_matches_the_empty_selector():
    assert call_macro("panel", ["", join_html([])]) == '<div class="panel"></div>'
