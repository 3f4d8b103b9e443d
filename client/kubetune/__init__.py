"""Hyperparameter tuning on a laptop or on Kubernetes."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kubetune.api.loading import load
    from kubetune.api.result import Model, Result
    from kubetune.api.space import Choice, Float, Int
    from kubetune.api.tuning import tune
    from kubetune.cluster import RemoteExperiment as RemoteExperiment
    from kubetune.cluster import attach as attach
    from kubetune.cluster import submit as submit
    from kubetune.search_cv.estimator import SearchCV
    from kubetune_core.errors import InputError, KubetuneError
    from kubetune_core.spec import Experiment
    from kubetune_worker.learners.objective import Trial
    from kubetune_worker.samplers.base import Sampler

# Without the cluster's names, since `import *` must work where that extra is not installed.
__all__ = [
    "Choice",
    "Experiment",
    "Float",
    "InputError",
    "Int",
    "KubetuneError",
    "Model",
    "Result",
    "Sampler",
    "SearchCV",
    "Trial",
    "load",
    "tune",
]

# Each is imported on first use, so that the command line starts quickly.
_MODULE_BY_NAME = {
    **dict.fromkeys(("Model", "Result"), "kubetune.api.result"),
    "load": "kubetune.api.loading",
    **dict.fromkeys(("Choice", "Float", "Int"), "kubetune.api.space"),
    **dict.fromkeys(("RemoteExperiment", "attach", "submit"), "kubetune.cluster"),
    **dict.fromkeys(("InputError", "KubetuneError"), "kubetune_core.errors"),
    "tune": "kubetune.api.tuning",
    "SearchCV": "kubetune.search_cv.estimator",
    "Experiment": "kubetune_core.spec",
    "Sampler": "kubetune_worker.samplers.base",
    "Trial": "kubetune_worker.learners.objective",
}


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:
    # Hidden from type checkers, which would take it to allow any misspelt name.
    def __getattr__(name: str) -> Any:
        if name not in _MODULE_BY_NAME:
            raise AttributeError(f"module 'kubetune' has no attribute {name!r}")
        return getattr(import_module(_MODULE_BY_NAME[name]), name)
