"""The errors of `kubetune dashboard` and `kubetune report --html`."""

import os
import socket
import subprocess
import sys

import pytest

from kubetune.cli.commands.dashboard import dashboard
from kubetune_core.errors import InputError, KubetuneError
from tests.support.synthetic_search import SyntheticSearch, create_run_storage


@pytest.fixture(autouse=True)
def create_pending_run(tmp_path, monkeypatch):
    """Create the run directory `run` in the working directory, and fail the test if a dashboard starts."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("KUBETUNE_STORE", raising=False)
    monkeypatch.setattr(os, "execve", lambda *_: pytest.fail("the dashboard started"))
    SyntheticSearch(create_run_storage(tmp_path / "run")).storage.close()


@pytest.mark.parametrize(
    ("runs", "options", "message"),
    [
        ([], {}, "name a run directory"),
        (["run", "typo"], {}, "typo is not a run directory"),
        (["run", "redis://127.0.0.1:1"], {}, "either run directories or one"),
        (["http://127.0.0.1:1"], {}, "not of the form redis://"),
        (["run"], {"sign_in": True}, "--sign-in needs a redis:// URL"),
        (["run"], {"host": "0.0.0.0"}, "it needs --sign-in"),
        (["run"], {"base_path": "a/../b c"}, "--base-path takes a path"),
    ],
)
def test_invalid_arguments_are_rejected(runs, options, message):
    with pytest.raises(InputError, match=message):
        dashboard(runs, **options)


def test_a_port_in_use_is_rejected():
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        pytest.raises(InputError, match="another --port"),
    ):
        dashboard(["run"], port=listener.getsockname()[1])


def test_the_dashboard_without_streamlit_reports_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "streamlit", None)
    with pytest.raises(KubetuneError, match=r"pip install 'kubetune\[dashboard\]'"):
        dashboard(["run"])


@pytest.mark.parametrize("missing_package", ["jinja2", "vl_convert"])
def test_the_report_without_a_required_package_reports_the_install_command(missing_package):
    code = f"import sys; sys.modules['{missing_package}'] = None; from kubetune.cli import main; main()"
    process = subprocess.run(
        [sys.executable, "-c", code, "report", "run", "--html", "report.html"], capture_output=True, text=True
    )
    assert process.stderr.endswith("pip install 'kubetune[dashboard]'\n")
    assert "Traceback" not in process.stderr


def test_the_report_module_imports_without_streamlit():
    code = "import sys; sys.modules['streamlit'] = None; import kubetune_dashboard.report"
    subprocess.run([sys.executable, "-c", code], check=True)
