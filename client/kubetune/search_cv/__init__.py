"""`kubetune.SearchCV`: the search as a scikit-learn estimator."""
