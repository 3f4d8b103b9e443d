"""One scrambled Sobol sequence, shared by all workers: sample n is its n-th point."""

from collections.abc import Iterator

import numpy as np
from scipy.stats import qmc

from kubetune_core.records import Params
from kubetune_worker.history.context import SearchContext
from kubetune_worker.history.trial_history import TrialHistory
from kubetune_worker.samplers.base import Sampler
from kubetune_worker.search_space.space import SearchSpace
from kubetune_worker.search_space.transform import Array


class SobolSampler(Sampler):
    def __init__(self, context: SearchContext) -> None:
        self._sequence = qmc.Sobol(len(context.search_space), rng=context.spec.seed)

    def sample_params(
        self, history: TrialHistory, search_space: SearchSpace, rng: np.random.Generator
    ) -> Iterator[Params]:
        yield search_space.decode(self.generate_point(history.sample_index))

    def generate_point(self, index: int) -> Array:
        """Return the point at `index` of the sequence."""
        if index < self._sequence.num_generated:
            self._sequence.reset()
        if skip_count := index - self._sequence.num_generated:
            self._sequence.fast_forward(skip_count)
        point: Array = self._sequence.random(1)[0]
        return point
