"""Loading a saved model: its manifest, damaged files, and the order of its probability columns."""

import json
import shutil
import sys
from pathlib import Path

import pytest
import sklearn
import xgboost
from hypothesis import given, settings
from hypothesis import strategies as st

from kubetune_core.errors import InputError
from kubetune_worker.models.saved_model import SavedModel
from kubetune_worker.models.ubjson import parse_ubjson
from tests.support.sklearn_learners import make_sklearn_learner, refit_model
from tests.support.tables import make_table
from tests.support.xgboost_learners import make_xgboost_learner, refit_params

STORED = Path(__file__).parents[3] / "compatibility"
# These have no checksum and no manifest.
RELEASED_XGBOOST, RELEASED_SKLEARN = STORED / "format-1/run/model", STORED / "scikit-learn-1.9/model"


@pytest.mark.parametrize("fraction", [0, 0.01, 0.5, 0.99])
@pytest.mark.parametrize(
    ("source", "name"),
    [
        (RELEASED_XGBOOST, "model.ubj"),
        (RELEASED_XGBOOST, "preprocessing.json"),
        (RELEASED_SKLEARN, "model.skops"),
    ],
)
def test_a_truncated_file_is_refused(source, name, fraction, tmp_path):
    shutil.copytree(source, tmp_path, dirs_exist_ok=True)
    content = (source / name).read_bytes()
    (tmp_path / name).write_bytes(content[: int(fraction * len(content))])
    with pytest.raises(InputError, match=f"cannot load .*{name}"):
        SavedModel(tmp_path)


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.data())
def test_every_prefix_of_a_booster_file_is_malformed(data):
    content = bytearray((RELEASED_XGBOOST / "model.ubj").read_bytes())
    with pytest.raises(ValueError, match="truncated"):
        parse_ubjson(content[: data.draw(st.integers(0, len(content) - 1))])


@pytest.mark.parametrize("content", ["[]", "null", "{}", '{"columns": 3}'])
def test_preprocessing_of_another_structure_is_refused(content, tmp_path):
    (tmp_path / "preprocessing.json").write_text(content)
    with pytest.raises(InputError, match=r"cannot load .*preprocessing\.json"):
        SavedModel(tmp_path)


@pytest.mark.parametrize("source", [RELEASED_XGBOOST, RELEASED_SKLEARN])
def test_preprocessing_with_other_columns_is_refused(source, tmp_path):
    shutil.copytree(source, tmp_path, dirs_exist_ok=True)
    preprocessing = json.loads((source / "preprocessing.json").read_text())
    preprocessing["columns"].append({"name": "extra", "kind": "number"})
    (tmp_path / "preprocessing.json").write_text(json.dumps(preprocessing))
    with pytest.raises(InputError, match=r"features, but preprocessing\.json describes"):
        SavedModel(tmp_path)


def test_the_booster_of_another_run_is_refused(tmp_path):
    learner = make_xgboost_learner()
    refit_params(learner, {"max_depth": 2}, tmp_path)
    other_booster = (tmp_path / "model.ubj").read_bytes()
    refit_params(learner, {"max_depth": 3}, tmp_path)
    (tmp_path / "model.ubj").write_bytes(other_booster)
    with pytest.raises(InputError, match="belongs to another run"):
        SavedModel(tmp_path)
    (tmp_path / "model.ubj").unlink()
    with pytest.raises(InputError, match=r"cannot load .*model\.ubj"):
        SavedModel(tmp_path)


@pytest.mark.parametrize(
    ("task", "classes", "expected"),
    [
        ("binary", ["yes", "no"], ["no", "yes"]),
        ("multiclass", ["10", "-1.5", "9"], ["-1.5", "9", "10"]),
        ("multiclass", ["x", "9", "10"], ["10", "9", "x"]),
    ],
)
def test_probability_columns_are_sorted_by_label(task, classes, expected, tmp_path):
    refit_params(make_xgboost_learner(task), {}, tmp_path)
    path = tmp_path / "preprocessing.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"classes": classes}))
    table = SavedModel(tmp_path).predict_table(make_table(task, 50))
    probabilities = table.drop(columns="prediction")
    assert list(probabilities) == [f"probability_{label}" for label in expected]
    assert list(probabilities.idxmax(axis=1)) == [f"probability_{label}" for label in table["prediction"]]


def test_the_manifest_names_the_family_and_the_versions_and_is_optional(tmp_path):
    refit_params(make_xgboost_learner(), {}, tmp_path)
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    assert (manifest["family"], manifest["modelFile"]) == ("xgboost", "model.ubj")
    assert manifest["versions"]["xgboost"] == xgboost.__version__
    table = make_table("regression", 20)
    expected = SavedModel(tmp_path).predict_table(table)
    (tmp_path / "manifest.json").unlink()
    assert SavedModel(tmp_path).predict_table(table).equals(expected)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"family": ', r"cannot load .*manifest\.json"),
        ('{"modelFile": "model.onnx"}', r"modelFile in manifest\.json must be one of .* got 'model\.onnx'"),
    ],
)
def test_an_invalid_manifest_is_refused(content, message, tmp_path):
    shutil.copytree(RELEASED_XGBOOST, tmp_path, dirs_exist_ok=True)
    (tmp_path / "manifest.json").write_text(content)
    with pytest.raises(InputError, match=message):
        SavedModel(tmp_path)


def test_only_old_trees_are_migrated(tmp_path, monkeypatch):
    assert len(SavedModel(RELEASED_SKLEARN).native[-1].estimators_) > 0
    # Importing the migration now raises ImportError.
    monkeypatch.setitem(sys.modules, "kubetune_worker.models.tree_migration", None)
    with pytest.raises(ImportError):
        SavedModel(RELEASED_SKLEARN)
    learner = make_sklearn_learner(
        "sklearn.ensemble.RandomForestClassifier", make_table(row_count=100), validation={"holdout": 0}
    )
    _, model = refit_model(learner, tmp_path, {}, budget=2)
    assert (model.manifest.family, model.manifest.versions["sklearn"]) == ("sklearn", sklearn.__version__)
