"""Resolve paths and URLs through fsspec, and translate its errors into messages without secrets."""

import errno
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import fsspec

from kubetune_core.errors import InputError, KubetuneError

_EXTRAS = {"s3": "s3", "s3a": "s3", "gs": "gcs", "gcs": "gcs"}
_SOCKET_TIMEOUT_SECONDS = 60
NO_SUCH_FILE = "there is no such file or directory"
_DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# The first alternative is a password with an unescaped "/", which a port number and a path must not match.
_USER_INFO = re.compile(r"://(?:[^/\s:@\[?]*:(?!\d*[/?])[^\s@]*@)?(?:[^/\s?]*@)?")
_QUERY = re.compile(r"""(://[^\s?]*)\?(?:[^\s'"]|['"](?=[^\s,)]))*""")


class AccessDeniedError(InputError):
    """The credentials or the permissions do not allow the operation."""


class DiskFullError(KubetuneError):
    """The temporary directory has no free space."""


class RetryAfterError(KubetuneError):
    """The server answered with a Retry-After header."""

    def __init__(self, message: str, delay_seconds: float = 0) -> None:
        super().__init__(message)
        self.delay_seconds = delay_seconds


def redact_url(text: str) -> str:
    """Remove the credentials and the query, which holds a signed URL's secret, from each URL in `text`."""
    text = _USER_INFO.sub("://", text)
    if re.match(r"\w+://", text):
        # The text is one URL, whose query may contain unescaped spaces.
        return text.partition("?")[0]
    return _QUERY.sub(r"\1", text)


def is_http_url(location: str) -> bool:
    return location.lower().startswith(("http://", "https://"))


def get_file_name(location: str) -> str:
    return unquote(urlsplit(location).path) if is_http_url(location) else redact_url(location)


def resolve_location(location: str, base_dir: Path) -> tuple[Any, str]:
    """Return the fsspec file system of `location`, and the path in it."""
    protocol, is_url, _ = location.partition("://")
    if not is_url:
        return fsspec.filesystem("file"), (base_dir / Path(location).expanduser()).absolute().as_posix()
    location = protocol.lower() + location.removeprefix(protocol)
    # Listings are not cached: a directory may have changed since this process last listed it.
    options: dict[str, Any] = {"use_listings_cache": False}
    if is_http_url(location):
        from aiohttp import ClientTimeout

        # aiohttp would otherwise ignore HTTPS_PROXY, and end any download after five minutes.
        timeout = ClientTimeout(
            total=None, sock_connect=_SOCKET_TIMEOUT_SECONDS, sock_read=_SOCKET_TIMEOUT_SECONDS
        )
        options["client_kwargs"] = {"trust_env": True, "timeout": timeout}
        # A signed URL is valid only in its original encoding.
        options["encoded"] = "%" in location
    try:
        filesystem, path = fsspec.url_to_fs(location, **options)
    except ImportError as error:
        advice = f"pip install 'kubetune[{_EXTRAS[protocol]}]'" if protocol in _EXTRAS else str(error)
        raise InputError(f"{protocol}:// needs another package: {advice}") from None
    except ValueError as error:
        raise InputError(f"{redact_url(location)}: {_describe_error(error, location)}") from None
    return filesystem, path


@contextmanager
def translate_io_errors(action: str, location: str) -> Iterator[None]:
    """Convert a file system's exceptions to KubetuneError, or to InputError if a retry cannot succeed."""
    try:
        yield
    except KubetuneError:
        raise
    except Exception as error:
        # Each file system raises its own exception types.
        prefix = f"cannot {action} {redact_url(location)}"
        detail = _describe_error(error, location)
        status = getattr(error, "status", None) or getattr(error, "code", None)
        if (
            isinstance(error, PermissionError)
            or status in (401, 403)
            or "Credentials" in type(error).__name__
            # gcsfs raises a plain OSError for status 403.
            or detail.startswith("Forbidden")
        ):
            advice = "the credentials" if "://" in location else "its permissions"
            raise AccessDeniedError(f"{prefix}: access was refused ({detail}); check {advice}") from None
        if status in (429, 503) and (delay_seconds := _parse_retry_after(error)) is not None:
            raise RetryAfterError(f"{prefix}: {detail}", delay_seconds) from None
        if isinstance(error, FileNotFoundError | NotADirectoryError) or status in (404, 410):
            raise InputError(f"{prefix}: {NO_SUCH_FILE}") from None
        if "Payload" in type(error).__name__ or "Incomplete" in type(error).__name__:
            raise KubetuneError(f"{prefix}: the download was truncated") from None
        raise KubetuneError(f"{prefix}: {detail}") from None


@contextmanager
def translate_disk_full(action: str) -> Iterator[None]:
    """Wrap code that writes to the temporary directory. `action` completes "cannot ..." in the message."""
    advice = "free some space there, or set TMPDIR to another directory"
    try:
        directory = tempfile.gettempdir()
    except FileNotFoundError:
        raise DiskFullError(
            f"cannot {action}: the temporary directory is full or read-only; {advice}"
        ) from None
    try:
        yield
    except OSError as error:
        if error.errno not in _DISK_FULL_ERRNOS:
            raise
        raise DiskFullError(
            f"cannot {action}: the temporary directory {directory} is full ({error.strerror}); {advice}"
        ) from None


def _describe_error(error: Exception, location: str) -> str:
    if hasattr(error, "request_info") and (status := getattr(error, "status", None)):
        # aiohttp's own text includes the URL.
        detail = f"HTTP {status} {getattr(error, 'message', '')}".strip()
    else:
        detail = getattr(error, "strerror", None) or str(error) or type(error).__name__
    if "://" in location:
        # A library may quote the URL without its scheme.
        detail = detail.replace(location.partition("://")[2], redact_url(location).partition("://")[2])
        if query := location.partition("?")[2]:
            detail = detail.replace(f"?{query}", "")
    return redact_url(detail)


def _parse_retry_after(error: Exception) -> float | None:
    """Return the delay in seconds. The header holds either a number of seconds or an HTTP date."""
    value = (getattr(error, "headers", None) or {}).get("Retry-After", "").strip()
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", value):
        return float(value)
    with suppress(ValueError):
        retry_time = parsedate_to_datetime(value)
        return max(
            (retry_time.replace(tzinfo=retry_time.tzinfo or UTC) - datetime.now(UTC)).total_seconds(), 0
        )
    return None
