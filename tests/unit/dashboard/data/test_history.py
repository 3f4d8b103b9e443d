"""The conversion of the log to columns, and the samples and importances that are computed from them."""

import json
import math
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubetune_core.records import Evaluation
from kubetune_core.spec.space import Parameter
from kubetune_core.storage.base import PAGE_SIZE
from kubetune_dashboard.charts.parallel import build_parallel_chart
from kubetune_dashboard.charts.scatter import build_scatter_chart
from kubetune_dashboard.data import history
from kubetune_dashboard.data.history import HistoryCache
from kubetune_dashboard.data.importance import estimate_importance

UNIT_INTERVAL = Parameter(type="float", low=0, high=1)


class FakeLogStorage:
    """Implements the only storage method that `HistoryCache` uses, and counts the lines that it returns."""

    def __init__(self, lines=()):
        self.lines = list(lines)
        self.read_count = 0

    def read_log(self, start, count):
        page = self.lines[start : start + count]
        self.read_count += len(page)
        return page


def make_line(trial, loss, params, **fields):
    """Return the log line of an evaluation at stage 1, which has failed if `loss` is None."""
    state = "failed" if loss is None else "complete"
    evaluation = Evaluation(
        trial=trial,
        stage=1,
        params=params,
        state=state,
        loss=loss,
        score=loss,
        worker="w",
        rung_key="r",
        **fields,
    )
    return evaluation.to_json().encode()


def make_table(space, lines):
    return HistoryCache(space).update_table(FakeLogStorage(lines))


def test_choices_that_compare_equal_stay_distinct_and_null_is_not_missing():
    space = {"c": Parameter(type="choice", values=[1, {"float": 1}, True, "1", None, [1, 2]])}
    all_params = [{"c": value} for value in (1, 1.0, True, "1", None, [1, 2])] + [{}]
    table = make_table(space, [make_line(trial, 0.5, params) for trial, params in enumerate(all_params)])
    np.testing.assert_array_equal(table.params["c"], [0, 1, 2, 3, 4, 5, math.nan])


def test_the_log_is_read_incrementally_and_earlier_tables_do_not_change():
    lines = [make_line(trial, trial, {"x": 0.5}) for trial in range(2 * PAGE_SIZE - 1)]
    storage = FakeLogStorage(lines[: PAGE_SIZE + 10])
    cache = HistoryCache({"x": UNIT_INTERVAL})
    first_table = cache.update_table(storage, timeout=0)
    assert len(first_table) == PAGE_SIZE
    assert cache.has_unread_rows
    storage.lines = lines
    assert cache.update_table(storage).fields["loss"].tolist() == list(range(len(lines)))
    assert not cache.has_unread_rows
    # The second update rereads one line, to detect a log that was reset.
    assert storage.read_count == len(lines) + 1
    assert first_table.fields["loss"].tolist() == list(range(PAGE_SIZE))


def test_the_number_of_failure_groups_is_bounded(monkeypatch):
    monkeypatch.setattr(history, "MAX_MESSAGE_COUNT", 2)
    table = make_table({}, [make_line(trial, None, {}, error=error) for trial, error in enumerate("abbbcbd")])
    groups = [(group.message, group.count, group.last_row) for group in table.failure_groups]
    assert groups == [("b", 4, 5), (history.OVERFLOW_MESSAGE, 2, 6), ("a", 1, 0)]


@given(
    st.lists(st.tuples(st.integers(0, 9), st.integers(0, 1), st.none() | st.integers(0, 5))), st.booleans()
)
def test_each_trial_is_listed_once_by_fidelity_and_loss_with_failures_last(results, reverse):
    table = make_table(
        {}, [make_line(trial, loss, {}, fidelity_index=index) for trial, index, loss in results]
    )
    rows = table.sort_trials(None, reverse=reverse).tolist()
    last_rows = {trial: row for row, (trial, _, _) in enumerate(results)}
    assert sorted(rows) == sorted(last_rows.values())
    sort_keys = [(-results[row][1], results[row][2]) for row in rows]
    scored_keys = [key for key in sort_keys if key[1] is not None]
    assert sort_keys[: len(scored_keys)] == sorted(scored_keys, reverse=reverse)


def test_the_sample_of_a_long_log_is_bounded_and_stable_and_includes_the_best(start_search, read_run):
    search = start_search().run_trials(1)
    run = read_run(search)
    lines = [make_line(trial, search.rng.random(), search.sample_params()) for trial in range(10_100)]
    old_table, table = make_table(run.space, lines[:10_000]), make_table(run.space, lines)
    old_sample = old_table.downsample_rows(old_table.get_scored_rows(1), 500, best_count=10)
    sample = table.downsample_rows(table.get_scored_rows(1), 500, best_count=10)
    assert len(sample) == 500
    assert sample[::-1][:10].tolist() == np.argsort(table.fields["loss"])[:10].tolist()
    assert len(np.intersect1d(old_sample, sample)) > 480
    for chart in (
        build_scatter_chart(run, table, "eta", "max_depth"),
        build_parallel_chart(run, table, 1, None),
    ):
        assert len(json.dumps(chart, allow_nan=False)) < 300_000


@pytest.mark.parametrize(
    ("compute_loss", "expected_names"),
    [
        pytest.param(lambda a, b: math.exp(40 * a), {"a"}, id="outliers"),
        pytest.param(lambda a, b: (a - 0.5) * (b - 0.5), {"a", "b"}, id="interaction"),
        pytest.param(lambda a, b: random.Random(a).random(), set(), id="noise"),
        pytest.param(lambda a, b: 1, set(), id="constant"),
    ],
)
def test_importance_identifies_the_parameters_that_affect_the_loss(compute_loss, expected_names):
    points = np.random.default_rng(1).random((300, 4)).tolist()
    lines = [
        make_line(trial, compute_loss(*point[:2]), dict(zip("abcd", point, strict=True)))
        for trial, point in enumerate(points)
    ]
    fractions = estimate_importance(make_table(dict.fromkeys("abcd", UNIT_INTERVAL), lines), 1).fractions
    assert {name for name, fraction in fractions.items() if fraction > 0.05} == expected_names
