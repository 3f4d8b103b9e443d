from kubetune_dashboard.charts.scatter import build_scatter_chart


def test_the_axes_follow_the_space_and_the_color_is_the_holdout_score(start_search, read_run):
    search = start_search().run_trials(30)
    run = read_run(search)
    chart = build_scatter_chart(
        run, run.cache.history.update_table(search.storage), "max_leaves", "subsample"
    )
    encoding, points = chart["spec"]["encoding"], chart["datasets"]["points"]
    assert (encoding["x"]["scale"].get("type"), encoding["y"]["scale"].get("type")) == ("log", None)
    assert encoding["color"]["legend"]["title"] == "Holdout AUC"
    assert {(point["stage"][0], point["x"], point["score"]) for point in points} == {
        (str(evaluation.stage), evaluation.params["max_leaves"], evaluation.holdout)
        for evaluation in search.storage.iterate_evaluations()
        if "max_leaves" in evaluation.params
    }
    assert max(points, key=lambda point: point["score"])["band_index"] == 0
