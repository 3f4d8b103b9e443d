"""Each candidate's per-split results, in the format of scikit-learn's `_fit_and_score`.

An `Evaluation` holds only one metric's test scores, so the full results go through a private directory.
"""

import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from uuid import uuid4

from kubetune_core.records import Evaluation, Params

SplitResult = dict[str, Any]


@dataclass(frozen=True)
class CandidateResult:
    state: str
    # Fewer than the number of splits if the candidate was pruned; none if it crashed or timed out.
    splits: list[SplitResult]
    error: str | None = None


def write_result(directory: Path, coordinates: Params, result: CandidateResult) -> None:
    path = directory / uuid4().hex
    path.write_bytes(pickle.dumps((_compute_key(coordinates), result)))
    # Renamed once complete, because a timeout may kill this process at any point.
    path.rename(path.with_suffix(".result"))


def read_results(directory: Path, evaluations: list[Evaluation]) -> list[CandidateResult]:
    """Return one result for each evaluation. Several evaluations may have the same coordinates."""
    results_by_key: dict[str, list[CandidateResult]] = {}
    for path in sorted(directory.glob("*.result"), key=lambda path: path.stat().st_mtime_ns):
        key, result = pickle.loads(path.read_bytes())
        results_by_key.setdefault(key, []).append(result)
    results = []
    for evaluation in evaluations:
        matches = results_by_key.get(_compute_key(evaluation.params))
        results.append(matches.pop(0) if matches else CandidateResult("failed", [], evaluation.error))
    return results


def _compute_key(coordinates: Params) -> str:
    return repr(sorted((name, float(value)) for name, value in coordinates.items()))


def pad_splits(
    results: list[CandidateResult], split_count: int, error_score: float | str
) -> list[SplitResult]:
    """Return `split_count` rows for each candidate: NaN for a pruned split, `error_score` for a lost one."""
    scored_splits = (split for result in results for split in result.splits if not split["fit_error"])
    # A callable scorer's metric names are known only from a successful split.
    example_scores = next(scored_splits, {}).get("test_scores")

    def fill_scores(value: float | str) -> Any:
        return dict.fromkeys(example_scores, value) if isinstance(example_scores, dict) else value

    rows = []
    for result in results:
        for split in result.splits:
            if split["fit_error"]:
                scores = fill_scores(error_score)
                rows.append(split | {"test_scores": scores, "train_scores": scores})
            else:
                rows.append({"train_scores": None} | split)
        scores = fill_scores(float("nan") if result.state == "pruned" else error_score)
        placeholder = {
            "fit_error": result.error,
            "fit_time": float("nan"),
            "score_time": float("nan"),
            "test_scores": scores,
            "train_scores": scores,
        }
        rows += [placeholder] * (split_count - len(result.splits))
    return rows
