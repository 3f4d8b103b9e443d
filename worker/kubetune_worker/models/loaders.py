"""Load a model file as a predictor. Each loader imports its library only when it is called."""

from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from kubetune_worker.data.dataset import Matrix
from kubetune_worker.metrics import Array
from kubetune_worker.models.manifest import BOOSTER_FILE, ESTIMATOR_FILE, MANIFEST_FILE, ModelManifest
from kubetune_worker.models.preprocessing import PREPROCESSING_FILE, Preprocessing, compute_checksum
from kubetune_worker.models.ubjson import parse_ubjson

# The names of the types that a file may hold besides the libraries' own, or True for any.
Trust = Collection[str] | bool


class Predictor(NamedTuple):
    # The library's own object: an XGBoost booster or a scikit-learn pipeline.
    native: Any
    # Takes encoded features, and returns predictions in the form that metrics take.
    predict: Callable[[Matrix], Array]


def load_predictor(
    directory: Path, manifest: ModelManifest, preprocessing: Preprocessing, trust: Trust
) -> Predictor:
    """Load the model file. Raises ValueError if it does not match `preprocessing`."""
    if manifest.model_file not in _LOADERS:
        raise ValueError(
            f"modelFile in {MANIFEST_FILE} must be one of {sorted(_LOADERS)}, got {manifest.model_file!r}"
        )
    path = directory / manifest.model_file
    if preprocessing.model_sha256 is not None and preprocessing.model_sha256 != compute_checksum(path):
        raise ValueError(
            f"its checksum differs from model_sha256 in {PREPROCESSING_FILE}, so it is damaged or "
            "belongs to another run"
        )
    return _LOADERS[manifest.model_file](path, manifest, preprocessing, trust)


def _load_booster(
    path: Path, manifest: ModelManifest, preprocessing: Preprocessing, trust: Trust
) -> Predictor:
    import xgboost

    content = bytearray(path.read_bytes())
    shape = parse_ubjson(content)["learner"]["learner_model_param"]
    _check_count("features", int(shape["num_feature"]), preprocessing.feature_count)
    schema = preprocessing.schema
    output_count = len(schema.classes) if schema.task == "multiclass" else 0
    _check_count("multiclass outputs", int(shape["num_class"]), output_count)
    booster = xgboost.Booster(model_file=content)
    return Predictor(booster, booster.inplace_predict)


def _load_estimator(
    path: Path, manifest: ModelManifest, preprocessing: Preprocessing, trust: Trust
) -> Predictor:
    from kubetune_worker.models.estimator_predictions import predict
    from kubetune_worker.models.skops_file import load_estimator

    estimator = load_estimator(path, trust, manifest.versions.get("sklearn"))
    _check_count("features", getattr(estimator, "n_features_in_", None), preprocessing.feature_count)
    class_count = len(preprocessing.schema.classes)
    return Predictor(
        estimator, partial(predict, estimator, class_count=class_count, temperature=preprocessing.temperature)
    )


def _check_count(name: str, actual: int | None, expected: int) -> None:
    if actual not in (None, expected):
        raise ValueError(f"it has {actual} {name}, but {PREPROCESSING_FILE} describes {expected}")


_LOADERS = {BOOSTER_FILE: _load_booster, ESTIMATOR_FILE: _load_estimator}
