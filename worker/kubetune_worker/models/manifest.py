"""`manifest.json`, which says what kind of model a directory holds and which libraries wrote it."""

from pathlib import Path

from kubetune_core.records import Record

MANIFEST_FILE = "manifest.json"
BOOSTER_FILE = "model.ubj"
ESTIMATOR_FILE = "model.skops"


class ModelManifest(Record):
    # The name of the learner plugin. None for a directory without a manifest.
    family: str | None = None
    # The file in the library's own format. Its name selects the loader.
    model_file: str
    # By import name.
    versions: dict[str, str] = {}


def write_manifest(directory: Path, manifest: ModelManifest) -> None:
    content = manifest.model_dump_json(by_alias=True, indent=1)
    (directory / MANIFEST_FILE).write_text(content, encoding="utf-8")


def read_manifest(directory: Path) -> ModelManifest:
    """Read the manifest. Version 0.1.0 wrote none, so for its models infer the file name."""
    if (directory / MANIFEST_FILE).exists():
        return ModelManifest.model_validate_json((directory / MANIFEST_FILE).read_bytes())
    return ModelManifest(model_file=ESTIMATOR_FILE if (directory / ESTIMATOR_FILE).exists() else BOOSTER_FILE)
