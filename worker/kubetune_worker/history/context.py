"""The constants that samplers, schedulers, pruners and terminators are created from."""

from dataclasses import dataclass, field
from typing import Any

from kubetune_core.spec import Spec
from kubetune_core.state.experiment import StageInfo
from kubetune_worker.history.activity_timer import ActivityTimer
from kubetune_worker.history.learner_info import LearnerInfo
from kubetune_worker.search_space.space import SearchSpace


@dataclass(frozen=True)
class SearchContext:
    # The plan's spec, with every default filled in. `stop` and `workers` may since have changed in the record.
    spec: Spec
    search_space: SearchSpace
    stages: list[StageInfo]
    learner: LearnerInfo
    timer: ActivityTimer
    # The observations of each run in `search.transferFrom`.
    transfer_runs: list[list[Any]] = field(default_factory=list)
