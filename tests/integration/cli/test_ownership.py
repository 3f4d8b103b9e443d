"""kubetune deletes or replaces only what it wrote, writes atomically, and reports the model that it has."""

import json
import os
import resource
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from functools import partial

import pytest

import kubetune
from kubetune_core.artifacts.run_directory import write_results
from kubetune_core.storage import open_storage
from kubetune_core.storage.base import Lease
from tests.support.command import invoke_kubetune, run_kubetune, start_kubetune
from tests.support.project import Project
from tests.support.waiting import wait_until
from tests.support.worker_threads import use_worker_threads

QUIET = {"workers": 1, "progress": False}


@use_worker_threads()
def test_the_model_directory_has_the_best_trials_files_and_the_users_own(tmp_path):
    def objective(trial):
        if trial.params["x"] > 1:
            (trial.folder / "checkpoints").mkdir()
            (trial.folder / f"checkpoints/{trial.params['x']}.txt").touch()
            (trial.folder / "weights.txt").write_text(str(trial.params["x"]))
        return trial.params["x"]

    def list_model_files():
        return {path.name: path.read_text() for path in model_directory.rglob("*") if path.is_file()}

    run = partial(kubetune.tune, objective, space={"x": [3, 2, 1]}, out=tmp_path / "run", **QUIET)
    run = partial(run, algorithm="random", search={"start_with": [{"x": 3}, {"x": 2}, {"x": 1}]})
    model_directory = run(trials=1).folder / "model"
    (model_directory / "notes.txt").write_text("mine")
    (model_directory / "weights.txt").write_text("edited")
    user_files = {"notes.txt": "mine", "weights.txt.backup-1": "edited"}
    run(trials=2)
    assert list_model_files() == user_files | {"2.txt": "", "weights.txt": "2"}
    assert run(trials=3).best_params == {"x": 1}
    assert list_model_files() == user_files and not (model_directory / "checkpoints").exists()


@pytest.mark.parametrize("name", ["run.db", "run.party-a.db", "workers.log", "result.json"])
def test_a_directory_with_a_foreign_file_is_refused_and_untouched(name, finished_run, tmp_path):
    if name.endswith(".db"):
        with closing(sqlite3.connect(tmp_path / name)) as database:
            database.executescript("CREATE TABLE state (version); INSERT INTO state VALUES (1)")
    else:
        (tmp_path / name).write_text("mine")
    content = (tmp_path / name).read_bytes()
    for overwrite in (False, True):
        with pytest.raises(kubetune.InputError, match=name):
            kubetune.tune(finished_run / "train.csv", target="z", out=tmp_path, overwrite=overwrite, **QUIET)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {name: content}


@pytest.mark.parametrize(
    "name", ["parts/first.csv", "run/run.db", "run/evaluations.csv", "run/model/model.ubj", "link.csv"]
)
def test_predict_refuses_to_overwrite_an_input_or_a_file_of_the_run(name, directory):
    (directory / "link.csv").symlink_to(directory / "parts/first.csv")
    content = (directory / name).read_bytes()
    for source in ("parts", "parts/*.csv"):
        arguments = ["predict", directory / "run", directory / source, "--out", directory / name]
        assert "would overwrite" in invoke_kubetune(*arguments, exit_code=2)
    assert (directory / name).read_bytes() == content


@pytest.mark.parametrize("name", ["parts/first.csv", "run/run.db"])
def test_report_refuses_to_overwrite_the_training_data_or_the_database(name, finished_run):
    content = (finished_run / name).read_bytes()
    arguments = ["report", finished_run / "run", "--html", finished_run / name]
    assert "would overwrite" in invoke_kubetune(*arguments, exit_code=2)
    assert (finished_run / name).read_bytes() == content


def test_a_failed_write_leaves_the_previous_predictions(directory):
    output_path = directory / "output/predictions.csv"
    output_path.parent.mkdir()
    output_path.write_text("previous")
    arguments = ["predict", directory / "run/model", directory / "train.csv", "--out", output_path]
    limit_file_size = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (4096, 4096))
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    (directory / "run/run.db").unlink()
    output = run_kubetune(*arguments, exit_code=1, preexec_fn=limit_file_size, env=environment)
    assert output == f"error: cannot write {output_path}: File too large\n"
    assert list(output_path.parent.iterdir()) == [output_path] and output_path.read_text() == "previous"


def test_the_best_parameters_are_the_saved_models_until_a_better_trial_is_refitted(directory):
    saved = kubetune.load(directory / "run")
    with open_storage(directory / "run") as storage:
        record = storage.update_experiment(lambda record: record.replace(state="Running", stop_reason=None))
        storage.record_heartbeat("killed", next(iter(storage.get_statistics().workers.values())), 10)
        trial = storage.claim_trial(Lease("killed", "token"), record.version, 99)
        better = storage.get_statistics().incumbent.replace(
            trial=trial.number, params={"eta": 0.123}, score=1.0, loss=-1.0
        )
        storage.append_evaluation(Lease("killed", "token"), better)
        storage.deregister_worker("killed")
    loaded = kubetune.load(directory / "run")
    assert (loaded.best_params, loaded.holdout_score) == (saved.best_params, saved.holdout_score)
    report = json.loads(invoke_kubetune("report", directory / "run", "--json"))
    assert report["state"] == "Stopped" and "Trial 2 scores better" in report["warnings"][-1]


