"""Write a booster as a saved model."""

from pathlib import Path

import xgboost

from kubetune_worker.identity.modules import get_library_versions
from kubetune_worker.learners.xgboost import FAMILY_NAME
from kubetune_worker.models.manifest import BOOSTER_FILE, ModelManifest
from kubetune_worker.models.metadata import write_model_metadata
from kubetune_worker.models.preprocessing import Preprocessing


def save_booster(directory: Path, booster: xgboost.Booster, preprocessing: Preprocessing) -> None:
    # Unlike `Booster.save_model`, this reports a full disk as an OSError.
    (directory / BOOSTER_FILE).write_bytes(booster.save_raw("ubj"))
    versions = get_library_versions(["numpy", "xgboost"])
    manifest = ModelManifest(family=FAMILY_NAME, model_file=BOOSTER_FILE, versions=versions)
    write_model_metadata(directory, manifest, preprocessing)
