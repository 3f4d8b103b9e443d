"""Resolve and validate the paths of an experiment's data and source files inside a pod."""

from pathlib import PurePosixPath

from kubetune_core.errors import InputError
from kubetune_core.kube.names import CODE_ANNOTATION, CODE_DIRECTORY, DATA_DIRECTORY, Manifest
from kubetune_core.spec import Spec
from kubetune_core.spec.worker_groups import WorkerGroup, list_worker_groups
from kubetune_core.spec.workers import WORKER_CONTAINER


def format_data_hint(volume_field: str = "data.volume") -> str:
    """Return instructions for making a local data file available to worker pods."""
    return (
        f"Copy it to a PersistentVolumeClaim, set {volume_field} to the claim's name and use a path relative to "
        "the volume; or use a URL such as s3://bucket/data.csv."
    )


def get_local_path(location: str | None) -> str | None:
    """Return the path of a plain path or a file:// URL, and None for any other URL."""
    path = (location or "").removeprefix("file://")
    if not path or "://" in path:
        return None
    return path


def get_data_paths(spec: Spec) -> dict[str, str]:
    """Return the local paths of the spec's tables, by field name."""
    locations = {
        "spec.data.source": spec.data.source if spec.data else None,
        "spec.validation.holdoutSource": spec.validation.holdout_source,
    }
    return {field: path for field, location in locations.items() if (path := get_local_path(location))}


def get_shipped_files(experiment: Manifest, spec: Spec) -> list[str]:
    """Return the files that `kubetune submit` uploaded. `kubectl apply` uploads none."""
    if CODE_ANNOTATION in experiment["metadata"].get("annotations", {}):
        return spec.learner.files
    return []


def get_base_directory(spec: Spec, shipped_files: list[str]) -> str:
    """Return the directory for relative paths: the data volume, the shipped files or the working directory."""
    if spec.data and spec.data.volume:
        return DATA_DIRECTORY
    if shipped_files:
        return CODE_DIRECTORY
    return "."


def list_data_reading_groups(spec: Spec) -> list[WorkerGroup]:
    """Return the worker groups that read data in this cluster. A party with count 0 runs elsewhere."""
    external_parties = {party for party, workers in spec.workers.parties.items() if workers.count == 0}
    return [
        group
        for group in list_worker_groups(spec)
        if group.reads_data and group.party not in external_parties
    ]


def get_worker_container(template: Manifest) -> Manifest:
    """Return the worker container of a pod template, or an empty mapping if it has none."""
    containers = template.get("spec", {}).get("containers", [])
    return next((container for container in containers if container["name"] == WORKER_CONTAINER), {})


def require_reachable_files(spec: Spec, shipped_files: list[str]) -> None:
    """Raise InputError for a relative path that no volume, image or shipped file can provide."""
    for group in list_data_reading_groups(spec):
        if group.party is None:
            problem = _find_unreachable_file(group.spec, shipped_files, "data.volume")
            if problem:
                raise InputError(problem)
        elif problem := _find_unreachable_file(group.spec, shipped_files, "its volume"):
            raise InputError(f"party {group.party!r}: {problem}")


def _find_unreachable_file(spec: Spec, shipped_files: list[str], volume_field: str) -> str | None:
    if spec.workers.image or (spec.data and spec.data.volume):
        return None
    for field, path in get_data_paths(spec).items():
        if not PurePosixPath(path).is_absolute() and path not in shipped_files:
            return f"{field}: {path!r} is not available in the worker pods. {format_data_hint(volume_field)}"
    if spec.learner.files and not shipped_files:
        return (
            "spec.learner.files: kubectl does not upload files. Delete this experiment and use `kubetune submit`, "
            "or set workers.image to an image that contains them."
        )
    return None
