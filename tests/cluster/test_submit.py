"""Functions and commands, shipped from the laptop."""

import json
import shutil

import numpy as np
import pytest

from kubetune import cluster
from kubetune_core.errors import InputError, KubetuneError
from tests.cluster.harness import (
    ROOT,
    TIMEOUT_SECONDS,
    get_kubeconfig,
    make_experiment,
    run_kubetune,
    wait_until,
)


def test_a_function_runs_from_the_command_line(team, tmp_path):
    example = shutil.copytree(ROOT / "examples" / "function", tmp_path / "function")
    as_editor = ["--kubeconfig", team.write_kubeconfig("edit", tmp_path / "edit")]
    printed = run_kubetune(
        "submit", example / "experiment.yaml", "--wait", "--out", tmp_path / "run", *as_editor
    )
    assert "function: Succeeded" in printed
    assert json.loads((tmp_path / "run" / "result.json").read_text())["best"]["score"] < 0.5
    assert np.load(tmp_path / "run" / "model" / "weights.npy").shape == (64, 10)

    with (example / "objective.py").open("a") as file:
        file.write("# edited\n")
    refused = run_kubetune("submit", example / "experiment.yaml", *as_editor, check=False)
    assert refused.returncode == 2 and "the content of learner.files" in refused.stderr

    team.kubectl("delete", "tune", "function")
    wait_until(lambda: not team.list_objects("configmaps", "-l", "kubetune.dev/uid"))
    team.kubectl("apply", "-f", example / "experiment.yaml")
    assert "kubetune submit" in team.wait_for_status("function", state="Failed")["message"]


def test_a_command_runs_from_python(team, tmp_path):
    connection_options = {"namespace": team.name, "kubeconfig": get_kubeconfig()}
    remote = cluster.submit(ROOT / "examples" / "command" / "experiment.yaml", **connection_options)
    statuses = list(remote.follow(TIMEOUT_SECONDS))
    assert (statuses[0].state, statuses[-1].state, statuses[-1].failures) == ("Pending", "Succeeded", 0)

    directory = cluster.attach("command", **connection_options).fetch(tmp_path / "run")
    assert json.loads((directory / "result.json").read_text())["best"]["params"] == statuses[-1].best.params
    assert (directory / "model" / "checkpoint").exists()
    with pytest.raises(InputError, match="no experiment 'absent'"):
        cluster.attach("absent", **connection_options)


def test_an_objective_that_cannot_work_fails_with_its_cause(team, tmp_path):
    def submit(name, **learner):
        spec = {
            "learner": learner,
            "space": {"x": {"type": "float", "low": 0, "high": 1}},
            "stop": {"trials": 9},
        }
        (tmp_path / f"{name}.yaml").write_text(json.dumps(make_experiment(name, spec)))
        return cluster.submit(tmp_path / f"{name}.yaml", namespace=team.name, kubeconfig=get_kubeconfig())

    code = tmp_path / "package" / "train.py"
    code.parent.mkdir()
    code.write_text("def objective(trial):\n    raise OSError('the disk is on fire')\n")
    function = {"type": "function", "function": "package.train:objective", "files": ["package/train.py"]}
    raising, silent = submit("raising", **function), submit("silent", type="command", command=["true"])
    with pytest.raises(KubetuneError, match="OSError: the disk is on fire"):
        raising.wait(TIMEOUT_SECONDS)
    with pytest.raises(KubetuneError, match="score"):
        silent.wait(TIMEOUT_SECONDS)
    assert team.get_status("raising")["failures"] > 0

    # With no result to lose, it makes way for the corrected code.
    code.write_text("def objective(trial):\n    return trial.params['x']\n")
    assert submit("raising", **function).wait(TIMEOUT_SECONDS).trials == 9
