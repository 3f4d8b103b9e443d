"""Measure the dashboard's first paint, refresh time and memory on a long search in Redis, in a browser.

python -m benchmarks.dashboard [--evaluations 500000] [--keep DIRECTORY]
"""

import argparse
import statistics
import threading
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.reference import SPACE
from kubetune_core.experiment.summary import read_summary
from kubetune_core.state.experiment import StageInfo
from kubetune_core.storage.redis import RedisStorage, connect_redis
from tests.support.dashboard import (
    CHART_SELECTOR,
    DashboardProcess,
    download_file,
    launch_chromium,
    select_view,
)
from tests.support.redis_server import RedisServer
from tests.support.synthetic_search import SyntheticSearch
from tests.support.waiting import wait_until

STAGES = [StageInfo(budget=9 * 3**stage) for stage in range(6)]
WORKER_COUNT = 64
VIEWER_COUNT = 5
REPEAT_COUNT = 5
TIMEOUT_MILLISECONDS = 120_000

# Records, for each refresh, the seconds from its request to the last DOM mutation that follows it.
RECORD_REFRESH_TIMES = """() => {
    const send = WebSocket.prototype.send;
    let requestTime = null;
    window.refreshTimes = [];
    WebSocket.prototype.send = function (message) {
        requestTime = performance.now();
        refreshTimes.push(null);
        send.call(this, message);
    };
    new MutationObserver(() => {
        if (requestTime) refreshTimes[refreshTimes.length - 1] = (performance.now() - requestTime) / 1000;
    }).observe(document.body, {subtree: true, childList: true, attributes: true, characterData: true});
}"""


def populate_search(client, evaluation_count):
    storage = RedisStorage(client, "long")
    search = SyntheticSearch(
        storage, space=SPACE, stages=STAGES, worker_count=WORKER_COUNT, stop={"time": "24h"}
    ).start()
    while read_summary(storage).evaluations < evaluation_count:
        search.run_trials(100)
    client.save()
    return search


@contextmanager
def run_in_background(search):
    """Add about 100 evaluations per second to `search`."""
    stop_event = threading.Event()

    def run_trials():
        while not stop_event.wait(0.1):
            search.run_trials(7)

    thread = threading.Thread(target=run_trials)
    thread.start()
    try:
        yield
    finally:
        stop_event.set()
        thread.join()


def wait_for_charts(page, chart_count):
    """Wait until `chart_count` charts are drawn, and return the seconds since the page was requested."""
    condition = f"document.querySelectorAll('{CHART_SELECTOR}:has(.role-title-text)').length >= {chart_count}"
    result = page.wait_for_function(f"{condition} && performance.now() / 1000", timeout=TIMEOUT_MILLISECONDS)
    return result.json_value()


def open_view(browser, dashboard, view_name, chart_count):
    """Open a view with an empty browser cache. Return the page, and the seconds until its charts were drawn."""
    page = browser.new_page(viewport={"width": 1280, "height": 720})
    page.goto(f"{dashboard.url}/?view={view_name}", wait_until="commit")
    return page, wait_for_charts(page, chart_count)


def measure_refresh_times(pages, duration_seconds=16):
    for page in pages:
        page.evaluate(RECORD_REFRESH_TIMES)
    pages[0].wait_for_timeout(1000 * duration_seconds)
    # The last refresh may be incomplete.
    return [seconds for page in pages for seconds in page.evaluate("refreshTimes.slice(0, -1)") if seconds]


def read_peak_megabytes(process):
    status = dict(line.split(":", 1) for line in Path(f"/proc/{process.pid}/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) / 1024


def print_row(label, times):
    print(f"| {label} | {statistics.median(times):.2f} s | {max(times):.2f} s | {len(times)} |", flush=True)


def measure_first_paint(browser, log_directory, redis_url):
    live_times, search_times, full_search_times = [], [], []
    for _ in range(REPEAT_COUNT):
        # Each repetition starts a new server, whose cache is empty.
        with DashboardProcess(log_directory, redis_url) as dashboard:
            page, seconds = open_view(browser, dashboard, "Live", 5)
            live_times.append(seconds)
            page.close()
            page, seconds = open_view(browser, dashboard, "Search", 2)
            search_times.append(seconds)
            full_search_times.append(wait_for_charts(page, 3))
            page.close()
    print_row("First paint of Live, all charts", live_times)
    print_row("First paint of Search", search_times)
    print_row("Search with the whole log read, and importances", full_search_times)


def measure_concurrent_viewers(browser, log_directory, redis_url):
    with DashboardProcess(log_directory, redis_url) as dashboard:
        pages = [open_view(browser, dashboard, "Live", 5)[0]]
        print_row("Live refresh", measure_refresh_times(pages))
        pages += [open_view(browser, dashboard, "Live", 5)[0] for _ in range(VIEWER_COUNT - 1)]
        print_row(f"Live refresh, {VIEWER_COUNT} viewers", measure_refresh_times(pages))
        for view_name, chart_title in (("Search", "Parameter importance"), ("Compare", "Rank over time")):
            for page in pages:
                select_view(page, view_name)
            for page in pages:
                page.locator(CHART_SELECTOR, has_text=chart_title).wait_for(timeout=TIMEOUT_MILLISECONDS)
        start_time = time.perf_counter()
        select_view(pages[0], "Result")
        megabytes = download_file(pages[0], "Evaluations").stat().st_size / 1e6
        print_row(f"Download of the evaluations, {megabytes:.0f} MB", [time.perf_counter() - start_time])
        peak_megabytes = read_peak_megabytes(dashboard.process)
        print(f"\nThe server's peak memory with {VIEWER_COUNT} viewers: {peak_megabytes:.0f} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--evaluations", type=int, default=500_000)
    parser.add_argument("--keep", type=Path, help="a directory for Redis's data, which later runs reuse")
    parser.add_argument("--fill-only", action="store_true")
    arguments = parser.parse_args()
    with (
        TemporaryDirectory() as temporary_directory,
        RedisServer(arguments.keep or temporary_directory) as server,
    ):
        client = connect_redis(server.url)
        wait_until(lambda: not client.info("persistence")["loading"])
        search = populate_search(client, arguments.evaluations)
        print(f"{read_summary(search.storage).evaluations:,} evaluations by {WORKER_COUNT} workers\n")
        if arguments.fill_only:
            return
        print("| | median | worst | samples |\n|---|--:|--:|--:|")
        with run_in_background(search), launch_chromium() as browser:
            measure_first_paint(browser, Path(temporary_directory), server.url)
            measure_concurrent_viewers(browser, Path(temporary_directory), server.url)


if __name__ == "__main__":
    main()
