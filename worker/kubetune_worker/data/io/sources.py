"""Read batches from a location: one file, the parts of a directory or glob pattern, or a public dataset."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from urllib.parse import unquote

import pyarrow as pa

from kubetune_core.errors import InputError
from kubetune_core.spec.data import ReadOptions
from kubetune_worker.data.io.batch import Batch
from kubetune_worker.data.io.catalogs import CATALOG_SCHEMES, read_catalog
from kubetune_worker.data.io.downloads import download_file
from kubetune_worker.data.io.formats import infer_format, read_file
from kubetune_worker.data.io.locations import (
    get_file_name,
    is_http_url,
    redact_url,
    resolve_location,
    translate_disk_full,
    translate_io_errors,
)

MAX_PARTS = 10_000
# The metadata of Delta, Hudi and Iceberg tables.
_TABLE_METADATA_PREFIXES = ("_delta_log/", ".hoodie/", "metadata/snap-")


class Source:
    """The location of a table.

    Args:
        base_dir: The directory against which a relative `location` is resolved.
        parts: The files of a directory or pattern, as an earlier reader listed them. By default they are listed.
    """

    def __init__(self, location: str, base_dir: Path, parts: Sequence[str] = ()) -> None:
        self.location = location
        self.parts = list(parts)
        if location.startswith(CATALOG_SCHEMES):
            return
        self._filesystem, self._path = resolve_location(location, base_dir)
        # Part names are relative to this path, so that they are valid wherever the directory is mounted.
        self._root_path = re.sub(r"/[^/]*\*.*", "", self._path).rstrip("/")
        if not parts and not is_http_url(location):
            with translate_io_errors("read", location):
                self.parts = self._list_parts()

    def iter_batches(self, read_options: ReadOptions, expected_names: Sequence[str]) -> Iterator[Batch]:
        """Yield the rows of all parts. `expected_names` are columns that distinguish the header from title lines."""
        origin = redact_url(self.location)
        if self.location.startswith(CATALOG_SCHEMES):
            yield from read_catalog(self.location)
        elif not self.parts:
            with self._fetch_file(self._path, self.location) as path:
                yield from read_file(path, get_file_name(self.location), origin, read_options, expected_names)
        for part in self.parts:
            part_origin = f"{part} in {origin}"
            with self._fetch_file(f"{self._root_path}/{part}", part_origin) as path:
                for batch in read_file(path, part, part_origin, read_options, expected_names):
                    yield _add_partition_columns(batch, part)

    def _list_parts(self) -> list[str]:
        """Return the sorted names of the data files, or an empty list if the location is a single file."""
        is_pattern = "*" in self._path
        if is_pattern:
            matches = self._filesystem.glob(self._path.replace("[", "[[]"), detail=True)
            paths = [path for path, details in matches.items() if details["type"] != "directory"]
        elif self._is_directory():
            paths = self._filesystem.find(self._path)
        else:
            return []
        origin = redact_url(self.location)
        names = [path.removeprefix(f"{self._root_path}/") for path in paths]
        if any(name.startswith(_TABLE_METADATA_PREFIXES) for name in names):
            raise InputError(
                f"{origin} is a Delta, Hudi or Iceberg table, whose directory also holds deleted rows; "
                "export it as plain Parquet"
            )
        # Spark and Hadoop prefix marker files and unfinished parts with "_" or ".".
        names = sorted(name for name in names if name and not re.search(r"(^|/)[._]|/$", name))
        if not is_pattern:
            parquet_names = [name for name in names if infer_format(name) == "parquet"]
            names = parquet_names or [name for name in names if infer_format(name)] or names
        if not names:
            raise InputError(f"cannot read {origin}: there are no files there")
        if len(names) > MAX_PARTS:
            raise InputError(f"{origin} has {len(names):,} parts; the limit is {MAX_PARTS:,}")
        return names

    def _is_directory(self) -> bool:
        if "file" not in self._filesystem.protocol:
            return bool(self._filesystem.info(self._path)["type"] == "directory")
        path = Path(self._path)
        if not path.exists():
            close_names = get_close_matches(
                path.name, [sibling.name for sibling in path.parent.iterdir()], n=1
            )
            suggestion = f"; did you mean {close_names[0]!r}?" if close_names else ""
            raise InputError(f"cannot read {path}: there is no such file{suggestion}")
        return path.is_dir()

    @contextmanager
    def _fetch_file(self, path: str, origin: str) -> Iterator[Path]:
        """Provide a local path. A remote file is downloaded completely first, so a truncated one is never parsed."""
        if "file" in self._filesystem.protocol and Path(path).is_file():
            yield Path(path)
            return
        with translate_disk_full(f"download {redact_url(origin)}"):
            temporary_directory = TemporaryDirectory(prefix="kubetune-")
        with temporary_directory as directory:
            local_path = Path(directory) / "part"
            download_file(self._filesystem, path, local_path, origin)
            yield local_path


def _add_partition_columns(batch: Batch, part: str) -> Batch:
    """Add the columns that Spark and Hive store only in directory names, as in year=2024/."""
    table = batch.table
    for directory_name in PurePosixPath(part).parent.parts:
        name, equals_sign, value = map(unquote, directory_name.partition("="))
        if equals_sign and name not in table.column_names:
            if value == "__HIVE_DEFAULT_PARTITION__":
                value = ""
            table = table.append_column(name, pa.repeat(value, len(table)))
    return replace(batch, table=table)
