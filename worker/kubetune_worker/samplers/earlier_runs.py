"""Converts the evaluations of a run in `search.transferFrom` to observations in this run's search space."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import chain, zip_longest
from typing import Any

from pydantic import TypeAdapter

from kubetune_core.errors import InputError
from kubetune_core.records import Evaluation, Record
from kubetune_core.state.experiment import Plan, StageInfo
from kubetune_worker.history.context import SearchContext
from kubetune_worker.search_space.aliases import resolve_aliases
from kubetune_worker.search_space.space import Dimension

_MIN_OBSERVATIONS = 10
# An evaluation up to this fraction of a range outside it is still informative about the range.
_RANGE_MARGIN = 0.25


class TransferObservation(Record):
    # In this run's unit cube. None where the earlier run had no such parameter, or it was inactive.
    point: list[float | None]
    effort: float
    # None for a failure.
    loss: float | None


# Serializes the observations of all earlier runs.
TRANSFER_RUNS_ADAPTER = TypeAdapter(list[list[TransferObservation]])


def compute_effort(stage: StageInfo) -> float:
    """Compute the relative cost of an evaluation at `stage`."""
    return (stage.budget or 1) * stage.data_fraction * stage.seeds


def build_transfer_observations(
    context: SearchContext,
    source_plan: Plan,
    evaluations: Iterable[Evaluation],
    source_aliases: Mapping[str, str],
    max_count: int,
) -> list[TransferObservation]:
    """Convert up to `max_count` of an earlier run's evaluations that lie within this run's search space.

    `source_aliases` are the parameter aliases of the earlier run's learner. Raises InputError if the two spaces
    share no parameter, or too few evaluations remain.
    """
    dimensions = resolve_aliases(
        {dimension.name: dimension for dimension in context.search_space.dimensions},
        context.learner.parameter_aliases,
    )
    source_space = resolve_aliases(source_plan.spec.space or {}, source_aliases)
    if not dimensions.keys() & source_space.keys():
        raise InputError(f"it tuned {', '.join(source_space)}, and none of them is in spec.space")

    fixed_params = source_plan.spec.learner.fixed_params
    observations_by_stage: defaultdict[int, list[TransferObservation]] = defaultdict(list)
    for evaluation in evaluations:
        params = resolve_aliases(fixed_params | evaluation.params, source_aliases)
        positions = {
            name: _find_position(dimension, params[name])
            for name, dimension in dimensions.items()
            if name in params
        }
        # Only a tuned value outside the space excludes an evaluation. A fixed one is treated as unknown.
        if any(positions[name] is None for name in positions.keys() & source_space.keys()):
            continue
        observation = TransferObservation(
            point=[positions.get(name) for name in dimensions],
            effort=compute_effort(source_plan.stages[evaluation.stage - 1]),
            loss=evaluation.loss,
        )
        observations_by_stage[evaluation.stage].append(observation)

    # Round-robin over the stages, because the cheapest one has the most evaluations.
    interleaved = chain.from_iterable(zip_longest(*observations_by_stage.values()))
    observations = [observation for observation in interleaved if observation is not None][:max_count]
    scored_count = sum(observation.loss is not None for observation in observations)
    if scored_count < _MIN_OBSERVATIONS:
        raise InputError(
            f"it has {scored_count} evaluations within spec.space; at least {_MIN_OBSERVATIONS} are required"
        )
    return observations


def _find_position(dimension: Dimension, value: Any) -> float | None:
    """Return the position of `value`, or None if it lies outside the dimension and its margin."""
    if dimension.choices:
        return dimension.encode(value) if repr(value) in map(repr, dimension.choices) else None
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    if dimension.parameter.log and value <= 0:
        return None
    position = dimension.encode(value)
    return position if -_RANGE_MARGIN <= position <= 1 + _RANGE_MARGIN else None
