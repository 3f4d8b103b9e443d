"""Poll for conditions, and find ports on the loopback."""

import socket
import time


def wait_until(condition, timeout=30, description=None):
    """Poll until `condition()` returns a true value, and return that value. `timeout` is in seconds."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {description or condition}")
        time.sleep(0.05)
    return value


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
