"""Select the (configuration, loss) pairs that a party submits when its search has ended."""

from collections.abc import Iterable

from kubetune_core.records import Evaluation
from kubetune_core.spec.federation import MAX_PAIRS
from kubetune_core.state.federation import PAIRS_ADAPTER, PartySubmission
from kubetune_core.storage import Storage

# No other field of an evaluation leaves the party.
_SUBMITTED_FIELDS = {"trial", "stage", "state", "params", "budget", "score", "loss", "seconds", "at"}


def build_submission(
    child_storage: Storage, party: str, max_pair_count: int | None
) -> tuple[PartySubmission, bytes]:
    """Return the totals of the search in `child_storage`, and its pairs as JSON."""
    statistics, record = child_storage.get_statistics(), child_storage.get_experiment()
    incumbent = statistics.incumbent
    assert record.plan and record.plan.fingerprint is not None
    assert incumbent and incumbent.score is not None
    evaluations = select_evaluations(
        child_storage.iterate_evaluations(), incumbent.fidelity_index, max_pair_count
    )
    pairs = [
        Evaluation(**evaluation.model_dump(include=_SUBMITTED_FIELDS), worker=party, rung_key="")
        for evaluation in evaluations
    ]
    pairs_json = PAIRS_ADAPTER.dump_json(pairs, exclude_defaults=True)
    submission = PartySubmission(
        pair_count=len(pairs),
        byte_count=len(pairs_json),
        best_score=incumbent.score,
        stop_reason=record.stop_reason or "",
        fingerprint=record.plan.fingerprint,
        trial_count=statistics.trial_count,
        evaluation_count=statistics.evaluation_count,
        failure_count=statistics.failure_count,
    )
    return submission, pairs_json


def select_evaluations(
    evaluations: Iterable[Evaluation], fidelity_index: int, max_count: int | None
) -> list[Evaluation]:
    """Return each trial's best evaluation at `fidelity_index`, best first, and at most `max_count` of them."""
    best_by_trial: dict[int, Evaluation] = {}
    for evaluation in evaluations:
        if evaluation.sort_key is None or evaluation.fidelity_index != fidelity_index:
            continue
        best = best_by_trial.get(evaluation.trial)
        if best is None or evaluation.loss_or_infinity <= best.loss_or_infinity:
            best_by_trial[evaluation.trial] = evaluation
    ranked = sorted(best_by_trial.values(), key=lambda evaluation: evaluation.loss_or_infinity)[:max_count]
    if len(ranked) <= MAX_PAIRS:
        return ranked
    # The surfaces must also model the regions of high loss, so the second half is an evenly spaced sample.
    half_count = MAX_PAIRS // 2
    return ranked[:half_count] + ranked[half_count :: len(ranked) // half_count]
