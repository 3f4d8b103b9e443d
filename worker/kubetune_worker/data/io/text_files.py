"""Decode a text file and read it in whole lines of bounded length."""

import csv
import io
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import IO

import charset_normalizer

from kubetune_core.errors import InputError
from kubetune_core.spec.data import ReadOptions
from kubetune_worker.data.io.limits import MAX_LINE_CHARACTERS, BlankLineCounter

_SAMPLE_BYTES = 2**24
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]

Opener = Callable[[], AbstractContextManager[IO[bytes]]]


@contextmanager
def open_text(open_file: Opener, origin: str, read_options: ReadOptions) -> Iterator[IO[str]]:
    """Open the file as text with universal newlines, in `data.read.encoding` or else the detected encoding."""
    # The default of 128 KB would reject, in ARFF or on a file's first lines, a value that Arrow accepts.
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_LINE_CHARACTERS))
    advice = "set data.read.encoding, such as cp1252, or data.read.format if it is not a text file"
    encoding = read_options.encoding or _detect_encoding(open_file)
    if encoding is None:
        raise InputError(f"{origin} is not in UTF-8, UTF-16 or Windows-1252; {advice}")
    with open_file() as file:
        try:
            text = io.TextIOWrapper(file, encoding)
        except LookupError:
            raise InputError(f"data.read.encoding: there is no encoding {encoding!r}") from None
        try:
            yield text
        except UnicodeError as error:
            raise InputError(f"{origin} cannot be decoded: {error}; {advice}") from None


def _detect_encoding(open_file: Opener) -> str | None:
    with open_file() as file:
        chunks = [file.read(_SAMPLE_BYTES)]
        # A sample that ends inside a character is valid in none of the Unicode encodings.
        while chunks[-1][-1:] > b"\x7f" and len(chunks) < 100_000:
            chunks.append(file.read(2))
    match = charset_normalizer.from_bytes(b"".join(chunks), cp_isolation=_ENCODINGS, threshold=1).best()
    if match is None:
        return None
    return "utf_8_sig" if match.encoding == "utf_8" else match.encoding


class LineReader:
    """Reads whole lines, and applies MAX_LINE_CHARACTERS to each. At the end of the file it returns ""."""

    def __init__(self, text: IO[str], origin: str) -> None:
        self._text = text
        self._origin = origin

    def read_line(self, consumed_characters: int = 0) -> str:
        line = self._text.readline(MAX_LINE_CHARACTERS - consumed_characters)
        if consumed_characters + len(line) >= MAX_LINE_CHARACTERS:
            raise InputError(f"{self._origin} has a line of more than {MAX_LINE_CHARACTERS:,} characters")
        return line

    def read_lines(self, max_line_count: int) -> list[str]:
        """Read up to `max_line_count` lines, or fewer if they are very long."""
        lines: list[str] = []
        character_count = 0
        while len(lines) < max_line_count and character_count < MAX_LINE_CHARACTERS:
            if not (line := self.read_line()):
                break
            lines.append(line)
            character_count += len(line)
        return lines

    def read_block(self, character_count: int) -> str:
        """Read `character_count` characters, at most MAX_LINE_CHARACTERS, and the rest of the last line."""
        block = self._text.read(character_count)
        return block + self.read_line(len(block) - block.rfind("\n") - 1)


def read_whole_text(open_file: Opener, origin: str, read_options: ReadOptions) -> str:
    blocks = []
    blank_line_counter = BlankLineCounter(origin)
    with open_text(open_file, origin, read_options) as text:
        reader = LineReader(text, origin)
        while block := reader.read_block(MAX_LINE_CHARACTERS):
            blank_line_counter.count_lines(block)
            blocks.append(block)
    return "".join(blocks)
