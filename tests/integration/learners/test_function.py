import json
import textwrap
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from kubetune_core.artifacts.run_directory import write_results
from kubetune_core.errors import InputError
from kubetune_core.spec import parse_spec
from kubetune_core.storage import open_storage
from kubetune_worker.learners.base import LearnerConfig
from kubetune_worker.learners.registry import make_learner
from tests.support.command import start_kubetune
from tests.support.runs import UNIT_INTERVAL, create_experiment
from tests.support.waiting import wait_until

FUNCTION = {"type": "function", "function": "user_module:objective"}


def make_grid_spec(values, **learner):
    space = {"case": {"type": "choice", "values": list(values)}}
    return {"learner": FUNCTION | learner, "space": space, "search": {"algorithm": "grid"}}


def has_exited(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_the_state_and_directory_persist_between_stages_and_the_best_directory_is_the_model(
    run_search, tmp_path
):
    code = """
        print("loaded", file=open("imports", "a"))

        def objective(trial):
            assert trial.params.pop("fixed") == 2.0 and (trial.seed, trial.data_fraction) == (7, 1)
            assert len(list(trial.folder.parent.iterdir())) == 1, "finished trials' directories are deleted"
            trial.state.setdefault("budgets", []).append(trial.budget)
            with open(trial.folder / "log", "a") as log:
                print(trial.params["x"], trial.state["budgets"], file=log)
            return [trial.params["x"] * trial.budget, 0]
    """
    learner = FUNCTION | {"params": {"fixed": {"float": 2}}, "direction": "maximize"}
    search = {"algorithm": "asha", "budget": {"min": 1, "max": 9}}
    spec = {
        "learner": learner,
        "space": {"x": UNIT_INTERVAL},
        "search": search,
        "stop": {"trials": 20},
        "seed": 7,
    }
    summary, evaluations = run_search(spec, user_module=code)
    x = max(evaluation.params["x"] for evaluation in evaluations)
    assert (summary.failures, summary.best.score) == (0, x * 9 / 2)
    assert all(evaluation.folds[1] == 0 for evaluation in evaluations)
    with open_storage(tmp_path) as storage:
        write_results(storage, tmp_path)
    assert (tmp_path / "model/log").read_text() == f"{x} [1]\n{x} [1, 3]\n{x} [1, 3, 9]\n"
    assert (tmp_path / "imports").read_text() == "loaded\n"


def test_each_failure_affects_one_trial_and_records_its_cause_and_output(run_search):
    causes = {
        "raise ValueError('no good')": "ValueError: no good",
        "sys.exit(3)": "SystemExit: 3",
        "score = float('nan')": "the score is nan",
        "score = [1, float('inf')]": "the score is inf",
        "score = []": "gave 0 scores",
        "score = (0.3, 12)": "returned a tuple of 2 values, but the search has one objective",
        "score = None": "gave no score",
        "score = '0.5'": "gave no score",
        "os._exit(0)": "ended with exit code 0",
        "ctypes.string_at(0)": "crashed: Segmentation fault",
        "os.kill(os.getpid(), 9)": "was killed",
        "while True: print('last output' * 10000)": "printed more than 256 MB",
    }
    harmless_cases = ["print('x' * 10_000_000)", "os.fork()", "assert sys.stdin.read() == ''", "pass"]
    code = """
        import ctypes, os, sys

        def objective(trial):
            print("last output")
            names = globals() | {"score": 1}
            exec(trial.params["case"], names)
            return names["score"]
    """
    summary, evaluations = run_search(make_grid_spec(["0", *causes, *harmless_cases]), user_module=code)
    by_case = {evaluation.params["case"]: evaluation for evaluation in evaluations}
    assert (summary.state, summary.failures) == ("Succeeded", len(causes))
    assert all(by_case[case].score == 1 for case in harmless_cases)
    for case, cause in causes.items():
        assert cause in by_case[case].error and "last output" in by_case[case].detail
    assert "user_module.py" in by_case["raise ValueError('no good')"].detail
    assert "kubetune_worker" not in by_case["raise ValueError('no good')"].detail


HANGING_MODULE = """
    import os, re, subprocess, time

    time.sleep(float(os.environ.get("IMPORT_SECONDS", 0)))

    def objective(trial):
        if trial.params["case"] == "hang":
            # It leaves our process group, and loses its parent.
            daemon = subprocess.check_output("setsid sleep 600 >/dev/null 2>&1 & echo $!", shell=True)
            with open("pids", "w") as file:
                print(os.getpid(), int(daemon), trial.folder, file=file)
            # Never releases the GIL.
            re.match("(a+)+$", "a" * 80 + "!")
        return 1
"""


def test_the_timeout_kills_the_process_tree_and_affects_neither_the_lease_nor_the_next_trial(
    run_search, tmp_path, monkeypatch
):
    monkeypatch.setenv("IMPORT_SECONDS", "0.6")
    summary, (timed_out, next_evaluation) = run_search(
        make_grid_spec(["hang", "go"], timeout="0.5s"), user_module=HANGING_MODULE
    )
    assert "took longer than learner.timeout" in timed_out.error
    assert (next_evaluation.score, summary.trials) == (1, 2)
    *pids, directory = (tmp_path / "pids").read_text().split()
    assert all(has_exited(int(pid)) for pid in pids) and not Path(directory).exists()


def test_the_time_limit_ends_a_function_that_hangs(run_search):
    summary, evaluations = run_search(
        make_grid_spec(["go", "hang"]) | {"stop": {"time": "1s"}}, user_module=HANGING_MODULE
    )
    assert (summary.state, summary.stop_reason, len(evaluations)) == ("Succeeded", "TimeLimit", 1)


def test_nothing_outlives_a_worker_that_is_killed(tmp_path, address):
    (tmp_path / "user_module.py").write_text(textwrap.dedent(HANGING_MODULE))
    with open_storage(*address) as storage:
        create_experiment(storage, make_grid_spec(["hang"]), tmp_path)
    with start_kubetune("worker", "--store", tmp_path) as worker:
        try:
            *pids, directory = wait_until(
                lambda: (tmp_path / "pids").exists() and (tmp_path / "pids").read_text().split()
            )
            descendant_pids = [process.pid for process in psutil.Process(worker.pid).children(recursive=True)]
        finally:
            worker.kill()
    assert set(map(int, pids)) < set(descendant_pids)
    wait_until(lambda: all(map(has_exited, descendant_pids)))
    assert not Path(directory).exists()


def test_a_function_that_always_fails_ends_the_run_with_its_error(run_search):
    summary, _ = run_search(
        {"learner": FUNCTION, "space": {"x": UNIT_INTERVAL}},
        user_module="def objective(t): return t.params['z']",
    )
    assert (summary.state, summary.stop_reason) == ("Failed", "LearnerFailed")
    assert "KeyError: 'z'" in summary.message and "user_module.py" in summary.message


def test_in_a_pod_the_code_has_its_own_directory_and_cannot_read_the_storage_url(
    run_search, tmp_path, monkeypatch
):
    (tmp_path / "code").mkdir()
    (tmp_path / "code/user_module.py").write_text(
        f"import json, os\njson.dump(dict(os.environ), open({str(tmp_path / 'seen')!r}, 'w'))\n"
        "def objective(trial): return 1"
    )
    monkeypatch.setenv("KUBETUNE_CODE", str(tmp_path / "code"))
    monkeypatch.setenv("KUBETUNE_STORE", "redis://user:secret@127.0.0.1")
    run_search(make_grid_spec([1], files=["user_module.py"]) | {"data": {"source": "images"}})
    environment = json.loads((tmp_path / "seen").read_text())
    assert "KUBETUNE_STORE" not in environment and environment["KUBETUNE_DATA"] == str(tmp_path / "images")


def test_the_fingerprint_follows_the_module_and_the_listed_files(tmp_path):
    def compute_fingerprint(score, listed_content):
        (tmp_path / "user_module.py").write_text(f"def objective(trial): return {score}")
        (tmp_path / "table.txt").write_text(listed_content)
        with closing(
            make_learner(LearnerConfig(parse_spec(make_grid_spec([1], files=["table.txt"])), tmp_path))
        ) as learner:
            return learner.fingerprint

    first = compute_fingerprint(1, "a")
    assert compute_fingerprint(22, "a") != first != compute_fingerprint(1, "b")
    assert compute_fingerprint(1, "a") == first


@pytest.mark.parametrize(
    ("learner", "code", "message"),
    [
        ({"function": "absent:f"}, "", "there is no module 'absent'"),
        ({}, "def objectiv(trial): pass", "did you mean 'objectiv'"),
        ({}, "def objective(x, y): pass", "must take one argument"),
        ({}, "import not_installed", "No module named 'not_installed'(.|\n)*user_module.py"),
        ({"files": ["gone.py"]}, "def objective(trial): pass", "there is no file .*gone.py"),
        ({"function": "user_module.py:objective"}, "", "expected MODULE:FUNCTION"),
        ({"files": ["../up.py"]}, "", "in or below"),
        ({"type": "xgboost"}, "", "function needs type: function"),
        ({"type": "command", "function": None}, "", "type command needs command"),
    ],
)
def test_an_invalid_learner_is_refused_before_any_trial(run_search, learner, code, message):
    with pytest.raises(InputError, match=message):
        run_search(make_grid_spec([1], **learner), user_module=code)


def test_a_named_metric_needs_its_direction(run_search):
    with pytest.raises(InputError, match="minimize or maximize accuracy"):
        run_search(make_grid_spec([1]) | {"metric": "accuracy"}, user_module="def objective(trial): pass")


def test_the_subprocess_of_a_function_does_not_import_numpy(run_search):
    code = "import sys\ndef objective(trial): return float('numpy' in sys.modules)"
    _, evaluations = run_search(make_grid_spec([1, 2]), user_module=code)
    assert [evaluation.score for evaluation in evaluations] == [0, 0]
