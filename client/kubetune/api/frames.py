"""Write a DataFrame to a file that gives the workers the same table."""

from pathlib import Path

import pandas as pd
from pyarrow.parquet import write_table

from kubetune_worker.data.io.frames import convert_frame


def write_frame(frame: pd.DataFrame, file: Path) -> None:
    write_table(convert_frame(frame), file, compression="none")
