"""The definition of a metric, and conventions for predictions and scores."""

from collections.abc import Callable
from typing import Any, NamedTuple

from numpy.typing import NDArray

from kubetune_core.spec.learner import Direction

# Predictions are values, the positive class's probability, or one column of probabilities per class.
Array = NDArray[Any]
Weights = Array | None
# Takes the target, the predictions and the weights.
ScoreFunction = Callable[[Array, Array, Weights], float]


class Metric(NamedTuple):
    name: str
    direction: Direction
    score: ScoreFunction
    is_sklearn_scorer: bool = False


def predict_classes(predictions: Array) -> Array:
    """Convert probabilities to the codes of the most probable classes."""
    classes: Array = predictions.argmax(axis=1) if predictions.ndim == 2 else (predictions > 0.5).astype(int)
    return classes


def compute_remaining_error(score: float, sign: int) -> float:
    """Return the distance from `score` to a perfect score. `sign` is -1 for a maximized metric, and else 1.

    A positive maximized score is perfect at 1. Errors and negated errors are perfect at 0.
    """
    if sign < 0 and score > 0:
        return abs(1 - score)
    return abs(score)
