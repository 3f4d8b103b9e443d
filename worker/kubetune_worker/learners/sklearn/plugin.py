"""The scikit-learn plugin. The default space, the aliases and the budget depend on the estimator: see `factory`."""

from pathlib import Path

from kubetune_core.state.identity import Identity
from kubetune_worker.identity.code import identify_callable
from kubetune_worker.identity.modules import get_library_versions, is_user_module
from kubetune_worker.learners.base import Learner, LearnerConfig
from kubetune_worker.learners.plugin import LearnerPlugin
from kubetune_worker.learners.sklearn import FAMILY_NAME
from kubetune_worker.learners.user_code import get_code_directory, get_listed_files, import_object


class SklearnPlugin(LearnerPlugin):
    name = FAMILY_NAME

    def create_local_learner(self, config: LearnerConfig, temporary_directory: Path | None = None) -> Learner:
        from kubetune_worker.data.loading import load_dataset

        dataset = load_dataset(config.spec, config.base_dir, config.data_parts)
        # After loading, so that invalid data is reported without waiting for this import.
        from kubetune_worker.learners.sklearn.learner import SklearnLearner

        learner = SklearnLearner(config, dataset)
        learner.identity = identify_estimator(config).replace(data=dataset.fingerprint)
        return learner


def identify_estimator(config: LearnerConfig) -> Identity:
    """Return the code and library parts of the identity of `learner.estimator`."""
    module_name, _, name = str(config.spec.learner.estimator).rpartition(".")
    constructor, _ = import_object(module_name, name, get_code_directory(config), "estimator")
    identity = identify_callable(constructor, get_listed_files(config))
    package_names = {"sklearn"}
    if not is_user_module(module_name):
        package_names.add(module_name.partition(".")[0])
    return identity.replace(libraries=identity.libraries | get_library_versions(package_names))
