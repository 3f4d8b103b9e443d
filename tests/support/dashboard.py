"""A dashboard process, a browser, and locators for the dashboard's elements."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.support.waiting import find_free_port, is_listening, wait_until

CHART_SELECTOR = '[data-testid="stVegaLiteChart"]'


class DashboardProcess:
    """Runs `kubetune dashboard`. On exit, asserts that it logged no traceback and used only the loopback."""

    def __init__(self, log_directory, *arguments, **variables):
        self.port = find_free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.log_path = log_directory / f"dashboard-{self.port}.log"
        python_path = [str(Path(__file__).parent / "loopback_only")]
        if inherited_path := os.environ.get("PYTHONPATH"):
            python_path.append(inherited_path)
        environment = os.environ | variables | {"PYTHONPATH": os.pathsep.join(python_path)}
        command = [sys.executable, "-m", "kubetune", "dashboard", *map(str, arguments), f"--port={self.port}"]
        with self.log_path.open("w") as log:
            self.process = subprocess.Popen(command, env=environment, stdout=log, stderr=log)

    def __enter__(self):
        wait_until(lambda: is_listening(self.port) or self.process.poll() is not None, 90, "the dashboard")
        assert self.process.poll() is None, self.log_path.read_text()
        return self

    def __exit__(self, *_):
        self.process.send_signal(signal.SIGINT)
        try:
            self.process.wait(60)
        finally:
            self.process.kill()
        output = self.log_path.read_text()
        assert "Traceback" not in output and "non-loopback address" not in output, output


@contextmanager
def launch_chromium():
    path = shutil.which("chromium")
    assert path, "chromium is not on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


def locate_tile(page, label):
    return page.locator(f'[data-tile="{label}"] .value')


def locate_chart(page, title):
    return page.locator(CHART_SELECTOR).filter(has=page.locator(".role-title-text", has_text=title))


def locate_points(page):
    return locate_chart(page, "Two parameters").locator(".role-mark path")


def select_view(page, view_name):
    page.locator(".st-key-view").get_by_text(view_name, exact=True).click()


def select_option(page, label, option):
    select_box = page.get_by_role("combobox", name=label)
    # Scroll before opening the list, because scrolling closes it.
    select_box.scroll_into_view_if_needed()
    select_box.click()
    page.get_by_role("option", name=option, exact=True).click()


def expose_refresh_timer(context):
    """Enable `trigger_refresh` for the pages of a browser context. The timer itself keeps running."""
    context.add_init_script("""
        const setIntervalOriginal = window.setInterval;
        window.setInterval = (callback, delay, ...rest) => {
            if (delay === 2000) window.refreshDashboard = callback;
            return setIntervalOriginal(callback, delay, ...rest);
        };
    """)


def trigger_refresh(page):
    """Run the callback of the refresh timer now, instead of waiting up to 2 seconds for it."""
    page.wait_for_function("() => Boolean(window.refreshDashboard)")
    page.evaluate("() => { window.refreshDashboard(); }")


def download_file(page, link_text):
    """Click a download link, and return the path of the downloaded file."""
    with page.expect_download() as download:
        page.get_by_role("link", name=link_text).click()
    return download.value.path()
