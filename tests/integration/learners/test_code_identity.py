"""Which changes to the user's code count as changes of its identity."""

import os
import pickle
import subprocess
import sys

import cloudpickle
import numpy as np
import pandas as pd
import pytest

from kubetune_worker.identity.code import find_command_files, hash_data_source, identify_callable


def identify_source(source):
    """As a worker sees a function of the main script: after pickling."""
    names = {"__name__": "__main__", "np": np, "pd": pd}
    exec(source, names)
    return identify_callable(pickle.loads(cloudpickle.dumps(names["objective"])), {})


@pytest.mark.parametrize(
    "template",
    [
        "def objective(trial): return VALUE",
        "def objective(trial, offset=VALUE): return offset",
        "rows = np.arange(VALUE)\ndef helper(): return [rows for _ in 'a']\ndef objective(trial): return helper()",
        "table = pd.DataFrame({'a': ['x', 'VALUE']})\ndef objective(trial): return table",
        "class Settings:\n goals = [VALUE]\ndef objective(trial): return Settings.goals",
        "class A:\n class B:\n  goals = {'a': VALUE}\nclass C(A): pass\ndef objective(trial): return C.B.goals",
        "class A:\n @staticmethod\n def get(): return VALUE\ndef objective(trial): return A.get()",
        "class A:\n @property\n def goal(self): return VALUE\na = A()\ndef objective(trial): return a.goal",
        "class A:\n def __call__(self, trial): return self.n\nobjective = A()\nobjective.n = VALUE",
        "from dataclasses import *\n@dataclass\nclass A:\n n: list = field(default_factory=lambda: [VALUE])\n"
        "def objective(trial): return A().n",
        "losses = {'a': lambda: VALUE}\ndef objective(trial): return losses['a']()",
        "from functools import partial\nobjective = partial(lambda n, trial: n, VALUE)",
        "objective = (lambda n: lambda trial: n)(VALUE)",
        "import contextlib\n@contextlib.contextmanager\ndef helper(): yield VALUE\ndef objective(trial): helper()",
    ],
)
def test_the_identity_follows_whatever_the_function_refers_to(template):
    first = identify_source(template.replace("VALUE", "1"))
    assert identify_source("unused = 5\n\n" + template.replace("VALUE", "1")) == first
    second = identify_source(template.replace("VALUE", "2"))
    assert any(second.values[name] != first.values[name] for name in first.values)


def test_a_set_has_the_same_digest_in_every_process():
    code = "from kubetune_worker.identity.references import hash_value; print(hash_value([{*'abcdefgh'}]))"
    digests = {
        subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "12"
    }
    assert len(digests) == 1


@pytest.mark.parametrize("command", [["python", "-u", "train.py", "log.txt"], ["python", "-m", "train"]])
def test_a_commands_script_brings_the_modules_that_it_imports(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "models").mkdir()
    (tmp_path / "train.py").write_text("import json, numpy\ndef main():\n    from models import network")
    (tmp_path / "models/network.py").write_text("from . import layers")
    for name in ("models/layers.py", "models/unused.py", "log.txt"):
        (tmp_path / name).touch()
    actual = {path.relative_to(tmp_path).as_posix() for path in find_command_files(command).values()}
    assert actual == {"train.py", "models/network.py", "models/layers.py"}


def test_data_that_the_code_reads_is_identified_by_content_or_by_its_unsigned_url(tmp_path):
    for name, content in [("a", "1"), ("b", "1"), ("c", "2")]:
        (tmp_path / name).write_text(content)
    first, same, other = (hash_data_source(str(tmp_path / name)) for name in "abc")
    assert first == same != other
    assert hash_data_source("https://a:b@host/x?sig=1") == hash_data_source("https://host/x?sig=2")
    assert hash_data_source("https://host/x?id=1") != hash_data_source("https://host/x?id=2")
