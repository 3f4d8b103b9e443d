"""The refusal without a GPU, and the assignment of two fake devices. No GPU is needed."""

from contextlib import ExitStack
from pathlib import Path

import pytest
import xgboost

from kubetune.local import capacity
from kubetune_core.errors import InputError
from kubetune_core.spec import parse_spec
from kubetune_core.state.experiment import ExperimentRecord
from kubetune_worker.learners import gpus
from kubetune_worker.learners.base import LearnerConfig
from kubetune_worker.learners.registry import make_learner

IRIS = {"data": {"source": "sklearn://iris"}}
ON_GPU = IRIS | {"learner": {"params": {"device": "cuda"}}}


@pytest.mark.parametrize(
    "spec", [ON_GPU, IRIS | {"space": {"device": {"type": "choice", "values": ["cpu", "cuda:0"]}}}]
)
def test_without_a_gpu_cuda_is_refused(spec, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with pytest.raises(InputError, match="sees no GPU"):
        make_learner(LearnerConfig(parse_spec(spec), Path()))


def test_a_gpu_that_xgboost_cannot_use_is_refused(monkeypatch, tmp_path):
    # The driver reports a device that XGBoost's CUDA runtime does not find, as an outdated driver does.
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr(gpus, "count_gpus", lambda: 1)
    monkeypatch.setattr(gpus, "gettempdir", lambda: tmp_path)
    monkeypatch.setattr(xgboost, "build_info", lambda: {"USE_CUDA": True, "CUDA_VERSION": [13, 3]})
    with pytest.raises(InputError, match=r"falls back from cuda:0 to cpu.*CUDA 13\.3"):
        make_learner(LearnerConfig(parse_spec(ON_GPU), Path()))
    with ExitStack() as exit_stack:
        assert gpus.claim_gpu(2, exit_stack) == 0


def test_each_gpu_gets_one_worker(monkeypatch, tmp_path):
    for module in (gpus, capacity):
        monkeypatch.setattr(module, "count_gpus", lambda: 2)
    monkeypatch.setattr(gpus, "gettempdir", lambda: tmp_path)
    spec = parse_spec(ON_GPU | {"workers": {"resources": {"requests": {"cpu": "1000"}}}})
    assert (
        capacity.compute_worker_count(ExperimentRecord(name="a", uid="a", spec=spec, base_dir="."), 2**40)
        == 2
    )

    def get_device(learner):
        return learner.create_trainer({}, 0)._params["device"]

    config = LearnerConfig(parse_spec(ON_GPU), Path())
    monkeypatch.setattr(xgboost, "build_info", lambda: {"USE_CUDA": True})
    monkeypatch.setattr("kubetune_worker.learners.xgboost.learner.check_gpu_training", lambda device: None)
    first, second = make_learner(config), make_learner(config)
    assert (get_device(first), get_device(second)) == ("cuda:0", "cuda:1")
    first.close()
    with ExitStack() as exit_stack:
        assert [gpus.claim_gpu(2, exit_stack) for _ in range(3)] == [0, 0, 1]
    second.close()
    monkeypatch.setattr(xgboost, "build_info", lambda: {"USE_CUDA": False})
    with pytest.raises(InputError, match="built without CUDA"):
        make_learner(config)
