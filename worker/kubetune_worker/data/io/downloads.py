"""Copy a remote file or a pipe to a local file, with retries."""

import shutil
import time
from pathlib import Path
from typing import Any

from fsspec.callbacks import Callback

from kubetune_core.errors import InputError, KubetuneError
from kubetune_worker.data.io.limits import check_expansion
from kubetune_worker.data.io.locations import (
    DiskFullError,
    RetryAfterError,
    is_http_url,
    redact_url,
    translate_disk_full,
    translate_io_errors,
)

# Before the second and the third attempt.
RETRY_DELAYS_SECONDS = (0.5, 2.0)
# Responses with a Retry-After header have their own budget.
MAX_RETRY_AFTER_SECONDS = 300
MAX_RETRY_AFTER_COUNT = 10


def download_file(filesystem: Any, path: str, destination: Path, origin: str) -> None:
    retry_delays = list(RETRY_DELAYS_SECONDS)
    requested_delays: list[float] = []
    while True:
        try:
            with translate_io_errors("read", origin), translate_disk_full(f"download {redact_url(origin)}"):
                _copy_file(filesystem, path, destination, origin)
            return
        except InputError, DiskFullError:
            raise
        except RetryAfterError as error:
            requested_delays.append(error.delay_seconds)
            if (
                sum(requested_delays) > MAX_RETRY_AFTER_SECONDS
                or len(requested_delays) > MAX_RETRY_AFTER_COUNT
            ):
                raise KubetuneError(
                    f"{error}, with Retry-After of {error.delay_seconds:,.0f} s; the limit is "
                    f"{MAX_RETRY_AFTER_COUNT} retries and {MAX_RETRY_AFTER_SECONDS} s in total. Try again later"
                ) from None
            time.sleep(error.delay_seconds)
        except KubetuneError:
            if not retry_delays:
                raise
            time.sleep(retry_delays.pop(0))


def _copy_file(filesystem: Any, path: str, destination: Path, origin: str) -> None:
    if "file" in filesystem.protocol:
        # A pipe, such as /dev/stdin, can be read only once.
        with Path(path).open("rb") as pipe, destination.open("wb") as file:
            shutil.copyfileobj(pipe, file)
    elif is_http_url(path):
        _copy_response(filesystem, path, destination, origin)
    else:
        filesystem.get_file(path, str(destination))


def _copy_response(filesystem: Any, url: str, destination: Path, origin: str) -> None:
    """aiohttp decodes the Content-Encoding, so the expansion limit is checked after each chunk."""
    bodies = []

    async def record_body(response: Any) -> None:
        bodies.append(response.content)

    def check_body(*_: object) -> None:
        check_expansion(bodies[-1].total_bytes, bodies[-1].total_raw_bytes, redact_url(origin))

    callback = Callback(hooks={"expansion": check_body})
    # `raise_for_status` is the hook that receives the response. fsspec checks the status afterwards.
    filesystem.get_file(url, str(destination), callback=callback, raise_for_status=record_body)
