"""Keep two `kubetune run` commands from controlling one experiment on a shared Redis server.

The running command keeps changing a blob. Another one watches for a change, which needs no common clock.
"""

import secrets
import time

from kubetune_core.errors import InputError
from kubetune_core.storage import Storage

_BLOB_NAME = "runner-presence"
_SEND_INTERVAL_SECONDS = 0.3
_WATCH_SECONDS = 2.0


class PresenceSignal:
    def __init__(self, storage: Storage) -> None:
        self._store = storage
        self._next_send_time = 0.0

    def send(self) -> None:
        if time.monotonic() >= self._next_send_time:
            self._store.write_blob(_BLOB_NAME, secrets.token_bytes(8))
            self._next_send_time = time.monotonic() + _SEND_INTERVAL_SECONDS


def require_no_other_runner(storage: Storage) -> None:
    record = storage.find_experiment()
    if record is None or record.is_terminal:
        return
    initial_token = storage.read_blob(_BLOB_NAME)
    deadline = time.monotonic() + _WATCH_SECONDS
    while time.monotonic() < deadline:
        time.sleep(0.1)
        if storage.read_blob(_BLOB_NAME) != initial_token:
            raise InputError(
                f"another kubetune run is using {storage}; give this experiment another metadata.name or file "
                "name, or add a worker to that one with `kubetune worker`"
            )
