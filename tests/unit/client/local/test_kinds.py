from pathlib import Path

import pytest

from kubetune.local import capacity
from kubetune.local.kinds import get_run_kind
from kubetune_core.spec import parse_spec
from kubetune_core.state.experiment import ExperimentRecord

GIGABYTE = 1 << 30
TABLE = {"data": {"source": "sklearn://wine"}}
FUNCTION = {
    "learner": {"type": "function", "function": "train:objective"},
    "space": {"x": {"type": "float", "low": 0, "high": 1}},
}


@pytest.fixture(autouse=True)
def use_eight_cores(monkeypatch):
    monkeypatch.setattr(capacity, "_count_cores", lambda: 8)


def make_record(fields):
    return ExperimentRecord(name="test", uid="uid", spec=parse_spec(fields), base_dir="/")


def compute_worker_counts(record, available_bytes=100 * GIGABYTE):
    return get_run_kind(record.spec).compute_worker_counts(record, Path("/run"), available_bytes)


@pytest.mark.parametrize(
    ("fields", "available_bytes", "expected_count"),
    [
        (TABLE, 100 * GIGABYTE, 8),
        (TABLE, 1, 1),
        (TABLE | {"workers": {"count": 20}}, 1, 20),
        (TABLE | {"workers": {"resources": {"requests": {"cpu": "4"}}}}, 100 * GIGABYTE, 2),
        ({"data": {"source": "s3://bucket/unknown-size.csv"}}, 100 * GIGABYTE, 1),
        (FUNCTION, 100 * GIGABYTE, 1),
    ],
)
def test_a_single_search_gets_the_workers_that_fit(fields, available_bytes, expected_count):
    assert compute_worker_counts(make_record(fields), available_bytes) == {(): expected_count}


def test_local_parties_start_with_one_worker_and_share_the_cores_once_they_have_joined():
    parties = [{"name": name, "source": f"{name}.csv"} for name in ("north", "south", "remote")]
    workers = {"parties": {"remote": {"count": 0}}}
    record = make_record({"data": {"target": "y"}, "federation": {"parties": parties}, "workers": workers})
    record = record.replace(federation_state=record.federation_state.replace(joined_parties=["north"]))
    assert compute_worker_counts(record) == {
        ("--aggregate",): 1,
        ("--party=north", "--private-dir=/run"): 4,
        ("--party=south", "--private-dir=/run"): 1,
    }
