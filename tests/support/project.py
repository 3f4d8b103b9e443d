"""A small experiment for the `kubetune` command."""

import json
import uuid
from contextlib import contextmanager, suppress

import pandas as pd
import psutil

from kubetune_core.errors import KubetuneError
from kubetune_core.experiment.summary import read_summary
from kubetune_core.storage import open_storage
from tests.support.command import start_kubetune
from tests.support.tables import make_table
from tests.support.waiting import wait_until


class Project:
    """A table and an experiment file in the directory `root`. `server` is a Redis URL, or None for SQLite."""

    def __init__(self, root, server=None, **fields):
        self.name = f"t{uuid.uuid4().hex}"
        self.experiment_file = root / "e.yaml"
        self.output_directory = root / "out"
        self.data_file = root / "t.csv"
        self.location = server or self.output_directory
        self.run_arguments = ["run", self.experiment_file, "--out", self.output_directory]
        if server:
            self.run_arguments += ["--store", server]
        make_table().to_csv(self.data_file, index=False)
        self.write_spec(**fields)

    def write_spec(self, **fields):
        spec = {
            "data": {"source": "t.csv", "target": "y"},
            "search": {"algorithm": "asha", "budget": {"min": 3, "max": 27}},
            "workers": {"count": 1},
        }
        self.experiment_file.write_text(json.dumps({"metadata": {"name": self.name}, "spec": spec | fields}))

    def read_summary(self):
        """Return the summary, or None if the experiment cannot be read yet."""
        with suppress(KubetuneError), open_storage(self.location, self.name) as storage:
            return read_summary(storage)

    def count_evaluations(self):
        summary = self.read_summary()
        return summary.evaluations if summary else 0

    def wait_for_progress(self):
        initial_count = self.count_evaluations()
        wait_until(lambda: self.count_evaluations() > initial_count + 5, 90, "more evaluations")

    @contextmanager
    def run_in_background(self, *flags):
        with start_kubetune(*self.run_arguments, "--time", "10m", *flags) as process:
            try:
                self.wait_for_progress()
                yield process
            finally:
                process.kill()

    def read_result(self):
        return json.loads((self.output_directory / "result.json").read_text())

    def assert_each_evaluation_counts_once(self):
        evaluations = pd.read_csv(self.output_directory / "evaluations.csv")
        assert len(evaluations) == self.read_result()["evaluations"]
        assert not evaluations.duplicated(["trial", "stage"]).any()
        with open_storage(self.output_directory, self.name) as storage:
            unfinished_numbers = {trial.number for trial in storage.get_unfinished_trials()}
        assert set(range(evaluations["trial"].max())) <= set(evaluations["trial"]) | unfinished_numbers


def have_exited(processes):
    def is_running(process):
        with suppress(psutil.NoSuchProcess):
            return process.status() != psutil.STATUS_ZOMBIE

    return not any(map(is_running, processes))
