"""The dashboard on runs that real workers write."""

import json
import signal
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from kubetune_core.storage import open_storage
from kubetune_dashboard.report import write_html_report
from tests.support.dashboard import DashboardProcess, download_file, locate_chart, locate_tile, select_view
from tests.support.federation import (
    make_federated_spec,
    make_party_tables,
    run_federation,
    write_party_tables,
)
from tests.support.synthetic_search import create_run_storage
from tests.support.waiting import wait_until


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def test_a_running_search_is_shown_and_its_model_can_be_downloaded(page, tmp_path):
    run_directory = tmp_path / "run"
    command = [sys.executable, "-m", "kubetune", "run", "sklearn://breast_cancer", "--algorithm", "asha"]
    with subprocess.Popen([*command, "--workers", "1", "--time", "10m", "--out", run_directory]) as process:
        try:
            wait_until((run_directory / "run.db-wal").exists)
            with DashboardProcess(tmp_path, run_directory) as dashboard:
                # With one experiment, the default view is Live.
                page.goto(dashboard.url)
                expect(locate_tile(page, "Holdout AUC")).to_contain_text(".")
                expect(locate_tile(page, "Workers alive")).to_have_text("1")
                # No refresh is triggered here, so this tests the timer.
                evaluations_tile = locate_tile(page, "Evaluations")
                expect(evaluations_tile).not_to_have_text(evaluations_tile.inner_text())
                process.send_signal(signal.SIGINT)
                process.wait(90)
                select_view(page, "Result")
                expect(page.locator(".headline")).to_contain_text("it was interrupted")
                zipfile.ZipFile(download_file(page, "Model")).extractall(tmp_path / "downloaded")
                downloaded_csv = download_file(page, "Evaluations").read_bytes()
                snippet = page.get_by_test_id("stCode").inner_text()
        finally:
            process.terminate()

    assert downloaded_csv == (run_directory / "evaluations.csv").read_bytes()
    assert read_files(tmp_path / "downloaded") == read_files(run_directory / "model") != {}
    best = json.loads((run_directory / "result.json").read_text())["best"]
    namespace = {}
    exec(snippet, namespace)
    booster = namespace["model"].fit([[0], [1]], [0, 1]).get_booster()
    tree_params = json.loads(booster.save_config())["learner"]["gradient_booster"]["tree_train_param"]
    assert booster.num_boosted_rounds() == best["budget"]
    actual_params = {name: float(tree_params[name]) for name in best["params"]}
    assert actual_params == pytest.approx(best["params"], rel=1e-5)


def test_a_federation_shows_its_parties_and_surfaces_and_links_to_each_search(page, tmp_path):
    run_directory = tmp_path / "fed"
    create_run_storage(run_directory).close()
    write_party_tables(run_directory, make_party_tables())
    with ThreadPoolExecutor(1) as pool:
        # The federation runs while the dashboard starts and the page loads.
        future = pool.submit(run_federation, (run_directory,), run_directory, make_federated_spec("ab"), "ab")
        with DashboardProcess(tmp_path, run_directory) as dashboard:
            page.goto(dashboard.url)
            summary = future.result()
            expect(locate_tile(page, "Parties done")).to_have_text("2 of 2")
            expect(page.get_by_role("table", name="Surfaces")).to_contain_text("APLM (chosen)")
            expect(locate_chart(page, "Configurations by party")).to_be_visible()
            select_view(page, "Result")
            expect(page.get_by_test_id("stCode")).to_contain_text(str(summary.best.params["eta"]))
            expect(page.get_by_role("table", name="Result")).to_contain_text("predicted by APLM")
            select_view(page, "Compare")
            expect(page.get_by_role("table", name="Totals")).to_contain_text("fed@b")
            select_view(page, "Live")
            page.get_by_role("table", name="Parties").get_by_role("link", name="b").click()
            expect(locate_tile(page, "Configurations")).to_have_text("8")
    with open_storage(run_directory) as storage:
        write_html_report(storage, tmp_path / "report.html")
    assert "APLM (chosen)" in (tmp_path / "report.html").read_text()
