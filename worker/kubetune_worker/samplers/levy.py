"""Lévy flights from the best configurations: mostly short steps, and occasionally a long one."""

from collections.abc import Iterator

import numpy as np

from kubetune_core.records import Evaluation, Params
from kubetune_worker.history.context import SearchContext
from kubetune_worker.history.trial_history import TrialHistory
from kubetune_worker.samplers.base import Sampler
from kubetune_worker.samplers.sobol import SobolSampler
from kubetune_worker.search_space.space import SearchSpace
from kubetune_worker.search_space.transform import SearchSpaceTransform

_POWER_LAW_EXPONENT = 1.3
# The published range is 0.001 to 0.3, but its median step of 0.006 changes a score by less than the score's noise.
_MIN_STEP_LENGTH, _MAX_STEP_LENGTH = 0.04, 1.0
_PARENT_COUNT = 3
_CANDIDATE_COUNT = 10


def compute_step_length(
    quantile: float, min_length: float = _MIN_STEP_LENGTH, max_length: float = _MAX_STEP_LENGTH
) -> float:
    """Return a quantile of the power law truncated to [`min_length`, `max_length`]."""
    exponent = 1 - _POWER_LAW_EXPONENT
    low, high = min_length**exponent, max_length**exponent
    return float((low + quantile * (high - low)) ** (1 / exponent))


class LevySampler(Sampler):
    def __init__(self, context: SearchContext) -> None:
        self._transform = SearchSpaceTransform(context.search_space)
        self._sobol_sampler = SobolSampler(context)
        self._stage_count = len(context.stages)
        self._initial_sample_count = max(10, 3 * len(context.search_space))

    def sample_params(
        self, history: TrialHistory, search_space: SearchSpace, rng: np.random.Generator
    ) -> Iterator[Params]:
        parents = self._find_parents(history)
        # Exploration is cheapest at the first level, so every other trial there continues the Sobol sequence.
        later_index = history.sample_index - self._initial_sample_count
        is_exploring = later_index < 0 or later_index % 2 == 1
        if not parents or (parents[0].stage == 1 and is_exploring):
            flight_count = max(later_index + 1, 0) // 2
            yield search_space.decode(self._sobol_sampler.generate_point(history.sample_index - flight_count))
        if not parents:
            return
        for _ in range(_CANDIDATE_COUNT):
            center = self._transform.encode_params([parents[rng.integers(len(parents))].params])
            direction = rng.normal(size=center.shape)
            step = compute_step_length(rng.random()) * direction / np.linalg.norm(direction)
            yield search_space.decode(self._transform.perturb_points(center, step, rng)[0])

    def _find_parents(self, history: TrialHistory) -> list[Evaluation]:
        """Return the best evaluations of the highest level that has a score."""
        for stage in range(self._stage_count, 0, -1):
            evaluations = history.get_ranked_evaluations(str(stage), _PARENT_COUNT)
            if parents := [evaluation for evaluation in evaluations if evaluation.loss is not None]:
                return parents
        return []
