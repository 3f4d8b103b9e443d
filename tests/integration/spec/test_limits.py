"""An input beyond a documented limit is rejected with that limit, in bounded memory and CPU time."""

import json
import random
import resource
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import pytest

from kubetune_core.artifacts import archive
from kubetune_core.errors import KubetuneError
from tests.support.command import invoke_kubetune, run_kubetune

UNIT_INTERVAL = {"type": "float", "low": 0, "high": 1}


def make_experiment_json(**fields):
    return json.dumps({"metadata": {"name": "x"}, "spec": {"data": {"source": "sklearn://iris"}} | fields})


def make_nested_aliases():
    lines = ["a0: &a0 [x, x]", *(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]" for n in range(1, 60))]
    return "\n".join(lines)


def make_nested_merges():
    entries = ["a0: &a0 {k: 1}", *(f"a{n}: &a{n} {{<<: [*a{n - 1}, *a{n - 1}]}}" for n in range(1, 40))]
    return "{" + ", ".join(entries) + "}"


def make_aliased_string():
    return f"{{a: &a {'x' * 20_000}, b: &b [{'*a, ' * 300}], c: [{'*b, ' * 300}]}}"


# The content of an experiment file, and the expected part of the error message.
OVERSIZED_FILES = {
    "size": ("#" * 5_000_000, "at most 1,000,000 bytes"),
    "recursion": ("spec: " + "[" * 100_000, "nested too deeply"),
    "depth": (
        make_experiment_json(learner={"params": {"a": json.loads("[" * 100 + "]" * 100)}}),
        "32 levels",
    ),
    "aliases": (make_nested_aliases(), "at most 200,000 values"),
    "merges": (make_nested_merges(), "at most 200,000 values"),
    "aliased string": (make_aliased_string(), "at most 2,000,000 characters"),
    "parameters": (
        make_experiment_json(space={f"p{n}": UNIT_INTERVAL for n in range(101)}),
        "at most 100 items",
    ),
    "workers": (make_experiment_json(workers={"count": 10**9}), "10000"),
}


def limit_resources(memory_bytes, cpu_seconds):
    resource.setrlimit(resource.RLIMIT_DATA, (memory_bytes, memory_bytes))
    resource.setrlimit(resource.RLIMIT_CPU, (cpu_seconds, cpu_seconds))


@pytest.fixture(scope="module")
def invoke_with_limits():
    """Run commands that must exit with code 2 in one subprocess, which has 500 MB and 20 s of CPU for all."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        pool.submit(resource.setrlimit, resource.RLIMIT_DATA, (500 << 20, 500 << 20)).result()
        pool.submit(resource.setrlimit, resource.RLIMIT_CPU, (20, 20)).result()
        yield lambda *arguments: pool.submit(invoke_kubetune, *arguments, exit_code=2).result()


@pytest.mark.parametrize("case", OVERSIZED_FILES)
def test_oversized_file_is_rejected(invoke_with_limits, tmp_path, case):
    content, message = OVERSIZED_FILES[case]
    (tmp_path / "experiment.yaml").write_text(content)
    assert message in invoke_with_limits("run", tmp_path / "experiment.yaml", "--out", tmp_path / "out")


@pytest.mark.parametrize("case", ["merges", "aliased string"])
def test_oversized_override_is_rejected_before_it_is_expanded(invoke_with_limits, tmp_path, case):
    value, message = OVERSIZED_FILES[case]
    (tmp_path / "experiment.yaml").write_text(make_experiment_json())
    override = f"learner.params.a={value}"
    assert message in invoke_with_limits("validate", tmp_path / "experiment.yaml", "--set", override)


def test_oversized_grid_is_rejected(tmp_path):
    names = ["alpha", "lambda", "eta", "gamma", "subsample", "colsample_bytree", "colsample_bynode"]
    space = dict.fromkeys(names, UNIT_INTERVAL | {"low": 0.1})
    experiment_file = tmp_path / "experiment.yaml"
    experiment_file.write_text(
        make_experiment_json(space=space, search={"algorithm": "grid", "gridPoints": 1000})
    )
    output = run_kubetune(
        "run",
        experiment_file,
        "--out",
        tmp_path / "out",
        exit_code=2,
        preexec_fn=lambda: limit_resources(2 << 30, 20),
    )
    assert "a grid may have 1,000,000 points" in output


def test_oversized_model_is_rejected_without_being_held_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "MAX_ARCHIVE_BYTES", 1 << 20)
    (tmp_path / "weights").write_bytes(random.Random(0).randbytes(30 << 20))
    tracemalloc.start()
    try:
        with pytest.raises(KubetuneError, match="more than 1 MB"):
            archive.pack_directory(tmp_path)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 15 << 20
