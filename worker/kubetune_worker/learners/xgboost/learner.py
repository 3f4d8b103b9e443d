"""The XGBoost learner."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import xgboost

from kubetune_core.errors import InputError
from kubetune_core.records import Evaluation, Params
from kubetune_worker.data.dataset import Dataset, RowIndices
from kubetune_worker.learners import gpus
from kubetune_worker.learners.base import LearnerConfig, Trainer
from kubetune_worker.learners.table import FittedModel, Fitter, TableLearner
from kubetune_worker.learners.xgboost import params as xgboost_params
from kubetune_worker.learners.xgboost.checks import check_gpu_training, check_params
from kubetune_worker.learners.xgboost.devices import requires_gpu
from kubetune_worker.learners.xgboost.large_tables import BlockPredictor
from kubetune_worker.learners.xgboost.matrices import FoldMatrices
from kubetune_worker.learners.xgboost.objectives import choose_metric, get_baseline_params
from kubetune_worker.learners.xgboost.saving import save_booster
from kubetune_worker.learners.xgboost.scaling import fit_scaling
from kubetune_worker.learners.xgboost.trainer import IncrementalBooster, XGBoostTrainer
from kubetune_worker.metrics import Array
from kubetune_worker.models.impact import is_impact_encoded
from kubetune_worker.models.preprocessing import Preprocessing


@contextmanager
def _shorten_xgboost_errors() -> Iterator[None]:
    try:
        yield
    except xgboost.core.XGBoostError as error:
        raise ValueError(f"XGBoost: {xgboost_params.format_xgboost_error(error)}") from None


class XGBoostLearner(TableLearner):
    default_budget = xgboost_params.DEFAULT_BUDGET
    default_params = xgboost_params.DEFAULT_PARAMS
    parameter_aliases = xgboost_params.ALIASES
    is_boosting = True
    # Different configurations have their largest errors on the same rows.
    prior_fold_noise = 0.5

    def __init__(self, config: LearnerConfig, dataset: Dataset) -> None:
        spec, schema = config.spec, dataset.schema
        self._scaling = fit_scaling(config, dataset)
        check_params(config, dataset, self._scaling)
        super().__init__(config, dataset, choose_metric(spec, schema.task))
        self._fixed_params = spec.learner.fixed_params
        # A tuned objective is added once the best configuration is known.
        self._baseline_params = get_baseline_params(self._fixed_params, {})
        # By data fraction.
        self._matrices: dict[float, list[FoldMatrices]] = {}
        self._exit_stack = ExitStack()
        self.range_factors = self._scaling.get_range_factors(self._fixed_params)
        self.default_space = xgboost_params.adapt_default_space(spec, schema, self.range_factors)
        if not spec.space and not self.default_space:
            raise InputError("spec.learner.params: fixes every parameter of the default space; give a space")
        self._gpu_index = self._claim_gpu() if requires_gpu(spec) else None
        # Quantize now, so that it does not count toward `stop.time` and the worker's memory use is known.
        for matrices in self._get_fold_matrices(1.0):
            matrices.get_train_matrix(self._fixed_params)
            if not dataset.is_memory_mapped:
                _ = matrices.valid_matrix

    def _claim_gpu(self) -> int:
        # Without these checks, XGBoost would only warn and train on the CPU.
        if not (gpu_count := gpus.count_gpus()):
            raise InputError(
                "spec.learner: device is cuda, but this worker sees no GPU. Use device cpu, or in a cluster "
                "set workers.resources.limits to {nvidia.com/gpu: 1}"
            )
        if not xgboost.build_info()["USE_CUDA"]:
            raise InputError(
                "spec.learner: device is cuda, but this XGBoost is built without CUDA; "
                "install the package xgboost in place of xgboost-cpu"
            )
        with ExitStack() as claim_stack:
            index = gpus.claim_gpu(gpu_count, claim_stack)
            check_gpu_training(f"cuda:{index}")
            self._exit_stack.push(claim_stack.pop_all())
        return index

    def _get_fold_matrices(self, data_fraction: float) -> list[FoldMatrices]:
        if data_fraction not in self._matrices:
            self._matrices[data_fraction] = [
                FoldMatrices(
                    self.dataset,
                    self.config,
                    self._scaling,
                    self.dataset.get_fold_rows(fold_index, data_fraction),
                    fold.valid,
                )
                for fold_index, fold in enumerate(self.dataset.folds)
            ]
        return self._matrices[data_fraction]

    def _build_booster_params(self, params: Params, seed: int) -> Params:
        if params.get("device") in ("cuda", "gpu"):
            params = params | {"device": f"cuda:{self._gpu_index}"}
        schema = self.dataset.schema
        uses_impact = is_impact_encoded(self.config.spec, schema)
        return xgboost_params.build_booster_params(
            params, schema, self.config.thread_count, seed, uses_impact
        )

    def create_trainer(self, params: Params, seed: int) -> Trainer:
        booster_params = self._build_booster_params(self._fixed_params | params, seed)
        return XGBoostTrainer(booster_params, self.dataset, self.metric, self._get_fold_matrices)

    def create_fitter(self, rows: RowIndices, raise_if_cancelled: Callable[[], None]) -> Fitter:
        # Free the folds' memory for the larger matrices. A search that continues builds them again.
        self._matrices.clear()
        matrices = FoldMatrices(self.dataset, self.config, self._scaling, rows, self.dataset.holdout)

        @_shorten_xgboost_errors()
        def fit_model(evaluation: Evaluation | None) -> FittedModel:
            if evaluation:
                self._baseline_params = get_baseline_params(self._fixed_params, evaluation.params)
                params, round_count = self._fixed_params | evaluation.params, evaluation.budget or 0
            else:
                params, round_count = self._baseline_params, xgboost_params.DEFAULT_ROUNDS
            params = self._build_booster_params(params, self.config.spec.seed)
            incremental = IncrementalBooster(params, matrices)
            incremental.train_rounds(round_count, raise_if_cancelled)
            booster, transform = self._scaling.export_booster(incremental.booster, params)

            def predict_holdout() -> Array:
                if booster is incremental.booster:
                    return incremental.predict_valid()
                predictor = BlockPredictor(self.dataset, self.dataset.holdout, matrices.impact_tables, params)
                return predictor.predict(booster, incremental.round_count)

            def save_model(directory: Path) -> None:
                save_booster(
                    directory, booster, Preprocessing(self.dataset.schema, matrices.impact_tables, transform)
                )

            return FittedModel(predict_holdout, save_model)

        return fit_model

    def close(self) -> None:
        self._exit_stack.close()
