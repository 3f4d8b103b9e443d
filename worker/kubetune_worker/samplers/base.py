"""The interface of a sampler."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np

from kubetune_core.records import Params
from kubetune_worker.history.trial_history import TrialHistory
from kubetune_worker.search_space.grid import Grid
from kubetune_worker.search_space.space import SearchSpace


class Sampler(ABC):
    """Proposes configurations. Each worker has its own instance, which may cache what it computes."""

    # True if the first candidate depends only on the trial's number and differs from that of every other trial.
    # The study then skips the check for duplicates.
    is_self_contained = False
    # Set by a sampler that proposes only the points of a grid, so that the search ends when they are exhausted.
    grid: Grid | None = None

    @abstractmethod
    def sample_params(
        self, history: TrialHistory, search_space: SearchSpace, rng: np.random.Generator
    ) -> Iterator[Params]:
        """Yield candidates for one trial, best first.

        The trial gets the first candidate that no other trial has had. If there is none, it gets a random one.

        Args:
            history: The trials of all workers. `history.sample_index` is the index of this sample.
            search_space: The tuned parameters. `decode` converts a point of the unit cube to a configuration.
            rng: Seeded by the experiment's seed and the trial's number. A sampler that uses no other source of
                randomness is reproducible.
        """
