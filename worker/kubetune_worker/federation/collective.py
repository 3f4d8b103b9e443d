"""A party's side of the joint training, on XGBoost's collective. It runs in a subprocess."""

import socket
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import xgboost
from xgboost.collective import CommunicatorContext, Op, allreduce, get_rank, get_world_size

from kubetune_core.artifacts.archive import pack_directory
from kubetune_core.errors import InputError
from kubetune_core.records import Evaluation
from kubetune_core.state.federation import SurfaceMinimum, TrainingReport
from kubetune_worker.data.dataset import Dataset, Schema
from kubetune_worker.data.encoding.encoder import TableEncoder
from kubetune_worker.data.loading import load_dataset, open_table
from kubetune_worker.data.parsing.names import normalize_name
from kubetune_worker.learners.base import LearnerConfig
from kubetune_worker.learners.table import compute_holdout_score
from kubetune_worker.learners.xgboost.large_tables import LARGE_TABLE_PARAMS
from kubetune_worker.learners.xgboost.matrices import FoldMatrices
from kubetune_worker.learners.xgboost.objectives import choose_metric
from kubetune_worker.learners.xgboost.params import build_booster_params
from kubetune_worker.learners.xgboost.saving import save_booster
from kubetune_worker.learners.xgboost.scaling import Scaling, fit_scaling
from kubetune_worker.learners.xgboost.trainer import IncrementalBooster
from kubetune_worker.metrics import find_metric
from kubetune_worker.metrics.units import TargetSummary, TargetTransform, compute_magnitude, compute_mean
from kubetune_worker.models.preprocessing import Preprocessing

# Applies to parties that reach the storage but not each other. A dead party is detected sooner, by its lease.
_COLLECTIVE_TIMEOUT_SECONDS = 600


class JointTrainingRequest(NamedTuple):
    """The inputs of one party."""

    party: str
    learner_config: LearnerConfig
    # The fingerprint of the party's data during its search.
    fingerprint: str
    # The merged schema of all parties.
    schema: Schema
    surface_minimum: SurfaceMinimum
    # The parent experiment's seed, since all parties must sample the same columns.
    seed: int
    tracker_address: tuple[str, int]
    # The best evaluation of the party's own search.
    party_best: Evaluation
    saves_model: bool


class _Normalization(NamedTuple):
    """The scaling of the target, and the divisor of the sample weights."""

    scaling: Scaling
    mean_weight: float


class _TrainedModel(NamedTuple):
    booster: xgboost.Booster
    target_transform: TargetTransform


def train_jointly(request: JointTrainingRequest) -> tuple[TrainingReport, bytes | None]:
    """Train with the other parties. Return this party's scores and, with `saves_model`, the model's archive."""
    config, dataset = request.learner_config, _load_with_merged_schema(request)
    weights = dataset.get_weights(dataset.train)
    mean_weight = compute_mean(weights) if weights is not None and config.normalize_units else 1.0
    party_normalization = _Normalization(fit_scaling(config, dataset), mean_weight)
    host, port = request.tracker_address
    with CommunicatorContext(
        dmlc_tracker_uri=socket.gethostbyname(host),
        dmlc_tracker_port=port,
        dmlc_task_id=request.party,
        dmlc_timeout=_COLLECTIVE_TIMEOUT_SECONDS,
    ):
        joint_normalization = _merge_normalizations(party_normalization, len(dataset.train))
        joint_model = _train_model(request, dataset, request.surface_minimum, joint_normalization)
    report = TrainingReport(step="trained")
    if len(dataset.holdout):
        party_model = _train_model(request, dataset, request.party_best, party_normalization)
        report = report.replace(
            holdout_row_count=len(dataset.holdout),
            holdout=_score_holdout(config, dataset, joint_model),
            holdout_alone=_score_holdout(config, dataset, party_model),
        )
    return report, _pack_model(joint_model, dataset) if request.saves_model else None


