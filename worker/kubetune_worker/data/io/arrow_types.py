"""Classify and convert the Arrow types of a batch's columns."""

from typing import Any

import numpy as np
import pyarrow as pa

from kubetune_core.errors import InputError
from kubetune_core.spec.data import ColumnType

# The key in an Arrow field's metadata for the type of a DataFrame's values, as pandas' `infer_dtype` names it.
VALUE_TYPE_KEY = b"kubetune.value_type"


def is_string_type(data_type: Any) -> bool:
    return bool(pa.types.is_string(data_type) or pa.types.is_large_string(data_type))


def get_value_type(field: Any) -> str | None:
    """Return the pandas name for the type of a field's values, for the types that affect the encoding."""
    if value_type := (field.metadata or {}).get(VALUE_TYPE_KEY):
        return str(value_type.decode())
    if pa.types.is_duration(field.type):
        return "timedelta64"
    if pa.types.is_floating(field.type):
        return "floating"
    return "string" if is_string_type(field.type) else None


def get_declared_type(data_type: Any) -> ColumnType | None:
    """Return the column type that an Arrow type implies, or None if it must be inferred from the values."""
    if pa.types.is_integer(data_type) or pa.types.is_floating(data_type) or pa.types.is_decimal(data_type):
        return "number"
    if pa.types.is_timestamp(data_type) or pa.types.is_date(data_type):
        return "date"
    return "category" if pa.types.is_dictionary(data_type) else None


def convert_to_castable(array: Any, name: str, origin: str) -> Any:
    """Convert `array` to a type that Arrow can cast to strings. Durations become seconds."""
    data_type = array.type
    if pa.types.is_duration(data_type):
        return pa.array(array.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s"), from_pandas=True)
    element_type = getattr(data_type, "value_type", None)
    if isinstance(data_type, pa.BaseExtensionType) or isinstance(element_type, pa.BaseExtensionType):
        # Such as pandas' periods, and the intervals that `pandas.cut` returns.
        texts = pa.array(array.to_pandas().astype("string"), pa.string(), from_pandas=True)
        return texts.dictionary_encode() if pa.types.is_dictionary(data_type) else texts
    if pa.types.is_nested(data_type):
        raise InputError(
            f"column {name!r} of {origin} holds {data_type}, which cannot be a feature; add it to data.drop"
        )
    if (
        pa.types.is_binary(data_type)
        or pa.types.is_large_binary(data_type)
        or pa.types.is_fixed_size_binary(data_type)
    ):
        try:
            return array.cast(pa.string())
        except pa.ArrowInvalid:
            raise InputError(
                f"column {name!r} of {origin} holds bytes, which cannot be a feature; add it to data.drop"
            ) from None
    return array


def encode_dictionary(array: Any) -> Any:
    """Convert `array` to dictionary-encoded strings, with "" for null."""
    return array.cast(pa.string()).fill_null("").dictionary_encode()
