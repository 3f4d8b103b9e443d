"""Independent draws, uniform on each parameter's scale."""

from collections.abc import Iterator

import numpy as np

from kubetune_core.records import Params
from kubetune_worker.history.context import SearchContext
from kubetune_worker.history.trial_history import TrialHistory
from kubetune_worker.samplers.base import Sampler
from kubetune_worker.search_space.space import SearchSpace


class RandomSampler(Sampler):
    def __init__(self, context: SearchContext) -> None:
        # Two draws of an unconditional continuous parameter are almost surely different.
        self.is_self_contained = any(
            not dimension.value_count and not dimension.when for dimension in context.search_space.dimensions
        )

    def sample_params(
        self, history: TrialHistory, search_space: SearchSpace, rng: np.random.Generator
    ) -> Iterator[Params]:
        yield search_space.decode(rng.random(len(search_space)).tolist())
