"""The comparison in mlr3's report "Asynchronous Optimization Runtime Benchmarks", at this machine's size.

python -m benchmarks.mlr3_report DATA_DIRECTORY WORK_DIRECTORY [--seconds 75] [--workers N]

The runs stay in the work directory, so an interrupted benchmark resumes.
"""

import argparse
import os
from pathlib import Path

import pandas as pd

from benchmarks.reference import make_reference_spec, read_result, start_run


def make_specs(data, workers):
    return {
        "random": make_reference_spec(data, "random"),
        # The report's initial design has 2,000 points for 1,280 workers.
        "adbo": make_reference_spec(data, "adbo", adbo={"startPoints": 2 * workers}),
        "asha": make_reference_spec(data, "asha", hotStart=False),
        "asha-hot": make_reference_spec(data, "asha"),
    }


def format_totals(result):
    return {
        "utilization": f"{result['utilization']:.1%}",
        "worker seconds": round(result["workerSeconds"]),
        "configurations": result["trials"],
        "evaluations": result["evaluations"],
        "evaluations a minute": round(60 * result["evaluations"] / result["seconds"], 1),
    }


def format_final_configuration(result):
    best = result["best"]
    scores = {
        "rounds": best["budget"],
        "CV AUC": f"{best['score']:.4f}",
        "holdout AUC": f"{best['holdout']:.4f}",
    }
    return {name: f"{value:.3g}" for name, value in best["params"].items()} | scores


def format_stage_runtimes(result):
    return {
        f"{stage['budget']} rounds": f"{stage['evaluations']} x {stage['meanSeconds']:.3f} s"
        for stage in result["stages"]
    }


def format_time_shares(result):
    return {activity: f"{fraction:.2%}" for activity, fraction in result["timeShares"].items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--seconds", type=float, default=75)
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    results = {}
    for name, spec in make_specs(arguments.data, arguments.workers).items():
        run_directory = arguments.work / name
        assert (
            start_run(spec, run_directory, "--workers", arguments.workers, "--time", arguments.seconds).wait()
            == 0
        )
        results[name] = read_result(run_directory)
    for title, format_column, names in (
        ("Utilization, totals and rates", format_totals, results),
        ("Final configurations", format_final_configuration, results),
        ("Runtimes per stage", format_stage_runtimes, ["asha", "asha-hot"]),
        ("ADBO's time shares", format_time_shares, ["adbo"]),
    ):
        table = pd.DataFrame({name: format_column(results[name]) for name in names}, dtype=object)
        print(f"{title}\n{table.to_string()}\n")


if __name__ == "__main__":
    main()
