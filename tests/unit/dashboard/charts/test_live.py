from dataclasses import replace

import pytest

from kubetune_dashboard.charts import live


def test_the_incumbent_chart_shows_every_incumbent_without_reading_the_log(
    start_search, read_run, monkeypatch
):
    search = start_search().run_trials(9)
    monkeypatch.setattr(search.storage, "read_log", None)
    monkeypatch.setattr(live, "WARMUP_FRACTION", 0)
    rows = live.build_incumbent_chart(read_run(search))["datasets"]["steps"]
    for series, field in (("CV AUC", "score"), ("Holdout AUC", "holdout")):
        values = [row["value"] for row in rows if row["series"] == series and row["is_change"]]
        assert values == [getattr(incumbent, field) for incumbent in search.storage.get_incumbents()]


def test_only_the_last_incumbent_of_the_warmup_is_drawn(start_search, read_run):
    run = read_run(start_search().run_trials(30))
    assert len(run.summary.incumbents) > 1
    long_run = replace(run, summary=run.summary.replace(seconds=1e9))
    rows = live.build_incumbent_rows(long_run, "series", 1, use_holdout=False)
    assert [row["value"] for row in rows] == [run.summary.best.score] * 2


def test_many_workers_are_sampled_from_the_fastest_to_the_slowest(start_search, read_run):
    run = read_run(start_search(worker_count=3 * live.MAX_WORKER_BARS).run_trials(50))
    throughputs = [row["value"] for row in live.build_workers_chart(run)["datasets"]["bars"]]
    assert len(throughputs) == live.MAX_WORKER_BARS
    assert (throughputs[0], throughputs[-1]) == (pytest.approx(60), 0)
