"""Exact arithmetic for integers that float64 cannot represent, such as 19-digit codes and epoch nanoseconds.

Such a column is a complex128 array: the real part is the nearest float64, and the imaginary part is the remainder.
That is exact up to 31 digits. NumPy orders complex values by the real and then the imaginary part, so sorting,
`unique` and `searchsorted` work unchanged, and `.real` gives the rounded values of any column.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

# float32, float64, or complex128 as described above.
Numbers = NDArray[Any]

MAX_FLOAT64_INTEGER = 2**53
MAX_EXACT_INTEGER = 2**106


def add_remainders(numbers: NDArray[np.float64], values: Any) -> Numbers:
    """Restore the digits that were lost when the Arrow array `values` was parsed into `numbers`."""
    if pa.types.is_floating(values.type):
        return numbers
    indices = np.flatnonzero((np.abs(numbers) >= MAX_FLOAT64_INTEGER) & np.isfinite(numbers))
    if not len(indices):
        return numbers
    remainders = _compute_remainders(numbers[indices], values.take(indices))
    if not remainders.any():
        return numbers
    exact = numbers.astype(np.complex128)
    exact.imag[indices] = remainders
    return exact


def _compute_remainders(numbers: NDArray[np.float64], values: Any) -> NDArray[np.float64]:
    with suppress(pa.ArrowInvalid):
        values[:100].cast(pa.int64())
        integers = values.cast(pa.int64()).to_numpy()
        # Both parts are exact in float64.
        low_bits = integers & 0xFFFFFFFF
        return np.asarray((integers - low_bits) - numbers + low_bits)
    remainders = np.zeros(len(numbers))
    for index, text in enumerate(values.cast(pa.string()).to_pylist()):
        digits = re.sub(r"\D", "", re.sub(r"\.0+$|,00?$", "", text))
        magnitude = abs(numbers[index])
        # The digits of a number with an exponent or a fraction are not its value.
        if digits and float(digits) == magnitude:
            remainders[index] = np.sign(numbers[index]) * float(int(digits.lstrip("0")) - int(magnitude))
    return remainders


def from_scalars(scalars: Iterable[int | float]) -> Numbers:
    return np.array(
        [complex(value, value - int(float(value)) if isinstance(value, int) else 0) for value in scalars]
    )


def to_scalar(number: Any) -> int | float:
    if number.imag:
        return int(number.real) + int(number.imag)
    return float(number.real)


def subtract(left: Any, right: Any) -> NDArray[np.float64]:
    difference = left - right
    return np.asarray(difference.real + difference.imag)
