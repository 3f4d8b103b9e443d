"""The messages between a client and its server. All of them are pickled.

The client sends a `Request`. While executing it, the server may send any number of `Query` messages, and waits for
the client's answer to each. Then it sends the request's reply, or the exception that the request raised.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, cast

from kubetune_core.errors import KubetuneError


class SubprocessError(KubetuneError):
    """A request raised an unexpected exception, or its process exited or printed too much."""

    def __init__(self, message: str, detail: str | None = None) -> None:
        """`detail` is the traceback, if there is one."""
        super().__init__(message)
        self.detail = detail


class Query[Answer]:
    """A message from the server, which the client's `handle_query` answers with an `Answer`."""


class ServerContext:
    """What a request can use in the server. It lasts as long as the process."""

    def __init__(self, connection: Connection, temporary_directory: Path) -> None:
        self._connection = connection
        # Deleted when the server exits, even by a crash.
        self.temporary_directory = temporary_directory
        # For objects that later requests need.
        self.state: dict[str, Any] = {}

    def ask_client[Answer](self, query: Query[Answer]) -> Answer:
        """Send `query` and wait for the answer. Call this only from the thread that executes the request."""
        self._connection.send(query)
        return cast(Answer, self._connection.recv())


class Request[Reply](ABC):
    """A message from the client, which the server executes."""

    @abstractmethod
    def execute(self, context: ServerContext) -> Reply: ...


class FunctionCall[Reply](Request[Reply]):
    """A request to call a module-level function."""

    def __init__[**P](self, function: Callable[P, Reply], *args: P.args, **kwargs: P.kwargs) -> None:
        self._call = partial(function, *args, **kwargs)

    def execute(self, context: ServerContext) -> Reply:
        return self._call()
