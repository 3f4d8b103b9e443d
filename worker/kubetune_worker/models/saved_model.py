"""Predict with a saved model."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal, InvalidOperation
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from kubetune_core.errors import InputError
from kubetune_core.spec.data import ReadOptions
from kubetune_worker.data.dataset import Matrix
from kubetune_worker.data.encoding.new_rows import read_new_rows
from kubetune_worker.metrics import Array, predict_classes
from kubetune_worker.models.impact import apply_impact_encoding
from kubetune_worker.models.loaders import Trust, load_predictor
from kubetune_worker.models.manifest import MANIFEST_FILE, read_manifest
from kubetune_worker.models.preprocessing import PREPROCESSING_FILE, read_preprocessing


def argsort_labels(labels: Sequence[str]) -> list[int]:
    """Return the order of the probability columns: numeric if all labels are numbers, and otherwise as text."""
    try:
        return sorted(range(len(labels)), key=lambda index: (Decimal(labels[index]), labels[index]))
    except InvalidOperation:
        return sorted(range(len(labels)), key=labels.__getitem__)


@contextmanager
def _translate_load_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, BadZipFile, ValueError, TypeError, LookupError, RecursionError) as error:
        cause = str(error).partition("\n")[0][:200]
        raise InputError(f"cannot load {path}: {cause}; restore the model directory from a copy") from None


class SavedModel:
    def __init__(self, directory: Path, trust: Trust = ()) -> None:
        """`trust` names the types, besides the libraries' own, that a scikit-learn model may hold."""
        if not (directory / PREPROCESSING_FILE).exists():
            raise InputError(f"{directory} holds no model that kubetune can predict with")
        with _translate_load_errors(directory / PREPROCESSING_FILE):
            self._preprocessing = read_preprocessing(directory)
        with _translate_load_errors(directory / MANIFEST_FILE):
            self.manifest = read_manifest(directory)
        with _translate_load_errors(directory / self.manifest.model_file):
            self._predictor = load_predictor(directory, self.manifest, self._preprocessing, trust)
        self.schema = self._preprocessing.schema
        self.native = self._predictor.native

    def _predict_target(self, features: Matrix) -> Array:
        encoded_features = apply_impact_encoding(features, self._preprocessing.impact_tables)
        return self._preprocessing.target_transform.decode(
            np.asarray(self._predictor.predict(encoded_features))
        )

    def predict_table(
        self,
        source: str | pd.DataFrame,
        keep: Sequence[str] = (),
        reading: ReadOptions | None = None,
        warn: Callable[[str], None] = warnings.warn,
    ) -> pd.DataFrame:
        """Return, for each input row, the `keep` columns, `prediction`, and the probabilities sorted by label."""
        features, kept_columns = read_new_rows(source, self.schema, keep, reading, warn)
        predictions, classes = self._predict_target(features), self.schema.classes
        columns = {"prediction": predictions}
        if classes:
            by_class = predictions.T if predictions.ndim == 2 else (1 - predictions, predictions)
            columns["prediction"] = np.array(classes, dtype=object)[predict_classes(predictions)]
            columns |= {f"probability_{classes[index]}": by_class[index] for index in argsort_labels(classes)}
        if duplicate_names := sorted(columns.keys() & kept_columns.columns):
            raise InputError(
                f"cannot keep the column {duplicate_names[0]!r}: the predictions have one of that name"
            )
        return pd.concat([kept_columns, pd.DataFrame(columns, index=kept_columns.index)], axis=1)
