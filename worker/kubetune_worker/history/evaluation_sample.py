"""A bounded sample of the log for surrogate models: the first, the best and the latest evaluations."""

from kubetune_core.records import Evaluation
from kubetune_core.storage import Storage

# The first evaluations cover the whole space, so a model that keeps them still knows the bad regions.
MAX_FIRST_COUNT, MAX_BEST_COUNT, MAX_LATEST_COUNT = 128, 192, 192


def count_evaluations(storage: Storage) -> int:
    return storage.get_statistics().evaluation_count


def read_page(storage: Storage, start: int, count: int) -> list[Evaluation]:
    return [Evaluation.model_validate_json(text) for text in storage.read_log(start, count)]


class EvaluationSample:
    def __init__(self, storage: Storage, best_rung_key: str) -> None:
        """When part of the log is skipped to keep up, its best evaluations are read from `best_rung_key`."""
        self._storage = storage
        self._best_rung_key = best_rung_key
        self._cursor = 0
        self._first: list[Evaluation] = []
        self._best: list[Evaluation] = []
        self._latest: list[Evaluation] = []

    def read_evaluations(self) -> list[Evaluation]:
        page = read_page(self._storage, self._cursor, MAX_LATEST_COUNT)
        self._cursor += len(page)
        self._first += page[: MAX_FIRST_COUNT - len(self._first)]
        best_candidates = page
        if len(page) == MAX_LATEST_COUNT:
            start = max(self._cursor, count_evaluations(self._storage) - MAX_LATEST_COUNT)
            last_page = read_page(self._storage, start, MAX_LATEST_COUNT)
            self._cursor = start + len(last_page)
            page = page + last_page
            best_candidates = page + self._storage.get_ranked_evaluations(self._best_rung_key, MAX_BEST_COUNT)
        self._latest = (self._latest + page)[-MAX_LATEST_COUNT:]
        self._best = sorted(_deduplicate(self._best + best_candidates), key=_get_rank_key)[:MAX_BEST_COUNT]
        return _deduplicate(self._first + self._best + self._latest)


def _get_rank_key(evaluation: Evaluation) -> tuple[int, float]:
    """Extend `Evaluation.sort_key` to evaluations with no score, which come last within their fidelity."""
    return evaluation.sort_key or (-evaluation.fidelity_index, evaluation.loss_or_infinity)


def _deduplicate(evaluations: list[Evaluation]) -> list[Evaluation]:
    return list({(evaluation.trial, evaluation.stage): evaluation for evaluation in evaluations}.values())
