import json
import sys

import psutil
import pytest

from kubetune_core.errors import InputError
from kubetune_core.spec import parse_spec
from kubetune_core.storage import open_storage
from kubetune_worker.learners.base import LearnerConfig
from kubetune_worker.learners.command import _find_last_score
from kubetune_worker.learners.registry import make_local_learner
from tests.support.runs import UNIT_INTERVAL


def make_command_spec(command, space, **search):
    return {
        "learner": {"type": "command", "command": command},
        "space": space,
        "search": {"algorithm": "grid", **search},
    }


def make_choice(*values):
    return {"type": "choice", "values": list(values)}


def test_values_arrive_as_arguments_and_environment_and_no_shell_sees_them(run_search, tmp_path):
    code = """
        import json, os, sys
        variables = {name: text for name, text in os.environ.items() if name.startswith("KUBETUNE_")}
        print(json.dumps([sys.argv[1:], variables]), file=open("calls", "a"))
        print("score=1")
    """
    text = "$(touch made); 'a b' {seed}"
    space = {
        "kind": make_choice(text, "deep"),
        "net.sizes": make_choice([8, 4]) | {"when": {"kind": ["deep"]}},
    }
    command = [
        sys.executable,
        "-S",
        "user_script.py",
        "{kind}",
        "-s={net.sizes}",
        "a {kind}",
        "{budget}",
        "{params}",
    ]
    run_search(make_command_spec(command, space, budget={"max": 5}), user_script=code)
    (arguments, environment), (deep_arguments, deep_environment) = map(
        json.loads, (tmp_path / "calls").read_text().splitlines()
    )
    assert arguments == [text, "a {kind}", "5", f"--kind={text}"]
    assert deep_arguments == ["deep", "-s=[8, 4]", "a {kind}", "5", "--kind=deep", "--net.sizes=[8, 4]"]
    assert environment.pop("KUBETUNE_FOLDER") != deep_environment["KUBETUNE_FOLDER"]
    assert environment == {
        "KUBETUNE_PARAMS": json.dumps({"kind": text}),
        "KUBETUNE_PARAM_kind": text,
        "KUBETUNE_BUDGET": "5",
        "KUBETUNE_DATA_FRACTION": "1.0",
        "KUBETUNE_SEED": "0",
    }
    assert deep_environment["KUBETUNE_PARAM_net_sizes"] == "[8, 4]"
    assert not (tmp_path / "made").exists()


def test_the_last_score_line_counts_and_each_failure_affects_one_trial(run_search, tmp_path):
    scores = {
        "echo score=1; echo 'best score=7'; printf '50%%\\rscore: 2e0'": 2,
        "echo score=1 2 6; head -c 5000000 /dev/zero": 3,
        # The background process keeps the output pipe open.
        "setsid sleep 600 & echo $! > child_pid; echo score=4": 4,
        "kill -0 $(cat child_pid) || echo score=5": 5,
    }
    causes = {
        "echo score=1; exit 3": "ended with exit code 3",
        "true": "gave no score",
        "echo score=nan": "the score is nan",
        "echo score=0,93": "something other than numbers",
        "kill -SEGV $$": "crashed: Segmentation fault",
        "yes last output": "printed more than 256 MB",
    }
    command = ["sh", "-c", 'echo last output >&2; eval "$KUBETUNE_PARAM_case"']
    summary, evaluations = run_search(
        make_command_spec(command, {"case": make_choice(*scores, *causes, "echo score=0")})
    )
    by_case = {evaluation.params["case"]: evaluation for evaluation in evaluations}
    assert {case: by_case[case].score for case in scores} == scores
    for case, cause in causes.items():
        assert cause in by_case[case].error and "last output" in by_case[case].detail
    assert (summary.failures, summary.best.score) == (len(causes), 0)


def test_the_timeout_kills_what_the_command_started(run_search, tmp_path):
    spec = make_command_spec(
        ["sh", "-c", "setsid sleep 600 & echo $! > child_pid; echo waiting; wait"], {"x": make_choice(1)}
    )
    spec["learner"]["timeout"] = "0.5s"
    _, [evaluation] = run_search(spec)
    assert ("timeout" in evaluation.error, evaluation.detail) == (True, "waiting")
    assert not psutil.pid_exists(int((tmp_path / "child_pid").read_text()))


def test_a_script_that_is_edited_ends_the_run_before_its_scores_are_mixed_in(run_search, address):
    script = "print('score=1'); open(__file__, 'w').write('print(\"score=0\")')"
    with pytest.raises(InputError, match="has changed during the run"):
        run_search(
            make_command_spec([sys.executable, "user_script.py"], {"x": make_choice(1, 2, 3)}),
            user_script=script,
        )
    with open_storage(*address) as storage:
        assert [evaluation.score for evaluation in storage.iterate_evaluations()] == [1]


def test_a_score_line_may_be_split_anywhere(capsysbinary):
    output = b"score=1\nnoise\r\nscore=0.25\r\nmy score=3\n"
    for split_index in range(len(output)):
        assert _find_last_score(iter([output[:split_index], output[split_index:]])) == b"0.25"
        assert capsysbinary.readouterr().out == output


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["python train.py"], "each argument as an item of its own"),
        (["echo", "--rate={rat}"], "did you mean 'rate'"),
        (["echo", "{budget}"], "needs search.budget.max"),
        (["echo", "--rate", "{rate}"], "such as --rate={rate}"),
    ],
)
def test_an_invalid_command_is_refused(command, message, tmp_path, monkeypatch):
    # The learner changes the working directory.
    monkeypatch.chdir(tmp_path)
    space = {"kind": make_choice(1, 2), "rate": UNIT_INTERVAL | {"when": {"kind": [1]}}}
    with pytest.raises(InputError, match=message):
        make_local_learner(LearnerConfig(parse_spec(make_command_spec(command, space)), tmp_path))
