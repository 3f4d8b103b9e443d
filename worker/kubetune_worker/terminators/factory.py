"""Create the terminators that `spec.stop` asks for."""

from kubetune_core.spec.search import Stop
from kubetune_worker.history.context import SearchContext
from kubetune_worker.terminators.base import StopCriterion, Terminator
from kubetune_worker.terminators.failures import FailureTerminator
from kubetune_worker.terminators.progress import ProgressTerminator
from kubetune_worker.terminators.score import ScoreTerminator
from kubetune_worker.terminators.stagnation import PlateauCriterion, StagnationCriterion


def create_terminators(context: SearchContext, stop: Stop) -> list[Terminator]:
    terminators: list[Terminator] = [FailureTerminator()]
    if stop.score is not None:
        terminators.append(ScoreTerminator(context, stop.score))
    if criteria := create_stop_criteria(context, stop):
        terminators.append(ProgressTerminator(context, criteria))
    return terminators


def create_stop_criteria(context: SearchContext, stop: Stop) -> list[StopCriterion]:
    criteria: list[StopCriterion] = []
    if stop.converged:
        # Only this criterion needs SciPy.
        from kubetune_worker.terminators.convergence import ConvergenceCriterion

        tolerance = None if stop.converged is True else stop.converged
        criteria.append(ConvergenceCriterion(context, tolerance))
    if stop.stagnation:
        criteria.append(StagnationCriterion(stop.stagnation))
    if stop.is_empty and not context.spec.search.is_finite:
        criteria.append(PlateauCriterion(len(context.search_space)))
    return criteria
