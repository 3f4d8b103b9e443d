"""Split rows into the holdout and the folds, and check that scores on them are meaningful."""
