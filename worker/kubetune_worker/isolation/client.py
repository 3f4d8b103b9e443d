"""Start a supervised subprocess, send it requests, and read its replies and output."""

import os
import pickle
import select
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import Pipe
from typing import Any, Self, cast

import psutil

from kubetune_worker.isolation import supervisor
from kubetune_worker.isolation.environment import build_subprocess_environment
from kubetune_worker.isolation.messages import Query, Request, SubprocessError
from kubetune_worker.isolation.process_tree import describe_exit

# For each request.
MAX_OUTPUT_BYTES = 256 << 20
_TAIL_BYTES = 2000
# The capacity of a pipe, so that one read returns everything that was written before a reply.
_READ_BYTES = 1 << 16
_POLL_INTERVAL_MILLISECONDS = 50
# The time that exit handlers get in `close`.
_EXIT_TIMEOUT_SECONDS = 2


def _write_to_stderr(output: bytes) -> None:
    sys.stderr.write(output.decode(errors="replace"))


class SubprocessClient:
    """The owner of one server process. It is not thread-safe. As a context manager it calls `kill` on exit."""

    def __init__(
        self,
        description: str,
        handle_output: Callable[[bytes], None] = _write_to_stderr,
        handle_query: Callable[[Query[Any]], object] | None = None,
    ) -> None:
        """Start the process, without waiting for it.

        Args:
            description: The subject of error messages, such as "the learner's process".
            handle_output: Receives the process's standard output and error while `call` waits.
            handle_query: Answers the queries that a request sends with `ServerContext.ask_client`.
        """
        self._description = description
        self._handle_output = handle_output
        self._handle_query = handle_query
        self._connection, server_connection = Pipe()
        with server_connection:
            self._supervisor = subprocess.Popen(
                # Unbuffered, so that the last output before a crash is not lost.
                [sys.executable, "-P", "-u", "-m", supervisor.__name__, str(server_connection.fileno())],
                env=build_subprocess_environment(),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=[server_connection.fileno()],
                # A signal to the client's process group must not kill the supervisor before its cleanup.
                start_new_session=True,
            )
        assert self._supervisor.stdout
        self._output_descriptor = self._supervisor.stdout.fileno()
        os.set_blocking(self._output_descriptor, False)
        self._poller = select.poll()
        self._poller.register(self._output_descriptor, select.POLLIN)
        self._poller.register(self._connection, select.POLLIN)
        self._output_tail = b""
        self._output_bytes = 0

    @property
    def is_open(self) -> bool:
        return not self._connection.closed

    @property
    def output_tail(self) -> str:
        """The end of what the process printed during the latest request."""
        return self._output_tail.decode(errors="replace")

    def measure_memory(self) -> int:
        """Return the server's resident set size in bytes."""
        return sum(server.memory_info().rss for server in psutil.Process(self._supervisor.pid).children())

    def call[Reply](
        self, request: Request[Reply], raise_if_cancelled: Callable[[], None] | None = None
    ) -> Reply:
        """Execute `request` in the server, and return its reply. Threads that it starts continue to run.

        `raise_if_cancelled` is called every 50 ms. If it raises, the process tree is killed and the client is closed.

        Raises:
            KubetuneError: The request raised it. The client stays open.
            SubprocessError: The request raised any other exception, and the client stays open. Or the process exited
                or printed more than `MAX_OUTPUT_BYTES`, and the client is closed.
        """
        self._output_tail, self._output_bytes = b"", 0
        try:
            self._connection.send_bytes(pickle.dumps(request))
            reply = self._receive_reply(raise_if_cancelled)
        except EOFError, ConnectionError:
            self.close()
            cause = describe_exit(supervisor.decode_exit_code(self._supervisor.returncode))
            raise SubprocessError(f"{self._description} {cause}") from None
        except BaseException:
            self.kill()
            raise
        if isinstance(reply, Exception):
            raise reply
        return cast(Reply, reply)

    def _receive_reply(self, raise_if_cancelled: Callable[[], None] | None) -> object:
        while True:
            ready_descriptors = dict(self._poller.poll(_POLL_INTERVAL_MILLISECONDS))
            if self._output_descriptor in ready_descriptors:
                self._read_output()
            if self._connection.fileno() in ready_descriptors:
                message = pickle.loads(self._connection.recv_bytes())
                if not isinstance(message, Query):
                    return message
                if self._handle_query is None:
                    raise SubprocessError(f"{self._description} sent {message!r}, but handle_query is None")
                self._connection.send(self._handle_query(message))
            if self._output_bytes > MAX_OUTPUT_BYTES:
                raise SubprocessError(f"printed more than {MAX_OUTPUT_BYTES >> 20} MB")
            if raise_if_cancelled:
                raise_if_cancelled()

    def _read_output(self) -> None:
        with suppress(BlockingIOError):
            chunk = os.read(self._output_descriptor, _READ_BYTES)
            self._output_bytes += len(chunk)
            self._output_tail = (self._output_tail + chunk)[-_TAIL_BYTES:]
            self._handle_output(chunk)

    def kill(self) -> None:
        """Kill the process tree, and wait until the supervisor has cleaned up."""
        assert self._supervisor.stdin and self._supervisor.stdout
        if self._supervisor.stdin.closed:
            return
        self._supervisor.stdin.close()
        self._supervisor.wait()
        self._read_output()
        self._supervisor.stdout.close()
        self._connection.close()

    def close(self) -> None:
        """Let the server exit normally, and kill it if that takes too long."""
        self._connection.close()
        try:
            with suppress(subprocess.TimeoutExpired):
                self._supervisor.wait(_EXIT_TIMEOUT_SECONDS)
        finally:
            self.kill()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
