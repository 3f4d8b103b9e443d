"""Kill all descendants of a process, including those that have left its group or lost their parent."""

import ctypes
import os
import signal
import sys
from contextlib import suppress

import psutil

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36


def _call_prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, value, 0, 0, 0)


def adopt_orphans() -> None:
    """Become the parent of every descendant whose own parent exits."""
    _call_prctl(_PR_SET_CHILD_SUBREAPER, 1)


def set_parent_death_signal() -> None:
    """Receive SIGKILL when the parent process exits."""
    _call_prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def kill_descendants() -> None:
    with suppress(ChildProcessError):
        while True:
            # Raises once no child is left, which usually avoids a scan of all processes.
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                for process in psutil.Process().children(recursive=True):
                    with suppress(psutil.Error):
                        process.kill()
                os.wait()


def describe_exit(exit_code: int) -> str:
    """Describe an `exit_code` as `subprocess` reports it: negative for a signal."""
    if exit_code == -signal.SIGKILL:
        return "was killed, most likely for lack of memory"
    if exit_code < 0:
        return f"crashed: {signal.strsignal(-exit_code)}"
    return f"ended with exit code {exit_code}"
