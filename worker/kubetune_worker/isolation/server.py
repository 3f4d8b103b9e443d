"""The subprocess's request loop."""

import faulthandler
import importlib
import os
import pickle
import traceback
from multiprocessing.connection import Connection
from pathlib import Path

from kubetune_core.errors import KubetuneError
from kubetune_worker.isolation.messages import ServerContext, SubprocessError

_INTERNAL_FILE_PREFIXES = (f"{Path(__file__).parents[1]}{os.sep}", importlib.__file__, "<frozen importlib")


def serve_requests(descriptor: int, temporary_directory: Path) -> None:
    """Execute the requests that arrive on the socket `descriptor`, until the client closes it."""
    # The C stack is so long that it would push the request's own output out of the client's buffer.
    faulthandler.enable(c_stack=False)
    connection, server_pid = Connection(descriptor), os.getpid()
    context = ServerContext(connection, temporary_directory)
    while True:
        try:
            request = connection.recv_bytes()
        except EOFError, ConnectionError:
            return
        try:
            reply = pickle.dumps(pickle.loads(request).execute(context))
        except KubetuneError as error:
            reply = pickle.dumps(error)
        # Including SystemExit: a request that calls sys.exit has failed, but the server continues.
        except BaseException as error:
            reply = pickle.dumps(_convert_exception(error))
        if os.getpid() != server_pid:
            # The request has forked. A second reply would be mistaken for that of the next request.
            os._exit(0)
        connection.send_bytes(reply)


def _convert_exception(error: BaseException) -> SubprocessError:
    """Return a picklable error whose traceback starts at the first frame outside this package."""
    report = traceback.TracebackException.from_exception(error)
    while report.stack and report.stack[0].filename.startswith(_INTERNAL_FILE_PREFIXES):
        del report.stack[0]
    return SubprocessError(f"{type(error).__name__}: {error}".removesuffix(": "), "".join(report.format()))
