"""The views and the HTML report of synthetic local runs. The tests share one dashboard process."""

import csv
import http.client
import re
from contextlib import closing, suppress

import psutil
import pytest
from playwright.sync_api import Error, expect

from kubetune_dashboard.report import write_html_report
from tests.support.dashboard import (
    CHART_SELECTOR,
    DashboardProcess,
    download_file,
    locate_chart,
    locate_points,
    locate_tile,
    select_option,
    select_view,
    trigger_refresh,
)
from tests.support.synthetic_search import (
    MARKUP_TEXT,
    SyntheticSearch,
    create_edge_case_search,
    create_extended_search,
    create_run_storage,
)

# Clicks the next view just after each message to the server, so that each click races with a rerun.
CLICK_VIEWS_DURING_RERUNS = """() => {
    const send = WebSocket.prototype.send;
    const views = ["Search", "Compare", "Result", "Experiments", "Live"];
    WebSocket.prototype.send = function (message) {
        send.call(this, message);
        const view = views.shift();
        const buttons = [...document.querySelectorAll(".st-key-view button")];
        if (view) setTimeout(() => buttons.find(button => button.innerText == view).click(), 10);
        else window.allViewsClicked = true;
    };
}"""


@pytest.fixture(scope="module")
def runs_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("runs")


@pytest.fixture(scope="module")
def searches(runs_directory):
    """Return the searches by name. A test may modify a search only if no other test checks its content."""

    def create_search(name):
        return SyntheticSearch(create_run_storage(runs_directory / name), name)

    return {
        "bank": create_search("bank").start().run_trials(90).finish(),
        "running": create_search("running").start().run_trials(30),
        "edge-cases": create_edge_case_search(create_run_storage(runs_directory / "edge-cases")),
        "idle": create_search("idle"),
        "growing": create_search("growing").start().run_trials(30),
        "pending": create_search("pending"),
        "extended": create_extended_search(create_run_storage(runs_directory / "extended")),
    }


@pytest.fixture(scope="module")
def dashboard(runs_directory, searches):
    with DashboardProcess(runs_directory, *(runs_directory / name for name in searches)) as process:
        yield process


def locate_first_column(page, table_label):
    return page.locator(f'table[aria-label="{table_label}"] td:first-child')


def are_attached(element_handles):
    return all(handle.evaluate("element => element.isConnected") for handle in element_handles)


def test_every_view_shows_its_content_and_the_selection_survives_a_reload(page, dashboard, searches):
    page.goto(dashboard.url)
    expect(locate_first_column(page, "Experiments")).to_have_text(list(searches))
    expect(page.get_by_role("row", name="bank")).to_contain_text("Succeeded 100%0.9312 Holdout AUC")

    select_view(page, "Live")
    expect(locate_tile(page, "Evaluations")).to_have_text("130")
    expect(page.locator(".headline")).to_contain_text("it reached its time limit")
    expect(locate_chart(page, "Best configuration")).to_contain_text("Final model, 95% interval")
    expect(locate_chart(page, "Configurations per minute")).to_contain_text("worker-1")
    expect(locate_chart(page, "Mean runtime")).to_contain_text("2.7 s")
    expect(locate_chart(page, "Where the time goes")).to_contain_text("90.0%")
    expect(locate_chart(page, "Convergence")).to_be_in_viewport(ratio=1)

    select_view(page, "Compare")
    expect(page.get_by_text("different metrics")).to_be_visible()
    page.get_by_role("button", name="Remove edge-cases").click()
    expect(locate_chart(page, "Rank over time")).to_contain_text("running")
    expect(page.locator(CHART_SELECTOR)).to_have_count(6)
    evaluations_row = page.get_by_role("row", name="Evaluations").locator("td")
    expect(evaluations_row).to_have_text(["Evaluations", "130", "44", "0"])
    expect(locate_first_column(page, "Best configurations")).to_contain_text(["eta", "max_depth"])

    select_view(page, "Search")
    expect(locate_points(page)).to_have_count(130)
    expect(locate_chart(page, "Parallel").locator(".mark-line path")).to_have_count(90)
    expect(locate_chart(page, "Parameter importance")).to_contain_text("of the ranking")
    select_option(page, "Up", "subsample")
    select_option(page, "Sort by", "Trial")
    expect(locate_first_column(page, "Trials")).to_have_text([str(trial) for trial in range(20)])
    page.get_by_role("button", name="Next page").click()
    second_page = [str(trial) for trial in range(20, 40)]
    expect(locate_first_column(page, "Trials")).to_have_text(second_page)

    expect(page).to_have_url(re.compile("page=2"))
    page.reload()
    expect(locate_first_column(page, "Trials")).to_have_text(second_page)
    expect(locate_chart(page, "Two parameters")).to_contain_text("subsample")
    select_view(page, "Compare")
    expect(evaluations_row).to_have_text(["Evaluations", "130", "44", "0"])


