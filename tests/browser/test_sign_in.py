"""The dashboard as it runs in a cluster: under a base path, on a Redis server with one user per namespace."""

import io
import zipfile

import pytest
from playwright.sync_api import expect

from kubetune_core.errors import StorageUnavailableError
from kubetune_core.storage.redis import NAMESPACES_KEY, READ_COMMANDS, RedisStorage, connect_redis
from kubetune_dashboard.auth import Authenticator
from kubetune_dashboard.data.runs import RunReader
from kubetune_dashboard.settings import Settings
from tests.support.dashboard import (
    DashboardProcess,
    locate_chart,
    locate_points,
    locate_tile,
    select_option,
    select_view,
    trigger_refresh,
)
from tests.support.redis_server import RedisServer
from tests.support.synthetic_search import SyntheticSearch

# By namespace. The empty one is the administrator's.
PASSWORDS = {"red": "r/e:d@%+ &", "blue": "blue-secret", "": "admin-secret"}

CAN_OPEN_WEBSOCKET = """url => new Promise(resolve => {
    const socket = new WebSocket(url);
    socket.onopen = () => resolve(true);
    socket.onerror = () => resolve(false);
})"""


@pytest.fixture(scope="module")
def redis_server(tmp_path_factory):
    options = ["--requirepass", "root", "--appendonly", "yes"]
    for namespace, password in PASSWORDS.items():
        user, key_pattern = (f"dashboard-{namespace}", f"{namespace}:*") if namespace else ("dashboard", "*")
        options += ["--user", user, "on", f">{password}", f"~kubetune:{key_pattern}", "-@all"]
        options += [f"+{command}" for command in READ_COMMANDS]
    with RedisServer(tmp_path_factory.mktemp("redis"), *options) as server:
        client = connect_redis(server.url.replace("//", "//:root@"))
        client.sadd(NAMESPACES_KEY, "red", "blue")
        # These two have the same name and UID, and differ only in the namespace.
        SyntheticSearch(RedisStorage(client, "red/id"), "bank").start().run_trials(9).finish()
        SyntheticSearch(RedisStorage(client, "blue/id"), "bank").start().run_trials(27)
        SyntheticSearch(RedisStorage(client, "blue/other"), "secret").start().run_trials(3).finish()
        client.sadd("kubetune:blue:experiments", "damaged")
        client.hset("kubetune:blue:{damaged}:state", mapping={"control": "[]", "version": 1})
        yield server


@pytest.fixture(scope="module")
def base_url(redis_server, tmp_path_factory):
    log_directory = tmp_path_factory.mktemp("dashboard")
    arguments = ["--sign-in", "--base-path", "tools/kubetune/"]
    with DashboardProcess(log_directory, *arguments, KUBETUNE_STORE=redis_server.url) as dashboard:
        yield f"{dashboard.url}/tools/kubetune"
    assert not any(password in dashboard.log_path.read_text() for password in PASSWORDS.values())


def submit_credentials(page, namespace, password=None):
    page.get_by_label("Namespace").fill(namespace)
    page.get_by_label("Password").fill(password or PASSWORDS[namespace])
    page.get_by_role("button", name="Sign in").click()


def test_only_the_form_and_the_health_check_are_served_before_sign_in(page, base_url):
    assert page.request.get(f"{base_url}/_stcore/health").ok
    for path in ("download/model.zip?run=bank", "_stcore/metrics", "_stcore/host-config", "media/x"):
        assert page.request.get(f"{base_url}/{path}").status == 401
    assert page.request.post(f"{base_url}/sign-in", data="x" * 10_000).status == 413
    assert page.request.post(f"{base_url}/sign-in", form={"namespace": "red", "password": ""}).status == 401
    page.goto(base_url)
    assert not page.evaluate(CAN_OPEN_WEBSOCKET, f"{base_url.replace('http', 'ws')}/_stcore/stream")
    for namespace, password in (("red", PASSWORDS["blue"]), ("", "root"), ('"><img src=x>', "x")):
        submit_credentials(page, namespace, password)
        expect(page.get_by_role("alert")).to_have_text("That namespace and password do not match.")
        expect(page.get_by_label("Namespace")).to_have_value(namespace)
    assert not any("session" in cookie["name"] for cookie in page.context.cookies())


def test_a_viewer_sees_one_namespace_and_an_administrator_sees_all(page, base_url):
    page.goto(f"{base_url}/")
    submit_credentials(page, "")
    expect(page.locator("td:first-child")).to_have_text(
        ["blue/bank", "blue/damaged", "blue/secret", "red/bank"]
    )
    expect(page.get_by_role("row", name="damaged")).to_contain_text("Unreadable")
    # The link loads a new page, which must keep the session.
    page.get_by_role("link", name="blue/bank").click()
    expect(locate_tile(page, "Configurations")).to_have_text("27")
    select_view(page, "Search")
    expect(locate_points(page)).to_have_count(39)
    cookies = page.context.cookies()
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Password")).to_be_visible()
    page.context.add_cookies(cookies)
    assert page.request.get(f"{base_url}/download/model.zip?run=red/bank").status == 401

    page.goto(f"{base_url}/?view=Search&run=blue/bank")
    submit_credentials(page, "red")
    expect(locate_points(page)).to_have_count(13)
    model = page.request.get(f"{base_url}/download/model.zip?run=bank").body()
    assert zipfile.ZipFile(io.BytesIO(model)).read("model.json") == b"the model of bank"
    for run_name in ("secret", "blue/secret", "blue/other"):
        assert page.request.get(f"{base_url}/download/model.zip?run={run_name}").status == 404


def test_an_outage_is_reported_and_the_selection_survives_it(page, base_url, redis_server):
    page.goto(f"{base_url}/?view=Search&run=secret")
    submit_credentials(page, "blue")
    select_option(page, "Up", "subsample")
    expect(locate_chart(page, "Two parameters")).to_contain_text("subsample")
    redis_server.kill()
    try:
        trigger_refresh(page)
        response = page.request.post(f"{base_url}/sign-in", form={"namespace": "blue", "password": "x"})
        assert response.status == 503
        assert "cannot be reached" in response.text()
        expect(page.get_by_role("alert")).to_contain_text("The store cannot be reached")
    finally:
        redis_server.start()
    trigger_refresh(page)
    expect(locate_chart(page, "Two parameters")).to_contain_text("subsample")
    expect(page.locator("h1")).to_have_text("secret")


def test_the_cache_of_one_namespace_is_not_served_to_another(redis_server):
    authenticator = Authenticator(
        Settings(redis_url=redis_server.url, sign_in=True, host="127.0.0.1", port=1)
    )
    blue_catalog = authenticator.verify_credentials("blue", PASSWORDS["blue"]).catalog
    red_catalog = authenticator.verify_credentials("red", PASSWORDS["red"]).catalog
    reader = RunReader()
    with blue_catalog.open_storage("blue/id") as storage:
        assert len(reader.read_run(storage, "blue/id").cache.history.update_table(storage)) == 39
    with red_catalog.open_storage("blue/id") as storage, pytest.raises(StorageUnavailableError):
        reader.read_run(storage, "blue/id")
