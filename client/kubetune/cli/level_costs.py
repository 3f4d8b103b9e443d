"""Estimate the cost of a search's levels before it runs."""

from contextlib import closing

from kubetune.console.formatting import format_duration
from kubetune_core.spec.search import Search
from kubetune_worker.history.context import SearchContext
from kubetune_worker.learners.base import EvaluationError, EvaluationRequest, Learner
from kubetune_worker.pruners.criteria import PruningCriteria

_PROBE_TIMEOUT_SECONDS = 5


def estimate_full_evaluation_seconds(context: SearchContext, learner: Learner) -> float | None:
    """Time the center of the space at the first level, and scale to all rows. None if it fails or times out."""
    spec, stage, timer = context.spec, context.stages[0], context.timer
    start_time = timer.clock()

    def raise_if_timed_out() -> None:
        if timer.clock() - start_time > _PROBE_TIMEOUT_SECONDS:
            raise EvaluationError(f"the timing trial took longer than {_PROBE_TIMEOUT_SECONDS} s")

    criteria = PruningCriteria(spec.search.budget.min, thresholds=None)
    request = EvaluationRequest(stage.budget, stage.data_fraction, criteria, raise_if_timed_out, timer)
    params = context.search_space.decode([0.5] * len(context.search_space))
    with closing(learner.create_trainer(params, spec.seed)) as trainer:
        try:
            trainer.evaluate(request)
        except EvaluationError:
            return None
    return (timer.clock() - start_time) / stage.data_fraction


def format_level_costs(search: Search, worker_count: int, full_seconds: float | None) -> list[str]:
    """Return a table of costs in full evaluations (all rows, one seed), assuming that time is linear in rows."""
    levels = search.resolved_levels
    costs = [level.data_fraction * level.seeds for level in levels]
    lines = ["Level  Data  Seeds  Cost in full evaluations"]
    for number, (level, cost) in enumerate(zip(levels, costs, strict=True), start=1):
        line = f"{number:5}{level.data_fraction:6.0%}{level.seeds:7}  {cost:.3g}"
        if full_seconds:
            line += f", about {cost * full_seconds:.2g}s"
        if level.time_limit:
            line += f"; limit {format_duration(level.time_limit)}"
        if level.time_limit and full_seconds:
            trial_count = max(worker_count * level.time_limit / (cost * full_seconds), 1)
            line += f", room for about {trial_count:,.0f} trials"
        lines.append(line)
    if search.algorithm != "agile":
        mean_cost = sum(cost / search.budget.factor**index for index, cost in enumerate(costs))
        lines.append(
            f"Cost     a trial from the first level takes {mean_cost:.3g} full evaluations on average, "
            f"{mean_cost / costs[-1]:.0%} of one at the last"
        )
    elif search.is_self_terminating:
        total_seconds = sum(level.time_limit or 0 for level in levels)
        lines.append(
            f"Cost     up to {format_duration(total_seconds)}, "
            f"or {format_duration(total_seconds * worker_count)} of worker time"
        )
    else:
        lines.append("Cost     a level without a timeLimit continues until it has stopped improving")
    return lines
