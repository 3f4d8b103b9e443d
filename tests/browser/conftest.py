from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from tests.support.dashboard import expose_refresh_timer, launch_chromium

TIMEOUT_MILLISECONDS = 60_000

expect.set_options(timeout=TIMEOUT_MILLISECONDS)


# Playwright's event loop is marked as running until it stops, so a wider scope would break later asyncio tests.
@pytest.fixture(scope="module")
def browser():
    with launch_chromium() as chromium:
        yield chromium


@pytest.fixture
def page(browser):
    """Yield a page on which any script error, dialog or request to another host fails the test."""
    errors = []

    def abort_request(route):
        errors.append(f"request to {route.request.url}")
        route.abort()

    def dismiss_dialog(dialog):
        errors.append(f"dialog {dialog.message!r}")
        dialog.dismiss()

    context = browser.new_context(viewport={"width": 1280, "height": 720})
    context.set_default_timeout(TIMEOUT_MILLISECONDS)
    context.route(lambda url: urlsplit(url).hostname not in (None, "127.0.0.1"), abort_request)
    expose_refresh_timer(context)
    page = context.new_page()
    page.on("pageerror", lambda error: errors.append(str(error)))
    page.on("dialog", dismiss_dialog)
    yield page
    assert not page.get_by_test_id("stException").count()
    context.close()
    assert not errors
