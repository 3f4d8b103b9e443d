"""Generate the candidate configurations of a new trial: `search.startWith` first, then the sampler's."""

from collections.abc import Iterator

import numpy as np

from kubetune_core.errors import InputError
from kubetune_core.records import Params
from kubetune_core.storage.base import hash_params
from kubetune_worker.history.context import SearchContext
from kubetune_worker.history.trial_history import TrialHistory
from kubetune_worker.samplers.base import Sampler
from kubetune_worker.search_space.grid import make_exhaustive_grid

# After this many duplicates a finite space is nearly exhausted, and enumerating it is faster than drawing.
_MAX_DRAWS_IN_FINITE_SPACE = 50
_MAX_DRAWS_IN_INFINITE_SPACE = 50_000


class CandidateGenerator:
    def __init__(self, context: SearchContext, sampler: Sampler) -> None:
        self._search_space = context.search_space
        self._seed = context.spec.seed
        self._sampler = sampler
        self._grid = sampler.grid or make_exhaustive_grid(context.search_space)
        initial_params = [
            self._complete_params(index, values)
            for index, values in enumerate(context.spec.search.start_with)
        ]
        self._initial_params = list({hash_params(params): params for params in initial_params}.values())
        # Otherwise a round trip is saved: no other trial has these parameters, and a retry draws them again.
        self.needs_deduplication = bool(initial_params) or not sampler.is_self_contained
        # The number of distinct configurations, or None if it is infinite.
        self.capacity: int | None = None
        if self._grid:
            outside_grid = [params for params in self._initial_params if params not in self._grid]
            self.capacity = self._grid.size + len(outside_grid)

    def generate_candidates(self, history: TrialHistory, trial_number: int) -> Iterator[Params]:
        """Yield configurations in order of preference. The trial gets the first that no other trial has had."""
        search_space, rng = self._search_space, self._create_rng(trial_number)
        if trial_number < len(self._initial_params):
            yield self._initial_params[trial_number]
        history.observe_sample_index(max(trial_number - len(self._initial_params), 0))
        yield from self._sampler.sample_params(history, search_space, rng)
        draw_count = _MAX_DRAWS_IN_FINITE_SPACE if self._grid else _MAX_DRAWS_IN_INFINITE_SPACE
        for _ in range(draw_count):
            yield search_space.decode(rng.random(len(search_space)).tolist())
        if self._grid:
            yield from self._grid.iterate_from(int(rng.random() * self._grid.size))

    def _create_rng(self, trial_number: int) -> np.random.Generator:
        return np.random.default_rng([self._seed, trial_number])

    def _complete_params(self, index: int, values: Params) -> Params:
        """Draw the parameters that an entry of `search.startWith` omits."""
        search_space, field_path = self._search_space, f"spec.search.startWith.{index}"
        point = self._create_rng(index).random(len(search_space))
        params = search_space.decode(point, search_space.validate_params(values, field_path))
        if inactive_names := sorted(values.keys() - params.keys()):
            raise InputError(
                f"{field_path}: {inactive_names[0]!r} is not active; also set what its `when` names"
            )
        return params
