"""Load time and memory on a large table: 45 numeric columns, 5 of categories, and a binary target.

python benchmarks/large_table.py DIRECTORY load    # time and peak memory of loading, by size and format
python benchmarks/large_table.py DIRECTORY tune    # peak memory of a worker over a whole run

The tables are written to DIRECTORY once, and take 5 GB at the default sizes.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

NUMERIC_COLUMN_COUNT, CATEGORY_COLUMN_COUNT = 45, 5
BLOCK_ROW_COUNT = 100_000

LOAD_SCRIPT = """
import sys, time
from pathlib import Path
from kubetune_core.spec import parse_spec
from kubetune_worker.data.loading import load_dataset
start = time.perf_counter()
load_dataset(parse_spec({"data": {"source": sys.argv[1], "target": "y"}}), Path())
print(time.perf_counter() - start)
"""


def make_block(seed: int, missing: float) -> pa.Table:
    rng = np.random.default_rng(seed)
    numbers = rng.normal(size=(NUMERIC_COLUMN_COUNT, BLOCK_ROW_COUNT)).round(4)
    levels = pa.array([f"level {level}" for level in range(20)])
    signal = numbers[0] * numbers[1] + numbers[2] + rng.normal(size=BLOCK_ROW_COUNT)
    return pa.table(
        {
            f"n{index}": pa.array(values, mask=rng.random(BLOCK_ROW_COUNT) < missing)
            for index, values in enumerate(numbers)
        }
        | {
            f"c{index}": levels.take(rng.integers(len(levels), size=BLOCK_ROW_COUNT))
            for index in range(CATEGORY_COLUMN_COUNT)
        }
        | {"y": np.where(signal > 1, "yes", "no")}
    )


def ensure_table_file(directory: Path, row_count: int, suffix: str, missing: float) -> Path:
    path = directory / f"{row_count}-{missing:g}.{suffix}"
    if not path.exists():
        directory.mkdir(parents=True, exist_ok=True)
        writer = pyarrow.csv.CSVWriter if suffix == "csv" else pyarrow.parquet.ParquetWriter
        with writer(directory / "unfinished", make_block(0, missing).schema) as file:
            for seed in range(row_count // BLOCK_ROW_COUNT):
                file.write_table(make_block(seed, missing))
        (directory / "unfinished").rename(path)
    return path


def measure_program(*arguments: str) -> tuple[str, int]:
    """Run Python, and return its output and the peak resident memory of the largest of its processes."""
    process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE, text=True)
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{output}\nThe program failed.")
    return output, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def format_memory(peak_bytes: int, row_count: int) -> str:
    float32_bytes = 4 * row_count * (NUMERIC_COLUMN_COUNT + CATEGORY_COLUMN_COUNT)
    return f"{peak_bytes / 1e6:,.0f} MB | {peak_bytes / float32_bytes:.2f}"


def benchmark_loading(options: argparse.Namespace) -> None:
    print(
        "| format | rows | load | per million rows | peak memory | over float32 size |\n|---|--:|--:|--:|--:|--:|"
    )
    for suffix in options.formats:
        for row_count in options.rows:
            path = ensure_table_file(options.directory, row_count, suffix, options.missing)
            runs = [measure_program("-c", LOAD_SCRIPT, str(path)) for _ in range(options.repeats)]
            seconds = statistics.median(float(output) for output, _ in runs)
            peak_bytes = max(run_peak_bytes for _, run_peak_bytes in runs)
            print(
                f"| {suffix} | {row_count:,} | {seconds:.1f} s | {seconds / row_count * 1e6:.2f} s | "
                f"{format_memory(peak_bytes, row_count)} |"
            )


def benchmark_tuning(options: argparse.Namespace) -> None:
    row_count = max(options.rows)
    path = ensure_table_file(options.directory, row_count, options.formats[0], options.missing)
    spec = {
        "data": {"source": str(path.absolute()), "target": "y"},
        "stop": {"trials": options.trials},
        "search": {"algorithm": "asha", "budget": {"min": 3, "max": 9}},
        "workers": {"count": 1, "resources": {"requests": {"cpu": options.threads}}},
    }
    with TemporaryDirectory() as temporary_directory:
        file = Path(temporary_directory, "large.yaml")
        file.write_text(json.dumps({"metadata": {"name": "large"}, "spec": spec}))
        start = time.perf_counter()
        _, peak_bytes = measure_program(
            "-m", "kubetune", "run", str(file), "--out", f"{temporary_directory}/run"
        )
        result = json.loads(Path(temporary_directory, "run", "result.json").read_bytes())
    print(
        "| rows | evaluations | holdout AUC | whole run | peak memory | over float32 size |\n|--:|--:|--:|--:|--:|--:|"
    )
    print(
        f"| {row_count:,} | {result['evaluations']} | {result['best']['holdout']:.3f} | "
        f"{time.perf_counter() - start:.0f} s | {format_memory(peak_bytes, row_count)} |"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("directory", type=Path)
    parser.add_argument("command", choices=["load", "tune"])
    parser.add_argument("--rows", type=int, nargs="+", default=[500_000, 1_500_000, 5_000_000])
    parser.add_argument("--formats", nargs="+", choices=["parquet", "csv"], default=["parquet", "csv"])
    parser.add_argument("--missing", type=float, default=0, help="the fraction of numbers that are missing")
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--trials", type=int, default=3)
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    {"load": benchmark_loading, "tune": benchmark_tuning}[arguments.command](arguments)
