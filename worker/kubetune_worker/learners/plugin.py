"""The interface of a model family."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import ClassVar

from kubetune_core.spec import Spec
from kubetune_core.spec.space import Parameter
from kubetune_worker.learners.base import Learner, LearnerConfig
from kubetune_worker.learners.isolated.proxy import IsolatedLearner


class LearnerPlugin(ABC):
    """Answers what is known about a family without loading data, and creates its `Learner`.

    The learner adapts these defaults to the data, creates the trainers and saves the model. A plugin's module must
    not import a table or model library at the top, since every worker and the client import all plugins.
    """

    # The value of `spec.learner.type`, and the family in a saved model's manifest.
    name: ClassVar[str]
    # See `Learner.is_boosting`.
    is_boosting: ClassVar[bool] = False
    # Whether the parties of a federation can train one model together.
    supports_joint_training: ClassVar[bool] = False

    @property
    def parameter_aliases(self) -> Mapping[str, str]:
        """The canonical name of each parameter that has several names."""
        return {}

    def get_default_space(self, spec: Spec) -> dict[str, Parameter]:
        """Return the default search space, or an empty one if it depends on the data or on the user's code."""
        return {}

    def requires_gpu(self, spec: Spec) -> bool:
        return False

    def create_learner(self, config: LearnerConfig) -> Learner:
        """Create the learner for a worker. By default it runs in a subprocess, since it may hang or crash."""
        return IsolatedLearner(partial(self.create_local_learner, config), config.spec.learner.timeout)

    @abstractmethod
    def create_local_learner(self, config: LearnerConfig, temporary_directory: Path | None = None) -> Learner:
        """Create the learner in this process. Trials create their directories in `temporary_directory`."""
