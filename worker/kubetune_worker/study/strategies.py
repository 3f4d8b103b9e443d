"""Create the sampler, the scheduler and the pruner of a plan."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from kubetune_core.state.experiment import Plan
from kubetune_worker.history.context import SearchContext
from kubetune_worker.history.learner_info import LearnerInfo
from kubetune_worker.pruners.fold_racing import FoldRacingPruner
from kubetune_worker.samplers.base import Sampler
from kubetune_worker.schedulers.base import Scheduler
from kubetune_worker.search_space.space import SearchSpace
from kubetune_worker.study.algorithms import find_algorithm
from kubetune_worker.study.candidates import CandidateGenerator
from kubetune_worker.study.session import WorkerSession
from kubetune_worker.study.transfer import load_transfer_runs
from kubetune_worker.study.user_sampler import ValidatingSampler, import_sampler


class Strategies(NamedTuple):
    context: SearchContext
    candidates: CandidateGenerator
    scheduler: Scheduler
    pruner: FoldRacingPruner


def create_strategies(
    session: WorkerSession, plan: Plan, learner: LearnerInfo, base_dir: Path, user_sampler: Sampler | None
) -> Strategies:
    spec = plan.spec
    context = SearchContext(spec, SearchSpace(spec.space or {}), plan.stages, learner, session.timer)
    algorithm = find_algorithm(spec, learner.is_boosting)
    if user_sampler is None and spec.search.sampler:
        user_sampler = import_sampler(spec.search.sampler, base_dir)
    sampler: Sampler
    if user_sampler is not None:
        sampler = ValidatingSampler(user_sampler)
    elif spec.search.transfer_from:
        transfer_runs = load_transfer_runs(context, session.storage, base_dir)
        sampler = algorithm.create_sampler(replace(context, transfer_runs=transfer_runs))
    else:
        sampler = algorithm.create_sampler(context)
    scheduler = algorithm.scheduler_class(context)
    pruner = FoldRacingPruner(
        context,
        stops_early=scheduler.stops_early,
        is_halving=scheduler.is_halving,
        fidelity_indexes=scheduler.fidelity_indexes,
    )
    return Strategies(context, CandidateGenerator(context, sampler), scheduler, pruner)
