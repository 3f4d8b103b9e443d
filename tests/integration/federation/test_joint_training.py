"""The jointly trained model, and the data that leaves a party before it."""

import numpy as np
import pandas as pd
import xgboost

from kubetune_core.artifacts.archive import unpack_archive
from kubetune_core.artifacts.model_directory import read_model
from kubetune_core.storage import open_storage
from kubetune_core.storage.redis import RedisStorage, connect_redis
from kubetune_worker.federation import aggregator
from kubetune_worker.federation.surfaces import find_surface_minima
from kubetune_worker.learners.registry import make_learner
from kubetune_worker.models.saved_model import SavedModel
from tests.support.federation import (
    make_federated_spec,
    make_party_tables,
    run_federation,
    write_party_tables,
)
from tests.support.redis_server import RedisServer
from tests.support.tables import make_table


def load_joint_model(address, directory):
    with open_storage(*address) as storage:
        unpack_archive(read_model(storage), directory / "model")
    return SavedModel(directory / "model")


def test_joint_model_equals_the_pooled_model_although_the_parties_lack_categories(sqlite_address, tmp_path):
    tables = make_party_tables("multiclass")
    for table in tables.values():
        # With so few distinct values, each has its own bin, whether there is one quantile sketch or three.
        table[["a", "b[0]<1"]] = table[["a", "b[0]<1"]].round(1)
    tables["a"] = tables["a"].query("colour != 'blue'")
    tables["b"] = tables["b"].query("y != -1").assign(**{"b[0]<1": np.nan})
    pooled_table = pd.concat(tables.values(), ignore_index=True)
    tables["c"] = tables["c"].assign(colour=tables["c"]["colour"].str.upper()).iloc[:, ::-1]
    write_party_tables(tmp_path, tables)
    spec = make_federated_spec(
        data={"target": "y", "task": "multiclass"},
        space={"max_depth": {"type": "int", "low": 2, "high": 4}},
        validation={"holdout": 0},
    )

    summary = run_federation(sqlite_address, tmp_path, spec)

    assert summary.state == "Succeeded", summary.message
    assert [minimum.surface for minimum in summary.federation.choices] == ["sgm", "sgm+u", "mplm", "aplm"]
    assert summary.best.params == summary.federation.choices[-1].params
    probabilities = (
        load_joint_model(sqlite_address, tmp_path).predict_table(pooled_table).drop(columns="prediction")
    )
    assert list(probabilities) == ["probability_-1", "probability_2", "probability_5"]
    features = pooled_table.drop(columns="y").astype({"colour": "category"}).set_axis(list("abc"), axis=1)
    pooled_model = xgboost.XGBClassifier(
        n_estimators=summary.best.budget, enable_categorical=True, **summary.best.params
    )
    expected = pooled_model.fit(features, (pooled_table["y"] + 1) // 3).predict_proba(features)
    assert np.abs(probabilities.to_numpy() - expected).mean() < 1e-3


def test_joint_training_uses_one_target_scale_and_keeps_the_relative_weights(sqlite_address, tmp_path):
    first_table, second_table = make_table("regression", 300, 0), make_table("regression", 300, 1)
    # The second party contradicts the first, at another magnitude, but has a millionth of its weight.
    tables = {
        "a": first_table.assign(y=first_table["y"] * 1e20, w=1e-6),
        "b": second_table.assign(y=second_table["y"] * -2e19, w=1e-12),
    }
    write_party_tables(tmp_path, tables)
    spec = make_federated_spec("ab", data={"target": "y", "weight": "w"}, stop={"trials": 2})

    summary = run_federation(sqlite_address, tmp_path, spec, "ab")

    assert summary.state == "Succeeded", summary.message
    model = load_joint_model(sqlite_address, tmp_path)
    predictions = model.predict_table(first_table)["prediction"].astype(float) / 1e20
    assert np.mean((predictions - first_table["y"]) ** 2) < 0.2 * first_table["y"].var()


def create_learner_with_leaky_errors(config):
    learner = make_learner(config)
    create_trainer = learner.create_trainer

    def create_failing_trainer(params, seed):
        trainer = create_trainer(params, seed)
        if params["max_depth"] == 3:
            trainer.evaluate = lambda request: float("MARK-red")
        return trainer

    learner.create_trainer = create_failing_trainer
    return learner


def test_no_table_value_reaches_the_storage_before_the_joint_training(tmp_path, monkeypatch):
    tables = make_party_tables()
    for table in tables.values():
        table["colour"] = "MARK-" + table["colour"]
        table["y"] = "MARK-" + table["y"]
        table.loc[::2, "a"] = 7654321.5
    # A class this rare causes a warning that names it.
    tables["c"].loc[40:, "y"] = "MARK-no"
    write_party_tables(tmp_path, tables)
    write_logs = []

    def read_write_log():
        return b"".join(path.read_bytes() for path in tmp_path.glob("appendonlydir/*.aof"))

    def capture_write_log_and_minimize(*arguments):
        write_logs.append(read_write_log())
        return find_surface_minima(*arguments)

    monkeypatch.setattr(aggregator, "find_surface_minima", capture_write_log_and_minimize)
    with RedisServer(tmp_path, "--appendonly", "yes") as redis:
        summary = run_federation(
            (redis.url, "marked"),
            tmp_path,
            make_federated_spec(),
            create_learner=create_learner_with_leaky_errors,
        )
        assert summary.state == "Succeeded" and summary.failures > 0
        assert all(party.holdout > 0.7 for party in summary.federation.parties)
        [log_before_training] = write_logs
        assert b"colsample" in log_before_training
        for private_content in (b"MARK", b"7654321", b'"folds":[0'):
            assert private_content not in log_before_training
        assert b"MARK-red" in read_write_log()
        RedisStorage(connect_redis(redis.url), "marked").delete()
        assert connect_redis(redis.url).keys() == []
