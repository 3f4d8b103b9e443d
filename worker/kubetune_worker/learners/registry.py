"""Find the plugin for a spec's `learner.type`."""

from pathlib import Path

from kubetune_core.spec import Spec
from kubetune_worker.learners.base import Learner, LearnerConfig
from kubetune_worker.learners.command import CommandPlugin
from kubetune_worker.learners.function import FunctionPlugin
from kubetune_worker.learners.plugin import LearnerPlugin
from kubetune_worker.learners.sklearn.plugin import SklearnPlugin
from kubetune_worker.learners.xgboost.plugin import XGBoostPlugin

PLUGINS: dict[str, LearnerPlugin] = {
    plugin.name: plugin for plugin in (XGBoostPlugin(), SklearnPlugin(), FunctionPlugin(), CommandPlugin())
}


def get_plugin(spec: Spec) -> LearnerPlugin:
    return PLUGINS[spec.learner.type]


def make_learner(config: LearnerConfig) -> Learner:
    """Create the learner as a worker uses it, which for most families is a proxy for a subprocess."""
    return get_plugin(config.spec).create_learner(config)


def make_local_learner(config: LearnerConfig, temporary_directory: Path | None = None) -> Learner:
    """Create the learner in this process. Trials create their directories in `temporary_directory`."""
    return get_plugin(config.spec).create_local_learner(config, temporary_directory)
