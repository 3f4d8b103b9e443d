"""Features, labels and groups keep their order and stay distinct at any magnitude and offset."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.tree import DecisionTreeClassifier

from kubetune_core.errors import InputError
from kubetune_worker.data.dataset import Schema
from kubetune_worker.data.encoding.new_rows import read_new_rows
from kubetune_worker.federation.compatibility import merge_schemas
from tests.support.data_samples import get_feature_names, load_source, make_customers, read_column

RNG = np.random.default_rng(0)
STEPS = RNG.integers(-50, 50, 120)
LABELS = STEPS > 7
NOISE = RNG.random(120)
CODE = 1234567890123456700


def rank_values(values):
    return np.unique(values, return_inverse=True)[1].tolist()


def reload_schema(dataset):
    return Schema.model_validate_json(dataset.schema.model_dump_json())


@given(st.integers(-320, 290), st.sampled_from([0, 1e3, 1e9, -1e12]))
def test_units_and_offset_do_not_change_what_a_tree_learns(exponent, offset):
    frame = pd.DataFrame({"x": (STEPS + offset) * 10.0**exponent, "y": LABELS})
    dataset = load_source(frame)
    assert rank_values(dataset.features[:, 0]) == rank_values(STEPS)
    tree = DecisionTreeClassifier(max_depth=1).fit(dataset.features, LABELS)
    assert tree.score(read_new_rows(frame, reload_schema(dataset))[0], LABELS) == 1


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=2, max_size=8, unique=True))
def test_distinct_floats_stay_distinct(values):
    dataset = read_column(values)
    assert rank_values(dataset.features[: len(values), 0]) == rank_values(values)
    features = read_new_rows(pd.DataFrame({"x": values}), reload_schema(dataset))[0]
    np.testing.assert_array_equal(features, dataset.features[: len(values)])


@given(st.lists(st.integers(-(10**30), 10**30), min_size=1, max_size=3), st.integers(1, 300))
def test_distinct_integers_stay_distinct_however_they_are_typed(centers, step):
    codes = sorted({center + step * index for center in centers for index in range(3)})
    dataset = read_column([str(code) for code in codes])
    expected = dataset.features[: len(codes)]
    assert (np.diff(expected[:, 0]) > 0).all()
    for values in (codes, [f"{code:,}.0" for code in codes]):
        features = read_new_rows(pd.DataFrame({"x": values}), reload_schema(dataset))[0]
        np.testing.assert_array_equal(features, expected)


def test_codes_of_any_length_stay_distinct():
    assert len(np.unique(read_column([str(7**50 + index) for index in range(6)]).features)) == 6


def test_codes_that_were_rounded_to_floats_are_rejected():
    schema = read_column([CODE + index for index in range(6)]).schema
    with pytest.raises(InputError, match=r"column 'x'.*holds floats"):
        read_new_rows(pd.DataFrame({"x": [float(CODE)]}), schema)


@pytest.mark.parametrize(("label", "value"), [("0037", 37), ("1000000000000000", 1e15)])
def test_a_category_is_found_after_a_numeric_type_changed_its_spelling(label, value):
    schema = read_column([label, "x", "y"]).schema
    assert read_new_rows(pd.DataFrame({"x": [value]}), schema)[0].tolist() == [[0]]


def test_long_codes_stay_distinct_as_labels_groups_order_and_identifiers():
    rows = np.arange(120)
    table = {"x": NOISE, "y": CODE + rows % 3, "g": CODE + rows // 3, "t": CODE - rows, "n": CODE + rows}
    dataset = load_source(table, {"groupBy": "g", "orderBy": "t"})
    assert dataset.schema.classes == [str(CODE + index) for index in range(3)]
    assert len(set(dataset.groups)) == 40
    assert dataset.holdout.tolist() == list(range(24))
    assert get_feature_names(dataset) == ["x"]


def test_close_timestamps_stay_distinct():
    times = pd.Timestamp("2024-05-01 12:00") + pd.to_timedelta(STEPS, "ms")
    assert rank_values(load_source({"t": times, "y": LABELS}).features[:, 0]) == rank_values(STEPS)


@pytest.mark.parametrize(("scale", "offset"), [(1e-50, 0), (1e300, 0), (1, 1e12)])
def test_a_sparse_feature_keeps_its_order_and_its_zeros(tmp_path, scale, offset):
    values = np.where(np.arange(120) % 4, (STEPS + 51 + offset) * scale, 0.0)
    path = tmp_path / "t.libsvm"
    path.write_text(
        "".join(f"{y:d} 1:{x!r}\n" for x, y in zip(values.tolist(), LABELS.tolist(), strict=True))
    )
    dataset = load_source(path, target=None)
    features = dataset.features.toarray()
    assert rank_values(features[:, 0]) == rank_values(values) and dataset.features.nnz == 90
    for source in (str(path), pd.DataFrame({"1": values})):
        np.testing.assert_array_equal(read_new_rows(source, dataset.schema)[0].toarray(), features)


@pytest.mark.parametrize("scale", [1e-300, 1e300])
def test_the_target_and_the_weights_stay_in_the_users_units(scale):
    target, weights = RNG.normal(size=120) * scale, NOISE * scale
    dataset = load_source({"x": STEPS, "y": target, "w": weights}, weight="w")
    np.testing.assert_array_equal(dataset.target, target)
    np.testing.assert_array_equal(dataset.weights, weights)


def test_an_ordinary_table_has_the_fingerprint_that_version_0_1_0_gave_it():
    table = make_customers().assign(w=NOISE[:60], sum=[0.1 + 0.2, 0.3, 0.7] * 20)
    assert (
        load_source(table, weight="w").fingerprint
        == "24c8b865663ca8565e6dcfe5bd2dc071a83668954ada1cde39cf225c49f9a59a"
    )


def test_a_change_of_units_changes_the_fingerprint():
    columns = [STEPS * 2.0**-200, STEPS * 2.0**-201, STEPS + 1e12, STEPS + 2e12]
    columns += [[f"{step} {unit}" for step in STEPS] for unit in ("kg", "lb")]
    assert len({load_source({"x": column, "y": LABELS}).fingerprint for column in columns}) == len(columns)


@pytest.mark.parametrize("distance", [20, 10**15])
def test_parties_agree_on_a_transform_that_keeps_all_their_codes_distinct(distance):
    codes = {
        "north": [CODE + index for index in range(6)],
        "south": [CODE + distance + index for index in range(6)],
    }
    schema = merge_schemas({party: read_column(values).schema for party, values in codes.items()})
    features = read_new_rows(pd.DataFrame({"x": codes["north"] + codes["south"]}), schema)[0]
    assert (np.diff(features[:, 0]) > 0).all()
