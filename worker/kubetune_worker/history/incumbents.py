"""A worker's cached incumbent. The storage is queried only when a result beats the cached one."""

from kubetune_core.records import Evaluation
from kubetune_core.storage import Storage


class IncumbentCache:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._cursor = 0
        self.best: Evaluation | None = None

    def refresh(self) -> list[Evaluation]:
        """Read the new incumbents, and return those that have been superseded since the last call."""
        incumbents = self._storage.get_incumbents(self._cursor)
        self._cursor += len(incumbents)
        if self.best:
            incumbents.insert(0, self.best)
        if incumbents:
            self.best = incumbents.pop()
        return incumbents

    def beats_cached(self, evaluation: Evaluation) -> bool:
        if (sort_key := evaluation.sort_key) is None:
            return False
        best_key = self.best.sort_key if self.best else None
        return best_key is None or sort_key < best_key