def _train_model(
    request: JointTrainingRequest,
    dataset: Dataset,
    configuration: SurfaceMinimum | Evaluation,
    normalization: _Normalization,
) -> _TrainedModel:
    # The weights are normalized here and not by the learner, since all parties must use one divisor.
    config = replace(request.learner_config, normalize_units=False)
    if dataset.weights is not None:
        dataset = replace(dataset, weights=dataset.weights / normalization.mean_weight)
    # A party with a large table limits its histogram cache, and the others must exchange the same histograms.
    params = LARGE_TABLE_PARAMS | config.spec.learner.fixed_params | configuration.params
    # A collective between GPUs would need NCCL.
    params = build_booster_params(
        params | {"device": "cpu"}, dataset.schema, config.thread_count, request.seed
    )
    matrices = FoldMatrices(dataset, config, normalization.scaling, dataset.train, dataset.holdout)
    incremental_booster = IncrementalBooster(params, matrices)
    incremental_booster.train_rounds(configuration.budget or 0, lambda: None)
    return _TrainedModel(*normalization.scaling.export_booster(incremental_booster.booster, params))


def _score_holdout(config: LearnerConfig, dataset: Dataset, model: _TrainedModel) -> float | None:
    schema = dataset.schema
    metric = find_metric(choose_metric(config.spec, schema.task), schema.task, len(schema.classes))
    predictions = model.booster.inplace_predict(dataset.features[dataset.holdout])
    return compute_holdout_score(dataset, metric, model.target_transform.decode(predictions))


def _merge_normalizations(normalization: _Normalization, row_count: int) -> _Normalization:
    """Return one normalization for all parties. This is a collective operation, so every party must call it."""
    summary = normalization.scaling.summary or TargetSummary(np.nan, np.nan, np.nan, np.nan)
    statistics_by_party = np.zeros((get_world_size(), 6))
    statistics_by_party[get_rank()] = (
        summary.median,
        summary.spread,
        summary.mean,
        # Only the order of magnitude of the largest target leaves the party.
        compute_magnitude(np.array(summary.max_absolute)),
        normalization.mean_weight,
        row_count,
    )
    statistics_by_party = allreduce(statistics_by_party.ravel(), Op.SUM).reshape(statistics_by_party.shape)
    medians, spreads, means, magnitudes, mean_weights, row_counts = statistics_by_party.T
    row_fractions = row_counts / row_counts.sum()
    mean_weight = 1.0 if (mean_weights == 1).all() else float(row_fractions @ mean_weights)
    if np.isnan(medians).any():
        return _Normalization(Scaling(), mean_weight)
    joint_summary = TargetSummary(
        median=float(np.median(medians)),
        spread=float(max(spreads.max(), np.ptp(medians) / 2)),
        mean=float(row_fractions @ means),
        max_absolute=2 * float(magnitudes.max()),
    )
    return _Normalization(Scaling(joint_summary), mean_weight)


def _load_with_merged_schema(request: JointTrainingRequest) -> Dataset:
    """Return the party's rows and splits, encoded with the columns, categories and classes of all parties."""
    config, schema = request.learner_config, request.schema
    dataset = load_dataset(config.spec, config.base_dir, config.data_parts)
    if dataset.fingerprint != request.fingerprint:
        raise InputError(
            f"the source of party {request.party!r} has changed since its search; restore it, or start a new run"
        )
    # Each party keeps its own date format.
    day_first = {normalize_name(column.source): column.day_first for column in dataset.schema.columns}
    columns = [
        column.replace(day_first=day_first.get(normalize_name(column.source))) for column in schema.columns
    ]
    table = open_table(config.spec, config.base_dir, dataset.profile.parts)[0]
    features = TableEncoder(schema.replace(columns=columns)).transform(table)
    target = dataset.target
    if schema.classes:
        case_sensitive = schema.read.case_sensitive
        merged_classes = [normalize_name(label, case_sensitive) for label in schema.classes]
        codes = [
            merged_classes.index(normalize_name(label, case_sensitive)) for label in dataset.schema.classes
        ]
        target = np.array(codes, float)[dataset.target.astype(int)]
    return replace(dataset, schema=schema, features=features[dataset.source_rows], target=target)


def _pack_model(model: _TrainedModel, dataset: Dataset) -> bytes:
    with TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        # Without the list of holdout rows, which would describe only this party.
        save_booster(
            directory, model.booster, Preprocessing(dataset.schema, target_transform=model.target_transform)
        )
        return pack_directory(directory)
