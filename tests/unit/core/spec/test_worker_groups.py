from kubetune_core.spec import parse_spec
from kubetune_core.spec.worker_groups import GroupRole, WorkerGroup, list_worker_groups


def test_single_search_has_one_group_without_a_party():
    spec = parse_spec({"data": {"source": "x.csv"}})
    assert list_worker_groups(spec) == [WorkerGroup(GroupRole.SEARCH, None, spec, None)]


def test_federation_has_an_aggregator_and_one_group_for_each_party():
    spec = parse_spec(
        {
            "federation": {"parties": [{"name": name, "source": f"{name}.csv"} for name in "ba"]},
            "workers": {"count": 3, "parties": {"a": {"count": 0}}},
        }
    )
    groups = list_worker_groups(spec)
    assert [(group.role, group.party, group.count, group.reads_data) for group in groups] == [
        (GroupRole.AGGREGATOR, None, 1, False),
        (GroupRole.PARTY, "b", 3, True),
        (GroupRole.PARTY, "a", 0, True),
    ]
    assert [(group.spec.data.source, group.spec.seed, group.spec.federation) for group in groups[1:]] == [
        ("b.csv", 0, None),
        ("a.csv", 1, None),
    ]
