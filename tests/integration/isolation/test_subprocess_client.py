"""The subprocess client on its own. The learners' tests cover crashes, timeouts and the process tree."""

import os
import sys
import time
from pathlib import Path

import psutil
import pytest

from kubetune_core.errors import InputError
from kubetune_worker.isolation.client import SubprocessClient
from kubetune_worker.isolation.messages import FunctionCall, SubprocessError
from tests.support.subprocess_requests import AddAnswer, GetTemporaryDirectory, raise_input_error


@pytest.fixture(autouse=True)
def export_repository_path(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[3]), prepend=os.pathsep)


def test_the_process_survives_exceptions_and_reports_them_with_its_output():
    chunks = []
    with SubprocessClient("the test process", chunks.append) as client:
        server_pid = client.call(FunctionCall(os.getpid))
        client.call(FunctionCall(print, "a", "b", sep="-"))
        assert b"".join(chunks) == b"a-b\n" and client.output_tail == "a-b\n"
        with pytest.raises(InputError, match="invalid value"):
            client.call(FunctionCall(raise_input_error, "invalid value"))
        with pytest.raises(SubprocessError, match="ValueError: invalid literal") as caught:
            client.call(FunctionCall(int, "x"))
        assert "ValueError" in caught.value.detail
        with pytest.raises(SubprocessError, match="SystemExit: 3"):
            client.call(FunctionCall(sys.exit, 3))
        with pytest.raises(SubprocessError, match="pickle"):
            client.call(FunctionCall(open, os.devnull))
        assert client.call(FunctionCall(os.getpid)) == server_pid != os.getpid()
    assert not client.is_open and not psutil.pid_exists(server_pid)


def test_a_request_keeps_state_and_queries_the_client():
    with SubprocessClient("the test process", handle_query=lambda query: 10 * query.value) as client:
        assert [client.call(AddAnswer(value)) for value in (1, 2)] == [10, 30]


def test_an_exit_closes_the_client_and_deletes_the_temporary_directory():
    with SubprocessClient("the test process") as client:
        directory = client.call(GetTemporaryDirectory())
        assert directory.is_dir()
        with pytest.raises(SubprocessError, match="the test process ended with exit code 7"):
            client.call(FunctionCall(os._exit, 7))
        assert not client.is_open and not directory.exists()


def test_cancellation_kills_the_process():
    def raise_timeout():
        raise TimeoutError

    with SubprocessClient("the test process") as client:
        server_pid = client.call(FunctionCall(os.getpid))
        with pytest.raises(TimeoutError):
            client.call(FunctionCall(time.sleep, 600), raise_timeout)
        assert not client.is_open and not psutil.pid_exists(server_pid)


def test_worker_only_variables_are_not_inherited(monkeypatch):
    variables = {"KUBETUNE_STORE": "url", "KUBETUNE_WORKER_ONLY": "TOKEN", "TOKEN": "a", "PUBLIC": "b"}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with SubprocessClient("the test process") as client:
        assert [client.call(FunctionCall(os.getenv, name)) for name in variables] == [None, None, None, "b"]
