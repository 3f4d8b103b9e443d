"""Import the user's own sampler, and check what it proposes."""

import os
import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from pkgutil import resolve_name

import numpy as np

from kubetune_core.errors import InputError
from kubetune_core.records import Params
from kubetune_core.variables import CODE_VARIABLE
from kubetune_worker.history.trial_history import TrialHistory
from kubetune_worker.samplers.base import Sampler
from kubetune_worker.search_space.space import SearchSpace

_FIELD = "spec.search.sampler"
# An endless generator may propose only configurations that other trials have had. Random draws follow.
_MAX_CANDIDATE_COUNT = 1000


def import_sampler(path: str, base_dir: Path) -> Sampler:
    """`path` is MODULE:NAME, of a sampler or of a class that needs no argument."""
    sys.path.insert(0, str(Path(os.environ.get(CODE_VARIABLE) or base_dir).absolute()))
    try:
        imported = resolve_name(path)
        sampler: Sampler = imported() if isinstance(imported, type) else imported
    except Exception as error:
        raise InputError(f"{_FIELD}: cannot create {path}: {type(error).__name__}: {error}") from error
    return sampler


class ValidatingSampler(Sampler):
    """Keeps parameters that are outside the space out of the storage, where they would break every reader."""

    def __init__(self, sampler: Sampler) -> None:
        if not callable(getattr(sampler, "sample_params", None)):
            raise InputError(
                f"{_FIELD}: {type(sampler).__name__} has no method sample_params(history, search_space, rng)"
            )
        self._sampler = sampler

    def sample_params(
        self, history: TrialHistory, search_space: SearchSpace, rng: np.random.Generator
    ) -> Iterator[Params]:
        candidates = self._sampler.sample_params(history, search_space, rng)
        for params in islice(candidates, _MAX_CANDIDATE_COUNT):
            yield _validate_params(params, search_space)


def _validate_params(params: object, search_space: SearchSpace) -> Params:
    if not isinstance(params, dict):
        raise InputError(
            f"{_FIELD}: sample_params must yield a dict of parameters, got {type(params).__name__}"
        )
    values = {
        name: value.item() if isinstance(value, np.generic) else value for name, value in params.items()
    }
    # Decoding drops the inactive parameters, and reveals the active ones that are missing.
    active_params = search_space.decode(
        [0.5] * len(search_space), search_space.validate_params(values, _FIELD)
    )
    if missing_names := sorted(active_params.keys() - values.keys()):
        raise InputError(f"{_FIELD}: sample_params gave no value for {missing_names[0]!r}")
    return active_params
