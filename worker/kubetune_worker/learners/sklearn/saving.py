"""Write a fitted pipeline as a saved model."""

from pathlib import Path
from typing import Any

from kubetune_worker.identity.modules import get_library_versions
from kubetune_worker.learners.sklearn import FAMILY_NAME
from kubetune_worker.learners.sklearn.aliases import get_components
from kubetune_worker.models.manifest import ESTIMATOR_FILE, ModelManifest
from kubetune_worker.models.metadata import write_model_metadata
from kubetune_worker.models.preprocessing import Preprocessing


def save_pipeline(directory: Path, pipeline: Any, preprocessing: Preprocessing) -> None:
    # Only here, since skops imports all of scikit-learn.
    from kubetune_worker.models.skops_file import save_estimator

    save_estimator(pipeline, directory / ESTIMATOR_FILE)
    package_names = {
        type(component).__module__.partition(".")[0] for component in get_components(pipeline).values()
    }
    versions = get_library_versions({"numpy", "skops", *package_names})
    manifest = ModelManifest(family=FAMILY_NAME, model_file=ESTIMATOR_FILE, versions=versions)
    write_model_metadata(directory, manifest, preprocessing)
