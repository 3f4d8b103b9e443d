"""Remove the temporary copy of the user's table or function, however the calling process ends."""

import signal
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

# Waits for its standard input to close, which the kernel does when this process dies, even by SIGKILL.
_REMOVAL_SCRIPT = 'trap "" INT TERM HUP; read -r line; rm -rf -- "$0"'


@contextmanager
def create_private_directory() -> Iterator[Path]:
    with TemporaryDirectory(prefix="kubetune-") as directory:
        command = ["/bin/sh", "-c", _REMOVAL_SCRIPT, directory]
        remover = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)
        try:
            yield Path(directory)
        finally:
            remover.communicate(b"\n")


@contextmanager
def defer_sigterm() -> Iterator[None]:
    """Treat SIGTERM as Ctrl-C inside the block, which saves the best model, and terminate after the block."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    if not is_main_thread or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    was_received = False

    def raise_interrupt(*_: object) -> None:
        nonlocal was_received
        was_received = True
        raise KeyboardInterrupt

    signal.signal(signal.SIGTERM, raise_interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if was_received:
            signal.raise_signal(signal.SIGTERM)
