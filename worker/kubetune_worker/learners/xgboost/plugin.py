"""The XGBoost plugin."""

from collections.abc import Mapping
from pathlib import Path

from kubetune_core.spec import Spec
from kubetune_core.spec.space import Parameter
from kubetune_core.state.identity import Identity
from kubetune_worker.identity.modules import get_library_versions
from kubetune_worker.learners.base import Learner, LearnerConfig
from kubetune_worker.learners.plugin import LearnerPlugin
from kubetune_worker.learners.xgboost import FAMILY_NAME
from kubetune_worker.learners.xgboost.devices import requires_gpu


class XGBoostPlugin(LearnerPlugin):
    name = FAMILY_NAME
    is_boosting = True
    supports_joint_training = True

    @property
    def parameter_aliases(self) -> Mapping[str, str]:
        from kubetune_worker.learners.xgboost.params import ALIASES

        return ALIASES

    def get_default_space(self, spec: Spec) -> dict[str, Parameter]:
        from kubetune_worker.learners.xgboost.params import get_default_space

        return get_default_space(spec.learner.fixed_params)

    def requires_gpu(self, spec: Spec) -> bool:
        return requires_gpu(spec)

    def create_learner(self, config: LearnerConfig) -> Learner:
        # Training can be cancelled after any round, so it needs no subprocess.
        return self.create_local_learner(config)

    def create_local_learner(self, config: LearnerConfig, temporary_directory: Path | None = None) -> Learner:
        from kubetune_worker.data.loading import load_dataset

        dataset = load_dataset(config.spec, config.base_dir, config.data_parts)
        # After loading, so that invalid data is reported without waiting for this import.
        from kubetune_worker.learners.xgboost.learner import XGBoostLearner

        learner = XGBoostLearner(config, dataset)
        learner.identity = Identity(data=dataset.fingerprint, libraries=get_library_versions(["xgboost"]))
        return learner