def test_a_refresh_updates_the_data_without_redrawing_charts_or_resetting_widgets(page, dashboard, searches):
    search = searches["growing"]
    live_url = f"{dashboard.url}/?view=Live&run=growing"
    drawn_charts = page.locator(f"{CHART_SELECTOR} svg.marks")
    page.goto(live_url)
    expect(drawn_charts).to_have_count(5)
    chart_handles = drawn_charts.element_handles()
    page.get_by_role("combobox", name="Experiment").click()
    search.run_trials(7)
    trigger_refresh(page)
    expect(locate_chart(page, "Evaluations")).to_contain_text("37")
    assert are_attached(chart_handles)
    expect(page.get_by_role("option", name="idle")).to_be_visible()
    page.keyboard.press("Escape")

    page.evaluate(CLICK_VIEWS_DURING_RERUNS)
    trigger_refresh(page)
    page.wait_for_function("window.allViewsClicked")
    search.run_trials(1)
    trigger_refresh(page)
    expect(locate_tile(page, "Configurations")).to_have_text("38")
    expect(page.locator(CHART_SELECTOR)).to_have_count(5)
    expect(page.locator("table")).to_have_count(0)
    expect(page).to_have_url(live_url)

    select_view(page, "Search")
    expect(drawn_charts).to_have_count(3)
    chart_handles = drawn_charts.element_handles()
    page.get_by_role("button", name="Next page").click()
    search.run_trials(3)
    expect(locate_points(page)).to_have_count(60)
    assert are_attached(chart_handles)
    expect(page.locator("[aria-current=page]")).to_have_text("2")
    expect(locate_first_column(page, "Trials")).to_have_count(20)


def test_states_are_explained_and_user_text_is_escaped(page, dashboard, searches):
    search = searches["pending"]
    failure_cells = page.get_by_label("Failures", exact=True).locator("td")
    page.goto(f"{dashboard.url}/?view=Search&run=pending")
    expect(page.locator(".notice")).to_have_text("Waiting for a worker to start and load the data.")
    search.start()
    select_view(page, "Live")
    expect(page.locator(".notice")).to_have_text("Waiting for the first result.")
    search.run_trials(2, error=MARKUP_TEXT).fail(MARKUP_TEXT)
    select_view(page, "Search")
    expect(page.get_by_role("alert")).to_have_text(f"The run failed: {MARKUP_TEXT}")
    expect(failure_cells).to_have_text(["2", MARKUP_TEXT])

    select_option(page, "Experiment", "edge-cases")
    expect(failure_cells).to_have_text(["3", MARKUP_TEXT, "1", "out of memory"])
    select_option(page, "Across", MARKUP_TEXT)
    expect(locate_chart(page, "Two parameters")).to_contain_text(MARKUP_TEXT)
    tooltip = page.locator("#vg-tooltip-element")
    # A redraw can replace the point under the pointer, so the hover is retried.
    for _ in range(5):
        with suppress(Error, AssertionError):
            locate_points(page).last.hover(force=True)
            expect(tooltip).to_contain_text(MARKUP_TEXT, timeout=2000)
            break
    expect(tooltip).to_contain_text(MARKUP_TEXT)
    select_option(page, "Show the latest failure", MARKUP_TEXT)
    expect(page.locator("pre")).to_have_text(f"in trial 62: {MARKUP_TEXT}")
    assert not page.locator("img").count()

    select_view(page, "Result")
    expect(page.get_by_text("This run saved no model.")).to_be_visible()
    namespace = {}
    exec(page.get_by_test_id("stCode").inner_text(), namespace)
    assert namespace["params"] == searches["edge-cases"].storage.get_statistics().incumbent.params
    with download_file(page, "Evaluations").open(newline="") as file:
        csv_values = {value for row in csv.reader(file) for value in row}
    assert f"'{MARKUP_TEXT}" in csv_values
    assert MARKUP_TEXT not in csv_values


