"""Synthetic objectives for tests of search strategies."""

import itertools

from tests.support.runs import UNIT_INTERVAL

SPACE_2D = {"x": UNIT_INTERVAL, "y": UNIT_INTERVAL}


def compute_quadratic_loss(params, _stage=None):
    return (params["x"] - 0.3) ** 2 + (params["y"] - 0.7) ** 2


def make_decreasing_loss():
    """Return an objective whose loss is lower at each call."""
    call_counter = itertools.count()
    return lambda *_: -next(call_counter)
