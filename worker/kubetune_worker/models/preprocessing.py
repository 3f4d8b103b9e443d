"""`preprocessing.json`, which describes the conversions before and after the library's own model."""

import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from kubetune_worker.data.dataset import Schema
from kubetune_worker.metrics.units import IDENTITY, TargetTransform
from kubetune_worker.models.impact import ImpactTables

PREPROCESSING_FILE = "preprocessing.json"


@dataclass(frozen=True)
class Preprocessing:
    schema: Schema
    impact_tables: ImpactTables = field(default_factory=dict)
    # Converts the model's predictions to the target's units.
    target_transform: TargetTransform = IDENTITY
    # Divides the margins of a classifier that gives no probabilities.
    temperature: float | None = None
    # Of the model file. Version 0.1.0 stored none.
    model_sha256: str | None = None

    @property
    def feature_count(self) -> int:
        """The number of the model's inputs. Impact encoding may replace a column by several."""
        return len(self.schema.columns) + sum(table.shape[1] - 1 for table in self.impact_tables.values())


def compute_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_preprocessing(directory: Path, preprocessing: Preprocessing) -> None:
    document: dict[str, Any] = preprocessing.schema.model_dump(mode="json")
    if preprocessing.target_transform != IDENTITY:
        document["target_scale"], document["target_offset"] = preprocessing.target_transform
    if preprocessing.temperature is not None:
        document["temperature"] = preprocessing.temperature
    if preprocessing.model_sha256 is not None:
        document["model_sha256"] = preprocessing.model_sha256
    for column_index, table in preprocessing.impact_tables.items():
        document["columns"][column_index]["impact"] = table.tolist()
    (directory / PREPROCESSING_FILE).write_text(json.dumps(document, indent=1), encoding="utf-8")


def read_preprocessing(directory: Path) -> Preprocessing:
    document = json.loads((directory / PREPROCESSING_FILE).read_bytes())
    schema = Schema.model_validate(document)
    impact_tables = {
        column_index: np.array(column["impact"], dtype=np.float32).reshape(len(column["levels"]) + 1, -1)
        for column_index, column in enumerate(document["columns"])
        if "impact" in column
    }
    transform = TargetTransform(
        float(document.get("target_scale", 1)), float(document.get("target_offset", 0))
    )
    temperature = float(document["temperature"]) if "temperature" in document else None
    return Preprocessing(schema, impact_tables, transform, temperature, document.get("model_sha256"))
