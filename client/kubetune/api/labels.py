"""Convert a model's labels, which are stored as text, back to the type that they had in training."""

import json
from collections.abc import Callable
from datetime import date, time
from decimal import Decimal
from typing import Any, Literal

import pandas as pd


def restore_labels(labels: list[str], label_type: str | None) -> list[Any]:
    """Without a known `label_type`, labels are numbers or booleans if all are, as pandas reads them from a file."""
    parse = _PARSERS.get(label_type or "", _parse_scalar)
    try:
        values = [parse(label) for label in labels]
    except ValueError:
        return labels
    # Labels such as 0.1 and 0.10 are different classes.
    return values if len(set(values)) == len(values) else labels


def _parse_scalar(label: str) -> Any:
    value = json.loads(label.lower().removeprefix("+"))
    if not isinstance(value, int | float) or abs(value) == float("inf"):
        raise ValueError(f"expected a finite number or a boolean, got {label!r}")
    return value


def _parse_interval(label: str) -> Any:
    sides: dict[str, Literal["left", "right", "both", "neither"]]
    sides = {"(]": "right", "[)": "left", "[]": "both", "()": "neither"}
    left, right = pd.to_numeric(label[1:-1].split(", ")).tolist()
    return pd.Interval(left, right, sides[label[0] + label[-1]])


def _parse_timedelta(label: str) -> Any:
    # A column of durations is read as seconds, and a categorical one as text.
    return pd.Timedelta(label) if "day" in label else pd.Timedelta(seconds=float(label))


_PARSERS: dict[str, Callable[[str], Any]] = {
    "string": str,
    "bytes": str.encode,
    "decimal": Decimal,
    "date": date.fromisoformat,
    "time": time.fromisoformat,
    "datetime": pd.Timestamp,
    "datetime64": pd.Timestamp,
    "timedelta64": _parse_timedelta,
    "period": pd.Period,
    "interval": _parse_interval,
}
