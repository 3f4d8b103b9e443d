"""Apply a scheduler's promotion exactly once, although several workers may plan it and any may die."""

from kubetune_core.state.experiment import ExperimentRecord
from kubetune_core.storage import Storage
from kubetune_worker.schedulers.base import Promotion

_LOCK_NAME = "level"


def apply_promotion(storage: Storage, worker: str, promotion: Promotion) -> None:
    def is_pending(experiment: ExperimentRecord) -> bool:
        return experiment.strategy_state.get(promotion.state_key) == promotion.previous_state

    def update_state(experiment: ExperimentRecord) -> ExperimentRecord:
        if not is_pending(experiment):
            return experiment
        state = experiment.strategy_state | {promotion.state_key: promotion.new_state}
        return experiment.replace(strategy_state=state)

    if storage.acquire_lock(worker, _LOCK_NAME) is None:
        return
    try:
        if not is_pending(storage.get_experiment()):
            return
        # The queue comes first: if this worker dies here, another repeats the promotion, and queueing is idempotent.
        for evaluation in promotion.evaluations:
            storage.enqueue_trial(evaluation.trial, evaluation.params, promotion.stage)
        storage.update_experiment(update_state)
        # A better result may have arrived meanwhile, from a worker that still saw the previous state.
        [best] = storage.get_ranked_evaluations(promotion.evaluations[0].rung_key, 1)
        storage.enqueue_trial(best.trial, best.params, promotion.stage)
    finally:
        storage.release_lock(worker, _LOCK_NAME)
