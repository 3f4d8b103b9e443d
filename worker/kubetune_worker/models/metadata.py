"""Write the files that accompany a library's own model file."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from kubetune_worker.data.dataset import Dataset
from kubetune_worker.models.manifest import ModelManifest, write_manifest
from kubetune_worker.models.preprocessing import Preprocessing, compute_checksum, write_preprocessing

HOLDOUT_FILE = "holdout_rows.txt"


def write_model_metadata(directory: Path, manifest: ModelManifest, preprocessing: Preprocessing) -> None:
    """Write the manifest and the preprocessing. `manifest.model_file` must already be in `directory`."""
    checksum = compute_checksum(directory / manifest.model_file)
    write_preprocessing(directory, replace(preprocessing, model_sha256=checksum))
    write_manifest(directory, manifest)


def write_holdout_rows(directory: Path, dataset: Dataset) -> None:
    row_numbers = np.sort(dataset.source_rows[dataset.holdout]).tolist()
    (directory / HOLDOUT_FILE).write_text("".join(f"{row_number}\n" for row_number in row_numbers))
