from pathlib import Path

import numpy as np
import pandas as pd

from kubetune_worker.data.io.frames import iter_frame_batches
from kubetune_worker.data.io.table import Table
from kubetune_worker.data.loading import build_dataset


def make_table(task="binary", row_count=400, seed=0):
    """Return a DataFrame of numbers and a category, both with missing values, and a target `y` that depends on them."""
    rng = np.random.default_rng(seed)
    effects = {"red": -1.5, "green": 0.0, "blue": 1.5}
    table = pd.DataFrame({"a": rng.normal(size=row_count), "b[0]<1": rng.normal(size=row_count)})
    table["colour"] = rng.choice(list(effects), row_count)
    signal = 2 * table["a"] + table["colour"].map(effects) + rng.normal(size=row_count) / 2
    table["y"] = {
        "binary": np.where(signal > 0.8, "yes", "no"),
        "multiclass": np.digitize(signal, [-1, 1]) * 3 - 1,
        "regression": signal,
    }[task]
    table.loc[::17, "b[0]<1"] = table.loc[::23, "colour"] = None
    return table


def build_frame_dataset(frame, spec, holdout=None):
    """Build the dataset of `spec` from `frame` instead of `data.source`."""
    table = Table(iter_frame_batches(frame, "the data frame"), "the data frame", spec.data.read)
    return build_dataset(table, spec, Path(), (), holdout)
