from kubetune_dashboard.components.snippet import build_python_snippet


def test_the_snippet_constructs_the_estimator_with_fixed_params_and_budget(start_search, read_run):
    learner = {
        "type": "sklearn",
        "estimator": "sklearn.ensemble.ExtraTreesClassifier",
        "direction": "maximize",
        "budgetParameter": "n_estimators",
        "params": {"max_features": {"float": 1}},
    }
    space = {"max_depth": {"type": "choice", "values": [None]}}
    search = start_search(learner=learner, space=space, compute_score=lambda _, stage: stage).run_trials(1)
    namespace = {}
    exec(build_python_snippet(read_run(search)), namespace)
    model = namespace["model"]
    assert (model.n_estimators, model.max_depth, repr(model.max_features)) == (81, None, "1.0")
