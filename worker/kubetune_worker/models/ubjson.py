"""A bounds-checked reader for the UBJSON that XGBoost writes.

XGBoost's own reader trusts every length in a file, so a truncated one makes it crash or allocate gigabytes.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_NUMBER_TYPES = {"i": ">i1", "U": ">u1", "I": ">i2", "l": ">i4", "L": ">i8", "d": ">f4", "D": ">f8"}
_CONSTANTS = {"T": True, "F": False, "Z": None}


def parse_ubjson(content: bytearray) -> Any:
    """Parse `content`, or raise ValueError if it is malformed. Typed arrays are writable views of it."""
    reader = _Reader(content)
    document = reader.read_value()
    if reader.position != len(content):
        raise ValueError(f"unexpected data at byte {reader.position}")
    return document


class _Reader:
    def __init__(self, content: bytearray) -> None:
        self._content = memoryview(content)
        self.position = 0

    def _read_bytes(self, count: int) -> memoryview:
        start, self.position = self.position, self.position + count
        if not start <= self.position <= len(self._content):
            raise ValueError(f"it is truncated at byte {len(self._content)}")
        return self._content[start : self.position]

    def _read_marker(self) -> str:
        return chr(self._read_bytes(1)[0])

    def _skip_marker(self, marker: str) -> bool:
        if self._read_marker() == marker:
            return True
        self.position -= 1
        return False

    def _read_numbers(self, marker: str, count: int) -> NDArray[Any]:
        if marker not in _NUMBER_TYPES:
            raise ValueError(f"unexpected type marker {marker!r} before byte {self.position}")
        dtype = np.dtype(_NUMBER_TYPES[marker])
        return np.frombuffer(self._read_bytes(count * dtype.itemsize), dtype)

    def _read_length(self) -> int:
        if not self._skip_marker("L"):
            raise ValueError(f"expected a length at byte {self.position}")
        return int.from_bytes(self._read_bytes(8))

    def _read_string(self) -> str:
        return str(self._read_bytes(self._read_length()), "utf-8")

    def _read_array(self) -> Any:
        item_marker = self._read_marker() if self._skip_marker("$") else None
        if not self._skip_marker("#"):
            raise ValueError(f"expected an array length at byte {self.position}")
        count = self._read_length()
        if item_marker:
            return self._read_numbers(item_marker, count)
        return [self.read_value() for _ in range(count)]

    def read_value(self) -> Any:
        match marker := self._read_marker():
            case "{":
                members = {}
                while not self._skip_marker("}"):
                    key = self._read_string()
                    members[key] = self.read_value()
                return members
            case "[":
                return self._read_array()
            case "S":
                return self._read_string()
            case "T" | "F" | "Z":
                return _CONSTANTS[marker]
            case _:
                return self._read_numbers(marker, 1).item()
