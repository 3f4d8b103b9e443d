"""The process that forks the server and cleans up after it.

The client holds the write end of the supervisor's standard input, which closes however the client exits.
"""

import os
import shutil
import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path
from tempfile import mkdtemp

from kubetune_worker.isolation.process_tree import adopt_orphans, kill_descendants, set_parent_death_signal
from kubetune_worker.isolation.server import serve_requests

# As in a shell, the exit code for a signal is this offset plus the signal's number.
_SIGNAL_EXIT_OFFSET = 128
_SIGNAL_COUNT = 32


def decode_exit_code(supervisor_exit_code: int) -> int:
    """Return the server's exit code as `subprocess` would report it: negative for a signal."""
    signal_number = supervisor_exit_code - _SIGNAL_EXIT_OFFSET
    return -signal_number if 0 < signal_number < _SIGNAL_COUNT else supervisor_exit_code


def _kill_server_on_eof(server_pid: int) -> None:
    os.read(0, 1)
    with suppress(ProcessLookupError):
        os.kill(server_pid, signal.SIGKILL)


def _wait_for_server(server_pid: int) -> int:
    """Reap adopted orphans until the server exits, and return its exit code."""
    while True:
        pid, status = os.wait()
        if pid == server_pid:
            return os.waitstatus_to_exitcode(status)


def _supervise_server(server_pid: int, temporary_directory: Path) -> int:
    # A signal to all processes of a job must leave time for the cleanup.
    for signal_number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(signal_number, signal.SIG_IGN)
    threading.Thread(target=_kill_server_on_eof, args=(server_pid,), daemon=True).start()
    exit_code = _wait_for_server(server_pid)
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(server_pid, signal.SIGKILL)
    kill_descendants()
    shutil.rmtree(temporary_directory, ignore_errors=True)
    return _SIGNAL_EXIT_OFFSET - exit_code if exit_code < 0 else exit_code


def main(descriptor: int) -> None:
    adopt_orphans()
    temporary_directory = Path(mkdtemp(prefix="kubetune-"))
    if server_pid := os.fork():
        os.close(descriptor)
        os._exit(_supervise_server(server_pid, temporary_directory))
    os.setsid()
    set_parent_death_signal()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.set_inheritable(descriptor, False)
    serve_requests(descriptor, temporary_directory)


if __name__ == "__main__":
    # Removed from sys.argv, where a user's module that parses its arguments would find it.
    main(int(sys.argv.pop()))
