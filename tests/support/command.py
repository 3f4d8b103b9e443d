"""Run the `kubetune` command, in a subprocess or in the test's process."""

import io
import signal
import subprocess
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from unittest.mock import patch

from kubetune.cli import main


def start_kubetune(*arguments, **popen_options):
    command = [sys.executable, "-m", "kubetune", *map(str, arguments)]
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **popen_options
    )


def run_kubetune(*arguments, exit_code=0, **popen_options):
    """Run the command in a subprocess, check its exit code, and return its stdout and stderr."""
    process = start_kubetune(*arguments, **popen_options)
    output, _ = process.communicate()
    assert process.returncode == exit_code, output
    assert "Traceback" not in output or exit_code == 1, output
    return output


def invoke_kubetune(*arguments, exit_code=0, cwd=None):
    """Like `run_kubetune`, but in this process's main thread, which saves the imports.

    The workers of `run` are still subprocesses. Log records go to pytest's `caplog`, not to the output.
    """
    output = io.StringIO()
    sigterm_handler = signal.getsignal(signal.SIGTERM)
    actual_exit_code = 0
    with (
        patch.object(sys, "argv", ["kubetune", *map(str, arguments)]),
        # Typer installs its own hook.
        patch.object(sys, "excepthook", sys.excepthook),
        chdir(cwd or "."),
        redirect_stdout(output),
        redirect_stderr(output),
    ):
        try:
            main()
        except SystemExit as system_exit:
            actual_exit_code = system_exit.code or 0
        finally:
            signal.signal(signal.SIGTERM, sigterm_handler)
    assert actual_exit_code == exit_code, output.getvalue()
    return output.getvalue()
