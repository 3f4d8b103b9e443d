"""Choose the decompressor and the reader for a local file."""

from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from zipfile import ZipFile

from fsspec.utils import infer_compression

from kubetune_core.errors import InputError, KubetuneError
from kubetune_core.spec.data import Format, ReadOptions
from kubetune_worker.data.io.arff import read_arff
from kubetune_worker.data.io.batch import Batch
from kubetune_worker.data.io.decompression import CompressedFile, detect_compression
from kubetune_worker.data.io.delimited import read_delimited
from kubetune_worker.data.io.libsvm import read_libsvm
from kubetune_worker.data.io.limits import (
    MAX_EXCESS_BYTES,
    MAX_EXCESS_BYTES_READ_WHOLE,
)
from kubetune_worker.data.io.parquet import read_parquet
from kubetune_worker.data.io.workbooks import read_workbook

_EXTENSIONS: dict[Format, tuple[str, ...]] = {
    "csv": (".csv", ".tsv", ".tab", ".psv"),
    "parquet": (".parquet", ".parq", ".pq"),
    "excel": (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
    "arff": (".arff",),
    "libsvm": (".libsvm", ".svm", ".svmlight"),
}
_BINARY_READERS = {"parquet": read_parquet, "excel": read_workbook}
_WHOLE_TEXT_READERS = {"arff": read_arff, "libsvm": read_libsvm}


def infer_format(name: str) -> Format | None:
    """Return the format that a file name's extension implies, ignoring that of a compression."""
    path = PurePosixPath(name.lower())
    suffix = (PurePosixPath(path.stem) if infer_compression(name) else path).suffix
    return next((file_format for file_format, suffixes in _EXTENSIONS.items() if suffix in suffixes), None)


def read_file(
    path: Path, name: str, origin: str, read_options: ReadOptions, expected_names: Sequence[str]
) -> Iterator[Batch]:
    """Yield the batches of the file at `path`.

    Args:
        name: The original file name, whose extensions determine the format and the compression.
        origin: Describes the file in messages.
        expected_names: Column names that distinguish the header from title lines.
    """
    compression, file_format = None, read_options.format
    try:
        compression = detect_compression(path, name)
        if compression == "zip":
            with ZipFile(path) as archive:
                name = _find_table_member(archive, origin)
        file_format = file_format or infer_format(name) or "csv"
        max_excess_bytes = (
            MAX_EXCESS_BYTES_READ_WHOLE if file_format in _WHOLE_TEXT_READERS else MAX_EXCESS_BYTES
        )
        file = CompressedFile(path, compression, name, origin, max_excess_bytes)
        if file_format in _BINARY_READERS:
            with file.extract() as extracted_path:
                yield from _BINARY_READERS[file_format](
                    extracted_path, path.stat().st_size, origin, read_options, expected_names
                )
        elif file_format in _WHOLE_TEXT_READERS:
            yield _WHOLE_TEXT_READERS[file_format](file.open, origin, read_options)
        else:
            yield from read_delimited(file.open, origin, read_options, expected_names)
    except KubetuneError, MemoryError:
        raise
    except Exception as error:
        # Each decompressor and parser raises its own exception types for a corrupt file.
        raise InputError(
            f"cannot read {origin} as {file_format or compression}: {str(error)[:300]}"
        ) from error


def _find_table_member(archive: ZipFile, origin: str) -> str:
    file_names = [
        name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")
    ]
    table_names = [name for name in file_names if infer_format(name)] or file_names
    if len(table_names) != 1:
        raise InputError(
            f"{origin} holds {len(table_names)} tables; extract it, and set data.source to one of them or to "
            "their directory"
        )
    return table_names[0]
