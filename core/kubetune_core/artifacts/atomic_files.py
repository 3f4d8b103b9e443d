"""Write a file so that a reader, a crash or a full disk leaves either the old content or the new."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to, which replaces `path` if the block succeeds.

    The temporary path has the same file name, since libraries choose a compression by it.
    """
    if path.exists() and not path.is_file():
        # A pipe or a device, such as /dev/stdout, must be written to and not replaced.
        yield path
        return
    destination = path.resolve()
    destination.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=destination.parent, prefix=".writing-") as staging_directory:
        staged_path = Path(staging_directory, path.name)
        yield staged_path
        if destination.exists():
            shutil.copymode(destination, staged_path)
        with staged_path.open("rb") as file:
            os.fsync(file.fileno())
        staged_path.replace(destination)
