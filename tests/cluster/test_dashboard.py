"""The chart's dashboard, in a browser, through `kubectl port-forward`."""

from playwright.sync_api import expect

from tests.cluster.harness import (
    TIMEOUT_SECONDS,
    make_experiment,
    make_idle_spec,
    make_quick_spec,
    wait_until,
)
from tests.support.dashboard import launch_chromium, locate_tile

WAIT = {"timeout": TIMEOUT_SECONDS * 1000}


def test_each_sign_in_shows_its_own_namespace(release, team, create_team):
    other = create_team()
    team.apply(make_experiment("ours", make_quick_spec(stop={"trials": 10**9})))
    other.apply(make_experiment("theirs", make_idle_spec()))
    team.wait_for_status("ours", lambda status: "best" in status)
    other.wait_for_status("theirs")
    release.wait_for_rollout("deployment/kubetune-dashboard")
    password = team.read_secret("kubetune-dashboard", "password")

    with release.forward_port("service/kubetune-dashboard", 8501) as port, launch_chromium() as browser:

        def sign_in(namespace, password):
            page = browser.new_context().new_page()
            page.set_default_timeout(WAIT["timeout"])
            page.goto(f"http://127.0.0.1:{port}/")
            page.get_by_label("Namespace").fill(namespace)
            page.get_by_label("Password").fill(password)
            with page.expect_navigation():
                page.get_by_role("button", name="Sign in").click()
            return page

        refused = sign_in(other.name, password)
        expect(refused.get_by_role("button", name="Sign in")).to_be_visible()
        assert "theirs" not in refused.content()

        page = sign_in(team.name, password)
        # With one experiment in sight, it opens on that one's live view.
        first = locate_tile(page, "Evaluations").inner_text()
        wait_until(lambda: locate_tile(page, "Evaluations").inner_text() != first)
        assert "theirs" not in page.content()
        team.edit("ours", {"suspend": True})

        page = sign_in("", release.read_secret("kubetune-passwords", "dashboard-password"))
        for name in (f"{team.name}/ours", f"{other.name}/theirs"):
            expect(page.get_by_text(name).first).to_be_attached(**WAIT)