@use_worker_threads()
def test_a_result_refuses_to_predict_after_an_extension_has_saved_another_trials_model(directory):
    unused_result, used_result = kubetune.load(directory / "run"), kubetune.load(directory / "run")
    expected = list(used_result.predict(directory / "train.csv"))
    options = {"target": "y", "budget": 5, "algorithm": "random", **QUIET}
    extended = kubetune.tune(directory / "parts", trials=30, out=directory / "run", **options)
    assert extended.best_params != unused_result.best_params
    with pytest.raises(kubetune.KubetuneError, match=r"extended or overwritten.*kubetune\.load"):
        unused_result.predict(directory / "train.csv")
    assert list(used_result.predict(directory / "train.csv")) == expected
    assert len(extended.predict(directory / "train.csv")) == len(expected)


def test_a_directory_with_other_results_is_not_replaced_by_a_servers_run(directory, redis_url):
    project = Project(directory, redis_url)
    (directory / "run").rename(project.output_directory)
    assert "holds results that" in invoke_kubetune(*project.run_arguments, exit_code=2)
    assert project.read_result()["trials"] == 2


def test_a_model_that_was_committed_but_not_written_is_written_when_the_run_is_read(directory):
    expected = kubetune.load(directory / "run").predict(directory / "train.csv")
    with open_storage(directory / "run") as storage:
        committed = storage.get_experiment()
        storage.compare_and_swap_experiment(committed.replace(final_result=None))
        write_results(storage, directory / "run")
        assert not (directory / "run/model").exists()
        storage.update_experiment(lambda record: record.replace(final_result=committed.final_result))
    assert list(kubetune.load(directory / "run").predict(directory / "train.csv")) == list(expected)


@pytest.mark.parametrize("name", [".model-files.json", "model/manifest.json", "model/model.ubj"])
def test_repeating_a_run_repairs_a_truncated_file(name, directory):
    expected = kubetune.load(directory / "run").predict(directory / "train.csv")
    (directory / "run" / name).write_bytes((directory / "run" / name).read_bytes()[:10])
    kubetune.tune(
        directory / "train.csv",
        target="y",
        trials=1,
        budget=5,
        algorithm="random",
        out=directory / "run",
        **QUIET,
    )
    assert list(kubetune.load(directory / "run").predict(directory / "train.csv")) == list(expected)


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_during_tune_leaves_no_copy_of_the_table(signal_number, finished_run, tmp_path):
    temporary_directory = tmp_path / "temporary"
    temporary_directory.mkdir()
    code = "import sys, kubetune, pandas; kubetune.tune(pandas.read_csv(sys.argv[1]), target='y', workers=1)"
    with subprocess.Popen(
        [sys.executable, "-c", code, finished_run / "train.csv"],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(temporary_directory)},
    ) as process:
        wait_until(lambda: list(tmp_path.glob("runs/*/workers.log")), 90)
        assert list(temporary_directory.rglob("*.parquet"))
        process.send_signal(signal_number)
    assert process.returncode == -signal_number
    wait_until(lambda: not list(temporary_directory.rglob("*.parquet")))


def test_control_characters_in_an_exception_do_not_reach_the_terminal(tmp_path):
    def objective(trial):
        print("\x1b]0;title\x07")
        raise ValueError("\x1b[2Jcleared\x9b")

    with pytest.raises(kubetune.KubetuneError) as raised:
        kubetune.tune(objective, space={"x": [1]}, algorithm="random", out=tmp_path / "run", **QUIET)
    log = (tmp_path / "run/workers.log").read_text()
    assert r"\x1b[2Jcleared\x9b" in str(raised.value) and r"\x1b]0;title\x07" in log
    for text in (str(raised.value), invoke_kubetune("report", tmp_path / "run"), log):
        assert not {"\x1b", "\x07", "\x9b"} & set(text)


def test_a_run_reads_its_store_from_the_environment_and_survives_a_closed_pipe(tmp_path, redis_url):
    project = Project(tmp_path)
    with start_kubetune(
        *project.run_arguments, "--trials", 3, env=os.environ | {"KUBETUNE_STORE": redis_url}
    ) as process:
        process.stdout.close()
    assert process.returncode == 0 and (project.output_directory / "model/model.ubj").exists()
    with open_storage(redis_url, project.name) as storage:
        assert storage.get_statistics().trial_count == 3


def test_no_workers_and_no_server_is_refused(finished_run, tmp_path):
    with pytest.raises(kubetune.InputError, match=r"workers\.count is 0"):
        kubetune.tune(finished_run / "train.csv", target="y", workers=0, out=tmp_path / "run")
