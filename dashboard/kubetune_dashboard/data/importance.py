"""Parameter importance: the permutation importance of a forest that predicts the rank of an evaluation."""

from dataclasses import dataclass, field

import numpy as np

from kubetune_dashboard.data.history import EvaluationTable, FloatArray

MIN_ROW_COUNT = 20
MAX_ROW_COUNT = 2000
# The importances of a forest with a lower R² are noise.
MIN_R_SQUARED = 0.1
FOLD_COUNT = 3
# The forest is refitted once the number of evaluations has grown by this factor.
REFIT_GROWTH_FACTOR = 1.1


@dataclass(frozen=True)
class Importance:
    evaluation_count: int
    # Cross-validated.
    r_squared: float = 0.0
    # By parameter, in descending order, with a sum of 1. Empty if no reliable estimate exists.
    fractions: dict[str, float] = field(default_factory=dict)


def estimate_importance(table: EvaluationTable, stage: int, previous: Importance | None = None) -> Importance:
    """Estimate the importance of each parameter at `stage`. Return `previous` if the stage has grown little."""
    rows = table.get_scored_rows(stage)
    row_count = len(rows)
    if previous and previous.evaluation_count <= row_count <= previous.evaluation_count * REFIT_GROWTH_FACTOR:
        return previous
    if row_count < MIN_ROW_COUNT:
        return Importance(row_count)
    sample = np.random.default_rng(0).permutation(table.downsample_rows(rows, MAX_ROW_COUNT))
    # Ranks are robust to diverged trials, and invariant to a parameter's scale.
    features = np.column_stack([_compute_ranks(column[sample]) for column in table.params.values()])
    target = _compute_ranks(table.fields["loss"][sample])
    if target.var() == 0:
        return Importance(row_count)
    error, error_increases = _cross_validate_forest(features, target)
    r_squared = float(1 - error / target.var())
    error_increases = np.maximum(0, error_increases)
    if r_squared < MIN_R_SQUARED or not error_increases.any():
        return Importance(row_count)
    fractions = zip(table.params, (error_increases / error_increases.sum()).tolist(), strict=True)
    return Importance(row_count, r_squared, dict(sorted(fractions, key=lambda item: -item[1])))


def _compute_ranks(values: FloatArray) -> FloatArray:
    """Rank `values`. Equal values get the same rank, and NaN gets the highest."""
    return np.searchsorted(np.sort(values), values).astype(float)


def _cross_validate_forest(features: FloatArray, target: FloatArray) -> tuple[float, FloatArray]:
    """Return the out-of-fold mean squared error, and its increase when each feature is permuted."""
    # Importing scikit-learn takes a second, and no other part of the dashboard needs it.
    from sklearn.ensemble import ExtraTreesRegressor
    from sklearn.inspection import permutation_importance
    from sklearn.model_selection import KFold

    errors, error_increases = [], []
    for fold, (train_rows, test_rows) in enumerate(KFold(FOLD_COUNT).split(features)):
        forest = ExtraTreesRegressor(n_estimators=20, min_samples_leaf=2, random_state=fold)
        forest.fit(features[train_rows], target[train_rows])
        test_features, test_target = features[test_rows], target[test_rows]
        result = permutation_importance(
            forest,
            test_features,
            test_target,
            scoring="neg_mean_squared_error",
            n_repeats=1,
            random_state=fold,
        )
        errors.append(np.mean((forest.predict(test_features) - test_target) ** 2))
        error_increases.append(result.importances_mean)
    return float(np.mean(errors)), np.mean(error_increases, axis=0)
