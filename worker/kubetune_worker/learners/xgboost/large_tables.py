"""Train and predict on a memory-mapped table block by block, without copying all its rows."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import xgboost

from kubetune_core.records import Params
from kubetune_worker.data.dataset import Dataset, Matrix, RowIndices
from kubetune_worker.metrics import Array
from kubetune_worker.models.impact import ImpactTables, apply_impact_encoding

# By default a booster keeps the histogram of every node, which for a deep tree takes more memory than the table.
LARGE_TABLE_PARAMS: Params = {"max_cached_hist_node": 512}


class RowBlocks(xgboost.DataIter):
    """Yields training rows to a QuantileDMatrix, which then holds only their bins."""

    def __init__(
        self,
        dataset: Dataset,
        rows: RowIndices,
        labels: Array,
        weights: Array | None,
        feature_types: list[str] | None,
    ) -> None:
        super().__init__()
        self._dataset = dataset
        self._rows = rows
        self._labels = labels
        self._weights = weights
        self._feature_types = feature_types
        self.reset()

    def reset(self) -> None:
        self._blocks: Iterator[tuple[RowIndices, Matrix]] = self._dataset.iter_blocks(self._rows)
        self._start = 0

    def next(self, input_data: Callable[..., Any]) -> bool:
        if (block := next(self._blocks, None)) is None:
            return False
        rows, features = block
        row_slice = slice(self._start, self._start + len(rows))
        self._start = row_slice.stop
        weights = None if self._weights is None else self._weights[row_slice]
        input_data(
            data=features, label=self._labels[row_slice], weight=weights, feature_types=self._feature_types
        )
        return True


class BlockPredictor:
    """Predicts the same rows repeatedly with one booster, running only the trees that are new."""

    def __init__(
        self, dataset: Dataset, rows: RowIndices, impact_tables: ImpactTables, params: Params
    ) -> None:
        self._dataset = dataset
        self._rows = rows
        self._impact_tables = impact_tables
        # Dropout changes the weights of earlier trees, whichever booster is named.
        self._can_reuse_margins = not (params.get("rate_drop") or params.get("one_drop"))
        # For each block, the sum of the first `_summed_rounds` rounds.
        self._margins: dict[int, Array] = {}
        self._summed_rounds = 0

    def predict(self, booster: xgboost.Booster, rounds: int) -> Array:
        # The last round is left for the call that turns margins into predictions.
        summed_rounds = rounds - 1 if self._can_reuse_margins else 0
        if summed_rounds < self._summed_rounds:
            self._margins, self._summed_rounds = {}, 0
        predictions = []
        for block_index, (_, block) in enumerate(self._dataset.iter_blocks(self._rows)):
            features = apply_impact_encoding(block, self._impact_tables)
            if summed_rounds > self._summed_rounds:
                self._margins[block_index] = booster.inplace_predict(
                    features,
                    iteration_range=(self._summed_rounds, summed_rounds),
                    predict_type="margin",
                    base_margin=self._margins.get(block_index),
                )
            predictions.append(
                booster.inplace_predict(
                    features,
                    iteration_range=(summed_rounds, rounds),
                    base_margin=self._margins.get(block_index),
                )
            )
        self._summed_rounds = summed_rounds
        return np.concatenate(predictions)
