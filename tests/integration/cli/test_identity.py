"""A run is resumed or reported only for the same spec, data, code and libraries."""

import json
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
import xgboost

import kubetune
from kubetune_core.storage import open_storage
from tests.support.command import invoke_kubetune
from tests.support.project import Project
from tests.support.tables import make_table
from tests.support.worker_threads import use_worker_threads

QUIET = {"workers": 1, "progress": False}
TABLE_OPTIONS = {"target": "y", "budget": 5, "algorithm": "random", **QUIET}


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def repeat_run(directory, **options):
    return kubetune.tune(
        directory / "parts", out=directory / "run", **{"trials": 2, **TABLE_OPTIONS, **options}
    )


@use_worker_threads()
def test_the_same_data_by_another_path_is_reported_and_extended(directory, finished_run):
    assert repeat_run(directory).best_params == kubetune.load(finished_run / "run").best_params
    (directory / "parts/first.csv").rename(directory / "parts/renamed.csv")
    assert repeat_run(directory, trials=3).summary.trials == 3


@pytest.mark.parametrize(
    ("file_name", "make_rows", "message"),
    [
        ("first.csv", lambda table: table[:300], r"300 rows, was 400"),
        ("first.csv", lambda table: table.assign(a=table["a"] + 1), r"still 400 rows, with other values"),
        ("second.csv", lambda table: table[:50], r"450 rows, was 400"),
    ],
)
def test_a_finished_run_refuses_changed_data_and_stays_untouched(directory, file_name, make_rows, message):
    make_rows(make_table()).to_csv(directory / "parts" / file_name, index=False)
    original_files = read_files(directory / "run")
    with pytest.raises(kubetune.InputError, match=f"data.source .*{message}.*overwrite=True"):
        repeat_run(directory)
    assert read_files(directory / "run") == original_files


@use_worker_threads()
def test_overwrite_starts_again_but_only_once_the_input_loads(directory):
    make_table()[:300].to_csv(directory / "parts/first.csv", index=False)
    (directory / "run/model/notes.txt").write_text("mine")
    original_files = read_files(directory / "run")
    with pytest.raises(kubetune.InputError, match="has changed"):
        repeat_run(directory, force_resume=True)
    with pytest.raises(kubetune.InputError, match="no column 'z'"):
        repeat_run(directory, target="z", overwrite=True)
    assert read_files(directory / "run") == original_files

    previous_result = kubetune.load(directory / "run")
    result = repeat_run(directory, trials=1, overwrite=True)
    with pytest.raises(kubetune.KubetuneError, match="extended or overwritten"):
        previous_result.predict(directory / "train.csv")
    assert (result.summary.data.rows, result.summary.trials) == (300, 1)
    assert (directory / "run/model/notes.txt").read_text() == "mine"
    assert len((directory / "run/model/holdout_rows.txt").read_text().split()) == 60


def test_another_feature_release_of_the_library_is_refused_unless_forced(directory, monkeypatch):
    version = xgboost.__version__
    assert json.loads((directory / "run/result.json").read_text())["versions"] == {"xgboost": version}
    monkeypatch.setattr(xgboost, "__version__", version.rpartition(".")[0] + ".99")
    repeat_run(directory)
    monkeypatch.setattr(xgboost, "__version__", "2.0.0")
    with pytest.raises(kubetune.InputError, match=f"xgboost has changed from version {version} to 2.0.0"):
        repeat_run(directory)
    assert "xgboost has changed" in repeat_run(directory, force_resume=True).summary.warnings[-1]
    # The worker's process has the installed version, and refuses too.
    with pytest.raises(kubetune.InputError, match=f"from version 2.0.0 to {version}"):
        repeat_run(directory, trials=3)


