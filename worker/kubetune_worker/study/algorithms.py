"""The registry of algorithms: the sampler and the scheduler of each `search.algorithm`."""

from pkgutil import resolve_name
from typing import NamedTuple

from kubetune_core.spec import Spec
from kubetune_core.spec.search import Algorithm
from kubetune_worker.history.context import SearchContext
from kubetune_worker.samplers.base import Sampler
from kubetune_worker.schedulers.base import Scheduler
from kubetune_worker.schedulers.early_stopping import EarlyStoppingScheduler
from kubetune_worker.schedulers.full_budget import FullBudgetScheduler
from kubetune_worker.schedulers.halving import HalvingScheduler
from kubetune_worker.schedulers.hyperband import HyperbandScheduler
from kubetune_worker.schedulers.timed_levels import TimedLevelScheduler


class AlgorithmDefinition(NamedTuple):
    # MODULE:CLASS within `samplers`, so that a worker imports only the libraries of the sampler that it uses.
    sampler_path: str
    scheduler_class: type[Scheduler]

    def create_sampler(self, context: SearchContext) -> Sampler:
        sampler: Sampler = resolve_name(f"kubetune_worker.samplers.{self.sampler_path}")(context)
        return sampler


ALGORITHMS: dict[Algorithm, AlgorithmDefinition] = {
    "auto": AlgorithmDefinition("auto:AutoSampler", HalvingScheduler),
    "random": AlgorithmDefinition("random:RandomSampler", FullBudgetScheduler),
    "sobol": AlgorithmDefinition("sobol:SobolSampler", FullBudgetScheduler),
    "grid": AlgorithmDefinition("grid:GridSampler", FullBudgetScheduler),
    "adbo": AlgorithmDefinition("adbo:AdboSampler", FullBudgetScheduler),
    "asha": AlgorithmDefinition("random:RandomSampler", HalvingScheduler),
    "hyperband": AlgorithmDefinition("random:RandomSampler", HyperbandScheduler),
    "hyperband-transfer": AlgorithmDefinition("transfer:TransferSampler", HyperbandScheduler),
    "agile": AlgorithmDefinition("levy:LevySampler", TimedLevelScheduler),
}


def find_algorithm(spec: Spec, is_boosting: bool) -> AlgorithmDefinition:
    """Return the definition for a spec whose defaults are filled in. That of `auto` depends on the learner."""
    search = spec.search
    definition = ALGORITHMS[search.algorithm]
    if search.algorithm != "auto":
        return definition
    if is_boosting:
        scheduler_class = HalvingScheduler if search.levels else EarlyStoppingScheduler
        return AlgorithmDefinition("boosting:BoostingSampler", scheduler_class)
    if search.levels or search.budget.min:
        return definition
    return definition._replace(scheduler_class=FullBudgetScheduler)
