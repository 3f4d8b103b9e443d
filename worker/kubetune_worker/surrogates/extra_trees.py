"""An ensemble of extremely randomized trees that predicts a mean and a standard deviation."""

import numpy as np
from sklearn import config_context
from sklearn.tree import ExtraTreeRegressor

from kubetune_worker.search_space.transform import Array

_TREE_COUNT = 32
_MIN_LEAF_ROWS = 2
_FEATURE_FRACTION = 5 / 6


class ExtraTreesSurrogate:
    """Fits single trees: at this size, scikit-learn's forest spends most of its time on validation and dispatch.

    Splits are random, because optimal splits agree between observations and so understate the uncertainty there.
    """

    def __init__(self, features: Array, targets: Array, rng: np.random.Generator) -> None:
        rows = features.astype(np.float32)
        random_state = np.random.RandomState(rng.integers(2**32))
        self.trees = []
        with config_context(skip_parameter_validation=True):
            for _ in range(_TREE_COUNT):
                regressor = ExtraTreeRegressor(
                    min_samples_leaf=_MIN_LEAF_ROWS, max_features=_FEATURE_FRACTION, random_state=random_state
                )
                self.trees.append(regressor.fit(rows, targets, check_input=False).tree_)

    def predict(self, features: Array) -> tuple[Array, Array]:
        """Return the mean and the standard deviation, which covers variance between trees and within leaves."""
        rows = np.ascontiguousarray(features, np.float32)
        leaves_by_tree = [(tree, tree.apply(rows)) for tree in self.trees]
        leaf_means = np.array([tree.value[leaves, 0, 0] for tree, leaves in leaves_by_tree])
        leaf_variance = np.mean([tree.impurity[leaves] for tree, leaves in leaves_by_tree], axis=0)
        return leaf_means.mean(axis=0), np.sqrt(leaf_means.var(axis=0) + np.maximum(leaf_variance, 0))
