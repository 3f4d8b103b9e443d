"""Read a compressed file within the expansion limit."""

import io
import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any
from zipfile import ZipFile

from fsspec.compression import compr as decompressors
from fsspec.utils import infer_compression

from kubetune_worker.data.io.limits import MAX_EXPANSION_RATIO, check_expansion
from kubetune_worker.data.io.locations import translate_disk_full

_GZIP_MAGIC = b"\x1f\x8b"
_CHUNK_BYTES = 2**20
# Past this excess the whole file is checked first, because parsing up to the limit would take too long.
_SCAN_THRESHOLD_BYTES = 4_000_000
# Decompressors read ahead by up to this many stored bytes.
_READ_AHEAD_BYTES = 2**17


def detect_compression(path: Path, name: str) -> str | None:
    compression: str | None = infer_compression(name)
    if compression not in (None, "gzip"):
        return compression
    # A download with `Content-Encoding: gzip` arrives decompressed, whatever its name says.
    with path.open("rb") as file:
        return "gzip" if file.read(2) == _GZIP_MAGIC else None


class _ExpansionMonitor(io.RawIOBase):
    """A decompressed stream that reports by how many bytes its latest stretch exceeds MAX_EXPANSION_RATIO."""

    def __init__(
        self,
        stream: IO[bytes],
        stored_file: IO[bytes],
        max_credit_bytes: int,
        on_excess: Callable[[int], None],
    ) -> None:
        self._max_credit_bytes = max_credit_bytes
        self._stream = stream
        self._stored_file = stored_file
        self._on_excess = on_excess
        self._stored_offset = stored_file.tell()
        self._excess_bytes = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        chunk = self._stream.read(min(len(buffer), _CHUNK_BYTES))
        stored_offset = self._stored_file.tell()
        allowed_bytes = MAX_EXPANSION_RATIO * (stored_offset - self._stored_offset)
        self._stored_offset = stored_offset
        # The credit is capped, so that ordinary content cannot hide a later stretch that expands hugely.
        self._excess_bytes = max(self._excess_bytes + len(chunk) - allowed_bytes, -self._max_credit_bytes)
        self._on_excess(self._excess_bytes)
        buffer[: len(chunk)] = chunk
        return len(chunk)


class CompressedFile:
    """A local file. `compression` may be None, and `member_name` applies only to a zip archive."""

    def __init__(
        self, path: Path, compression: str | None, member_name: str, origin: str, max_excess_bytes: int
    ) -> None:
        self._path = path
        self._compression = compression
        self._member_name = member_name
        self._origin = origin
        self._max_excess_bytes = max_excess_bytes
        self._is_scanned = False

    def open(self) -> AbstractContextManager[IO[bytes]]:
        """Open the content for sequential reading."""
        return self._open_monitored(0, self._scan_if_needed)

    @contextmanager
    def _open_monitored(self, max_credit_bytes: int, on_excess: Callable[[int], None]) -> Iterator[IO[bytes]]:
        with ExitStack() as stack:
            file = stack.enter_context(self._path.open("rb"))
            if self._compression is None:
                yield file
                return
            if self._compression == "zip":
                archive = stack.enter_context(ZipFile(file))
                member = archive.getinfo(self._member_name)
                check_expansion(member.file_size, member.compress_size, self._origin, self._max_excess_bytes)
                stream = stack.enter_context(archive.open(member))
            else:
                stream = stack.enter_context(decompressors[self._compression](file, mode="rb"))
            yield io.BufferedReader(
                _ExpansionMonitor(stream, file, max_credit_bytes, on_excess), _CHUNK_BYTES
            )

    @contextmanager
    def extract(self) -> Iterator[Path]:
        """Provide the content as a file with random access."""
        if self._compression is None:
            yield self._path
            return
        with (
            translate_disk_full(f"decompress {self._origin}"),
            TemporaryDirectory(prefix="kubetune-") as directory,
        ):
            extracted_path = Path(directory) / "content"
            with self.open() as stream, extracted_path.open("wb") as file:
                shutil.copyfileobj(stream, file)
            yield extracted_path

    def _scan_if_needed(self, excess_bytes: int) -> None:
        if excess_bytes > _SCAN_THRESHOLD_BYTES and not self._is_scanned:
            with self._open_monitored(MAX_EXPANSION_RATIO * _READ_AHEAD_BYTES, self._check_excess) as stream:
                while stream.read(_CHUNK_BYTES):
                    pass
            self._is_scanned = True

    def _check_excess(self, excess_bytes: int) -> None:
        check_expansion(excess_bytes, 0, self._origin, self._max_excess_bytes)