def test_a_url_is_stored_without_its_secrets_and_resumes_with_new_ones(directory):
    requested_paths = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requested_paths.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=directory)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for trial_count, secret in enumerate(["first-secret", "second-secret"], start=1):
            url = f"http://ann:{secret}@127.0.0.1:{server.server_port}/parts/first.csv?signature={secret}"
            requested_paths.clear()
            result = kubetune.tune(url, trials=trial_count, out=directory / "remote", **TABLE_OPTIONS)
            assert result.summary.trials == trial_count
            assert set(requested_paths) == {f"/parts/first.csv?signature={secret}"}
            assert not any(b"-secret" in content for content in read_files(result.folder).values())
        server.shutdown()


def test_a_second_user_of_a_server_is_refused_during_and_after_the_first_run(tmp_path, redis_url):
    (tmp_path / "first").mkdir()
    (tmp_path / "second").mkdir()
    first, second = Project(tmp_path / "first", redis_url), Project(tmp_path / "second", redis_url)
    second.name = first.name
    second.write_spec()
    make_table()[:300].to_csv(second.data_file, index=False)
    with first.run_in_background() as process:
        assert "another kubetune run is using" in invoke_kubetune(
            *second.run_arguments, "--time", "1s", exit_code=2
        )
        with open_storage(redis_url, first.name) as storage:
            record = storage.get_experiment()
        assert (record.state, record.spec.stop.time) == ("Running", 600)
        process.terminate()
        assert process.wait() == 0
    output = invoke_kubetune(*second.run_arguments, "--time", "10m", exit_code=2)
    assert "300 rows, was 400" in output and "--overwrite" in output and not second.output_directory.exists()


@use_worker_threads()
def test_a_changed_helper_module_is_refused_unless_forced(tmp_path):
    (tmp_path / "helper.py").write_text("OPTIMUM = 2")
    (tmp_path / "train.py").write_text(
        "import time\nSTART_TIME = time.time()\n"
        "def objective(trial):\n    import helper\n"
        "    return (trial.params['x'] - helper.OPTIMUM) ** 2 + 0 * START_TIME"
    )
    spec = {"learner": {"type": "function", "function": "train:objective"}, "search": {"algorithm": "random"}}
    spec["space"] = {"x": {"type": "float", "low": 0, "high": 9}}
    (tmp_path / "e.yaml").write_text(json.dumps({"metadata": {"name": "e"}, "spec": spec}))
    run = partial(kubetune.tune, tmp_path / "e.yaml", out=tmp_path / "run", **QUIET)
    run(trials=1)
    run(trials=1)
    (tmp_path / "helper.py").write_text("OPTIMUM = 7.5")
    with pytest.raises(
        kubetune.InputError, match=r"code has changed, in module helper\. .*force_resume=True"
    ):
        run(trials=2)
    summary = run(trials=2, force_resume=True).summary
    assert summary.trials == 2 and "after 1 trials although" in summary.warnings[0]


def test_a_scripts_function_sees_the_callers_module_state_and_can_use_a_process_pool(tmp_path):
    (tmp_path / "settings.py").write_text("OFFSET = 0\nclass Goals:\n    values = [0]")
    (tmp_path / "main.py").write_text(
        """
import functools
import multiprocessing
import kubetune
import settings

def square(value):
    return value * value

@functools.cache
def compute_factorial(value):
    return value * compute_factorial(value - 1) if value else 1

def objective(trial):
    assert compute_factorial(3) == 6
    with multiprocessing.get_context(trial.params["method"]).Pool(1) as pool:
        return sum(pool.map(square, [1, 2])) + settings.OFFSET + settings.Goals.values[0]

def run():
    space = {"method": ["fork", "forkserver", "spawn"]}
    return kubetune.tune(objective, space=space, algorithm="grid", out="run", progress=False)

settings.OFFSET, settings.Goals.values = 10, [100]
print(run().evaluations["score"].tolist())
settings.Goals.values.append(1)
try:
    run()
except kubetune.InputError as error:
    print(error)
"""
    )
    output = subprocess.check_output([sys.executable, "main.py"], cwd=tmp_path, text=True)
    assert output.startswith("[115.0, 115.0, 115.0]\n") and "changed, in settings.Goals.values" in output