def test_the_result_view_describes_the_saved_model_once_the_run_has_ended(page, dashboard, searches):
    search = searches["extended"]
    trial_cells = page.get_by_role("row", name="Best trial").locator("td")
    page.goto(f"{dashboard.url}/?view=Result&run=extended")
    expect(trial_cells).to_have_text(["Best trial", "1", "9 rounds"])
    expect(page.get_by_text("The model is that of trial 0")).to_be_visible()
    search.fail("out of memory")
    trigger_refresh(page)
    expect(trial_cells).to_have_text(["Best trial", "0", "9 rounds"])
    saved_params = search.storage.get_experiment().final_result.best_evaluation.params
    expect(page.get_by_test_id("stCode")).to_contain_text(str(saved_params["eta"]))


def test_the_report_opens_offline_with_every_chart(page, searches, tmp_path):
    page.context.set_offline(True)
    for name, chart_count in (("bank", 9), ("edge-cases", 8)):
        write_html_report(searches[name].storage, tmp_path / "report.html")
        page.goto((tmp_path / "report.html").as_uri())
        expect(page.locator("[data-chart] svg.marks")).to_have_count(chart_count)
        expect(locate_first_column(page, "Trials")).to_have_count(25)
    expect(page.get_by_label("Failures").locator("td").nth(1)).to_have_text(MARKUP_TEXT)
    assert not page.locator("img").count()


def test_the_server_listens_on_the_loopback_and_checks_the_host_and_origin(dashboard):
    sockets = psutil.Process(dashboard.process.pid).net_connections()
    assert {socket.laddr.ip for socket in sockets if socket.status == "LISTEN"} == {"127.0.0.1"}

    def get_status(path, headers=None):
        with closing(http.client.HTTPConnection("127.0.0.1", dashboard.port)) as connection:
            connection.request("GET", path, headers=headers or {})
            return connection.getresponse().status

    def get_websocket_status(headers):
        upgrade_headers = {
            "Connection": "Upgrade",
            "Upgrade": "websocket",
            "Sec-WebSocket-Version": "13",
            "Sec-WebSocket-Key": "a" * 22 + "==",
        }
        return get_status("/_stcore/stream", upgrade_headers | headers)

    assert get_status("/download/result.json?run=bank", {"Host": "localhost:9"}) == 200
    assert get_status("/download/result.json?run=bank", {"Host": "other.invalid"}) == 403
    assert get_status("/download/model.zip?run=running") == 404
    assert get_status("/download/result.json?run=../bank") == 404
    assert get_websocket_status({"Origin": dashboard.url}) == 101
    assert get_websocket_status({"Origin": "http://other.invalid"}) == 403
    # Behind a proxy that rewrites Host, Streamlit's own check would look up this machine's external address.
    assert (
        get_websocket_status({"Origin": "https://proxy.invalid", "X-Forwarded-Host": "proxy.invalid"}) == 101
    )
