"""Convert between a directory and a zip archive in memory."""

import io
import zipfile
from pathlib import Path
from typing import Any

from kubetune_core.errors import KubetuneError

MAX_ARCHIVE_BYTES = 512 << 20


class _SizeLimitedBuffer(io.BytesIO):
    """Checks the size on every write, because a single file may be larger than the available memory."""

    def write(self, content: Any, /) -> int:
        if self.tell() > MAX_ARCHIVE_BYTES:
            raise KubetuneError(f"the model takes more than {MAX_ARCHIVE_BYTES >> 20} MB when compressed")
        return super().write(content)


def pack_directory(directory: Path) -> bytes:
    buffer = _SizeLimitedBuffer()
    # Level 1 is several times faster than the default, and a deep model is only 10% larger.
    with zipfile.ZipFile(
        buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False
    ) as archive:
        for path in sorted(directory.rglob("*")):
            if path.is_file():
                archive.write(path, path.relative_to(directory))
    return buffer.getvalue()


def unpack_archive(content: bytes, directory: Path) -> None:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        directory.mkdir(parents=True, exist_ok=True)
        archive.extractall(directory)
