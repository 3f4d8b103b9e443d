import pytest

from kubetune_core.errors import InputError
from kubetune_dashboard import report
from tests.support.synthetic_search import SyntheticSearch, create_extended_search, create_run_storage


@pytest.fixture(autouse=True)
def omit_vega_script(monkeypatch):
    """Skip the slow bundling of Vega. The browser tests use the real script."""
    monkeypatch.setattr(report, "_bundle_vega_script", lambda: "")


def write_and_read_report(search, directory):
    report.write_html_report(search.storage, directory / "report.html")
    return (directory / "report.html").read_text(encoding="utf-8")


def test_the_report_shows_the_stage_with_the_most_evaluations(start_search, tmp_path):
    search = start_search().run_trials(1).run_trials(5, first_stage=3)
    assert "At stage 3:" in write_and_read_report(search, tmp_path)


def test_the_report_of_a_pending_run_is_written_to_a_new_directory(tmp_path):
    search = SyntheticSearch(create_run_storage(tmp_path / "run"))
    assert "Waiting for a worker" in write_and_read_report(search, tmp_path / "new")


def test_an_unwritable_path_is_an_input_error(start_search, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="cannot write"):
        report.write_html_report(start_search().storage, tmp_path / "file/report.html")


def test_the_report_describes_the_saved_model_once_the_run_has_ended(tmp_path):
    search = create_extended_search(create_run_storage(tmp_path / "run"))
    assert "<td>Best trial</td><td>1</td>" in write_and_read_report(search, tmp_path)
    html = write_and_read_report(search.fail("out of memory"), tmp_path)
    assert "<td>Best trial</td><td>0</td>" in html
    assert "Trial 1 scores better" in html
