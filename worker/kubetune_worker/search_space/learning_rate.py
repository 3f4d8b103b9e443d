"""The learning rate of a boosting configuration."""

from kubetune_core.records import Params


def get_learning_rate(params: Params) -> float:
    """Return the tuned learning rate, or 1 if it is not tuned and thus equal for all configurations."""
    return float(params.get("eta") or params.get("learning_rate") or 1)
