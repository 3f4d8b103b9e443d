"""The facts about a learner that strategies may use."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from kubetune_core.records import Params
from kubetune_core.spec.learner import Direction, get_loss_sign
from kubetune_core.state.experiment import DataProfile

if TYPE_CHECKING:
    # A function's worker does not load the table libraries.
    from kubetune_worker.data.dataset import Dataset


@dataclass(frozen=True)
class LearnerInfo:
    direction: Direction = "minimize"
    # Values that are likely to do well, by canonical name. They need not be in the search space.
    default_params: Params = field(default_factory=dict)
    # The canonical name of each parameter that has several.
    parameter_aliases: Mapping[str, str] = field(default_factory=dict)
    # By parameter, the factor from a value that suits a target of ordinary magnitude to one that suits this target.
    range_factors: Mapping[str, float] = field(default_factory=dict)
    is_boosting: bool = False
    supports_pruning: bool = False
    # The fold noise that pruning assumes until it can be measured, as a fraction of the folds' spread.
    prior_fold_noise: float = 1.0
    profile: DataProfile | None = None
    # None if the learner has no table in this process, or if its rows must not influence proposals.
    dataset: Dataset | None = None

    def to_loss(self, score: float) -> float:
        """Convert a score to a value that is better when lower. The conversion is its own inverse."""
        return get_loss_sign(self.direction) * score
