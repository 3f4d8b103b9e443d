"""Serialize a storage as a byte stream: a header line `SIZE SHA256`, then the gzipped SQLite database.

In the export pod, `python -m kubetune_core.kube.transfer NAMESPACE/UID` writes the stream to standard output.
The client and the image can be of different versions, so neither the command nor the stream format may change.
"""

import gzip
import hashlib
import os
import shutil
import sys
from collections.abc import Iterable
from io import BufferedRandom
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO

from kubetune_core.errors import KubetuneError
from kubetune_core.storage import DATABASE_FILE, Storage, open_storage
from kubetune_core.storage.sqlite import SqliteStorage
from kubetune_core.variables import STORAGE_VARIABLE


def send_archive(storage: Storage, stream: IO[bytes]) -> None:
    """Copy `storage` to a SQLite database, and write the header and the compressed database to `stream`."""
    with TemporaryDirectory() as temporary_directory, TemporaryFile() as archive:
        database_path = Path(temporary_directory, DATABASE_FILE)
        with SqliteStorage(database_path, create=True) as destination:
            destination.copy_from(storage)
        with database_path.open("rb") as database, gzip.open(archive, "wb", compresslevel=1) as compressed:
            shutil.copyfileobj(database, compressed)
        stream.write(_compute_header(archive) + b"\n")
        shutil.copyfileobj(archive, stream)
        stream.flush()


def receive_archive(chunks: Iterable[bytes], database_path: Path) -> None:
    """Verify the stream of `send_archive`, and write its database to `database_path`.

    Reading stops at the size in the header, because the sender waits for the receiver to disconnect.
    """
    with TemporaryFile() as archive:
        header, has_header = b"", False
        for chunk in chunks:
            if not has_header:
                header, newline, chunk = (header + chunk).partition(b"\n")
                has_header = bool(newline)
            archive.write(chunk)
            if has_header and header.startswith(b"%d " % archive.tell()):
                break
        if header != _compute_header(archive):
            raise KubetuneError(
                "the exported archive is incomplete or damaged (size or checksum mismatch), so nothing was "
                "written; try again"
            )
        with gzip.open(archive, "rb") as compressed, database_path.open("wb") as database:
            shutil.copyfileobj(compressed, database)


def _compute_header(archive: BufferedRandom) -> bytes:
    """Return the size and SHA-256 digest of `archive`, and rewind it."""
    archive.seek(0)
    digest = hashlib.file_digest(archive, "sha256").hexdigest()
    size = archive.tell()
    archive.seek(0)
    return f"{size} {digest}".encode()


def main() -> None:
    try:
        with open_storage(os.environ[STORAGE_VARIABLE], sys.argv[1]) as storage:
            send_archive(storage, sys.stdout.buffer)
    except KubetuneError as error:
        sys.exit(str(error))
    # Wait for the receiver to disconnect: the container runtime may discard unread output when a process exits.
    sys.stdin.read()


if __name__ == "__main__":
    main()
