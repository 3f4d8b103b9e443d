"""Measure the wall time of each command and call, on a small and a large table.

python -m benchmarks.commands DATA_DIRECTORY
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

TABLES = ("german-credit.csv.gz", "skin.csv.gz")
_IMPORT = "import kubetune, pandas; table = pandas.read_csv(sys.argv[1]); "


def build_steps(table):
    def build_command(*arguments):
        return ["-m", "kubetune", *arguments]

    def build_call(code):
        return ["-c", f"import sys; {_IMPORT}{code}", table]

    return {
        "`--help`": build_command("--help"),
        "`validate`": build_command("validate", table, "--target", "class"),
        "`run --time 2s`": build_command("run", table, "--target", "class", "--time", "2s", "--out", "run"),
        "`report`": build_command("report", "run"),
        "`report --html`": build_command("report", "run", "--html", "report.html"),
        "`predict`, every row": build_command("predict", "run", table, "--out", "predictions.csv"),
        "`tune(frame, time=2)`": build_call("kubetune.tune(table, target='class', time=2)"),
        "`load(run).predict(frame)`": build_call("kubetune.load('run').predict(table)"),
    }


def measure_steps(table):
    with TemporaryDirectory() as directory:
        for name, arguments in build_steps(table).items():
            start_time = time.monotonic()
            subprocess.run([sys.executable, *arguments], cwd=directory, check=True, capture_output=True)
            yield name, f"{time.monotonic() - start_time:.1f} s"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data.absolute()
    columns = [dict(measure_steps(data / file)) for file in TABLES]
    print(f"| | {' | '.join(TABLES)} |\n|---|--:|--:|")
    for name in columns[0]:
        print(f"| {name} | {' | '.join(column[name] for column in columns)} |")


if __name__ == "__main__":
    main()
