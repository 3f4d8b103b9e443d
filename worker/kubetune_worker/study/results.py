"""Store an evaluation, with the holdout score and the files that an incumbent needs."""

from kubetune_core.artifacts.base import put_evaluation_files
from kubetune_core.artifacts.database import DatabaseArtifactStore
from kubetune_core.records import Evaluation, RungRank
from kubetune_core.storage.base import Lease
from kubetune_worker.history.incumbents import IncumbentCache
from kubetune_worker.study.session import WorkerSession
from kubetune_worker.study.trial import StageResult


class ResultWriter:
    def __init__(self, session: WorkerSession, scores_every_holdout: bool) -> None:
        self._storage = session.storage
        self._timer = session.timer
        self._scores_every_holdout = scores_every_holdout
        self._artifacts = DatabaseArtifactStore(session.storage)
        self._incumbents = IncumbentCache(session.storage)

    def write_result(self, lease: Lease, evaluation: Evaluation, result: StageResult) -> RungRank:
        """Raise LeaseLostError if the trial has gone to another worker, or the search has stopped."""
        timer = self._timer
        is_candidate = self._incumbents.beats_cached(evaluation)
        if is_candidate:
            with timer.measure_activity("store"):
                self._incumbents.refresh()
            is_candidate = self._incumbents.beats_cached(evaluation)
        # Before the evaluation is stored, so that no incumbent is ever without its holdout score or its files.
        if is_candidate or (self._scores_every_holdout and evaluation.state == "complete"):
            with timer.measure_activity("learner"):
                evaluation = evaluation.replace(holdout=result.score_holdout())
        files = result.pack_files() if is_candidate else None
        with timer.measure_activity("store"):
            if files is not None:
                evaluation = put_evaluation_files(self._artifacts, lease, evaluation, files)
            rank = self._storage.append_evaluation(lease, evaluation)
            if files is not None:
                superseded = self._incumbents.refresh() if rank.is_incumbent else [evaluation]
                for superseded_evaluation in superseded:
                    self._artifacts.delete(superseded_evaluation.artifact_name)
        timer.evaluation_count += 1
        if evaluation.state == "failed":
            timer.failure_count += 1
        return rank
