"""Every point of a grid, in order."""

from collections.abc import Iterator

import numpy as np

from kubetune_core.errors import InputError
from kubetune_core.records import Params
from kubetune_worker.history.context import SearchContext
from kubetune_worker.history.trial_history import TrialHistory
from kubetune_worker.samplers.base import Sampler
from kubetune_worker.search_space.grid import Grid
from kubetune_worker.search_space.space import SearchSpace

MAX_GRID_SIZE = 1_000_000


class GridSampler(Sampler):
    grid: Grid

    def __init__(self, context: SearchContext) -> None:
        self.grid = Grid(context.search_space, context.spec.search.grid_points)
        if self.grid.size > MAX_GRID_SIZE:
            raise InputError(
                f"spec.space: a grid may have {MAX_GRID_SIZE:,} points, and this one has {self.grid.size:,}; "
                "tune fewer parameters, lower search.gridPoints, or use algorithm sobol"
            )

    def sample_params(
        self, history: TrialHistory, search_space: SearchSpace, rng: np.random.Generator
    ) -> Iterator[Params]:
        return self.grid.iterate_from(history.sample_index)
