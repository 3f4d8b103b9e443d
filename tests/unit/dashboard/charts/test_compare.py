from hypothesis import given
from hypothesis import strategies as st

from kubetune_dashboard.charts.compare import compute_rank_rows, have_same_data


@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 4)), min_size=1), st.booleans())
def test_a_rank_is_one_plus_the_number_of_better_runs(changes, maximize):
    score_rows = [
        {"series": name, "time": time, "value": value} for time, (name, value) in enumerate(changes)
    ]
    rank_rows = compute_rank_rows(score_rows, maximize=maximize)
    for time in range(len(changes)):
        scores = dict(changes[: time + 1])
        best_first = sorted(scores.values(), reverse=maximize)
        ranks = {row["series"]: row["value"] for row in rank_rows if row["time"] <= time}
        assert ranks == {name: best_first.index(score) + 1 for name, score in scores.items()}


def test_runs_with_different_splits_do_not_have_the_same_data(start_search, read_run):
    first_run = read_run(start_search("first", seed=0))
    assert have_same_data([first_run, read_run(start_search("same", seed=0))])
    assert not have_same_data([first_run, read_run(start_search("different", seed=1))])
