"""Predict from a run's model directory with pandas and XGBoost alone.

python predict_without_kubetune.py runs/NAME/model rows.csv

It expects plain spellings: numbers with a decimal point and perhaps a unit, and times as 22:45 or 22:45:10.
"""

import json
import sys
from bisect import bisect_right
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import xgboost


def date_part(values: pd.Series, column: dict) -> pd.Series:
    dates = pd.to_datetime(values, utc=True, dayfirst=bool(column["dayFirst"]))
    if column["part"] == "time":
        return (dates - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)
    return getattr(dates.dt, column["part"].replace("weekday", "day_of_week"))


def parse_numbers(values: pd.Series, column: dict) -> pd.Series:
    if column.get("timeFormat") and values.dtype.kind not in "iuf":
        if values.dtype.kind != "m":
            complete = r"0:\g<0>" if column["timeFormat"] == "minutes:seconds" else r"\g<0>:00"
            values = values.astype("string").str.replace(r"^\d+:[\d.]+$", complete, regex=True)
        return pd.to_timedelta(values).dt.total_seconds()
    if column.get("unit") is not None and values.dtype.kind not in "iuf":
        parts = values.str.extract(r"^\s*([-+]?[\d.,]+)\s*(.*?)\s*$")
        numbers = parts[0].str.replace(",", "").astype(float)
        has_unit = parts[1].isin([column["unit"]]) | parts[1].str.casefold().isin(
            [column["unit"], column["unit"] + "s"]
        )
        return numbers.where(
            has_unit | ((parts[1] == "") & (column["name"] == column["quantity"]) & (numbers == 0))
        )
    return values


def scale_number(value: float | str, scaling: dict) -> float:
    """Fractions are exact, also for integers with more digits than a float holds."""
    if not np.isfinite(float(value)):
        return np.nan
    exact, knots = Fraction(value), scaling["knots"]
    if not knots:
        return float((exact - Fraction(scaling["offset"])) / Fraction(scaling["scale"]))
    index = min(max(bisect_right(knots, exact), 1), len(knots) - 1)
    lower, upper = Fraction(knots[index - 1]), Fraction(knots[index])
    return index + float(min(max((exact - lower) / (upper - lower), 0), 1))


def predict(directory: Path, table: pd.DataFrame) -> np.ndarray:
    described = json.loads((directory / "preprocessing.json").read_bytes())

    def normalize_labels(labels: pd.Series) -> pd.Series:
        labels = labels.astype("string").str.strip().str.replace(r"^(-?\d+)\.0*$", r"\1", regex=True)
        return labels if described["read"]["caseSensitive"] else labels.str.casefold()

    features = []
    for column in described["columns"]:
        values = table[column["date"] or column.get("quantity") or column["name"]]
        if column["kind"] == "number":
            values = date_part(values, column) if column["part"] else parse_numbers(values, column)
            if scaling := column.get("scaling"):
                values = pd.Series(
                    [np.nan if pd.isna(it) else scale_number(it, scaling) for it in values.tolist()]
                )
            features.append(values.astype("float32").replace([np.inf, -np.inf], np.nan))
            continue
        # -1 stands for a missing or unseen category, and picks the last row of an impact table.
        codes = pd.Index(normalize_labels(pd.Series(column["levels"]))).get_indexer(normalize_labels(values))
        features.append(
            np.array(column["impact"])[codes] if "impact" in column else np.where(codes < 0, np.nan, codes)
        )
    raw = xgboost.Booster(model_file=directory / "model.ubj").inplace_predict(np.column_stack(features))
    if "target_scale" in described:
        return raw.astype("float64") * described["target_scale"] + described["target_offset"]
    return raw


if __name__ == "__main__":
    np.savetxt(sys.stdout, predict(Path(sys.argv[1]), pd.read_csv(sys.argv[2])), delimiter=",", fmt="%.8g")
