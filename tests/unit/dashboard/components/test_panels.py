from kubetune_dashboard.components.panels import render_live_tiles, render_progress_bar


def test_the_progress_and_the_remaining_budget_follow_the_nearest_limit(start_search, read_run):
    run = read_run(start_search(stop={"trials": 40, "time": "10h"}).run_trials(10))
    assert render_progress_bar(run).endswith(" 25%")
    assert "or 30 trials" in render_live_tiles(run)
