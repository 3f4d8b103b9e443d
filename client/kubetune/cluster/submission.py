"""Create or update an experiment on a cluster, and upload its source files."""

import base64
import hashlib
import json
from http import HTTPStatus
from pathlib import Path, PurePosixPath

from kubetune.cluster.connection import connect_to_cluster
from kubetune.cluster.remote import RemoteExperiment
from kubetune_core.errors import InputError
from kubetune_core.kube import names
from kubetune_core.kube.api import ApiError, KubernetesApi
from kubetune_core.kube.file_locations import (
    format_data_hint,
    get_data_paths,
    get_worker_container,
    list_data_reading_groups,
    require_reachable_files,
)
from kubetune_core.kube.names import Manifest
from kubetune_core.kube.status import Status, StatusState
from kubetune_core.spec import Experiment, Spec, load_experiment, parse_spec
from kubetune_core.spec.experiment import MUTABLE_FIELDS

# The size limit of a ConfigMap is 1 MiB.
MAX_CODE_BYTES = 1_000_000
_MAX_LISTED_DIFFERENCES = 5
_IMMUTABLE_SCHEMES = ("sklearn://", "openml://")


def submit(
    experiment: str | Path | Experiment,
    *,
    namespace: str | None = None,
    context: str | None = None,
    kubeconfig: str | Path | None = None,
) -> RemoteExperiment:
    """Create an experiment, or update the `workers`, `stop`, `output` and `suspend` of an existing one.

    `learner.files` are relative to the experiment file or, for an `Experiment`, to the working directory.
    """
    base_directory = Path()
    if not isinstance(experiment, Experiment):
        base_directory = Path(experiment).parent
        experiment = load_experiment(Path(experiment))
    spec, metadata = experiment.spec, experiment.metadata
    if namespace and metadata.namespace not in (None, namespace):
        raise InputError(f"metadata.namespace is {metadata.namespace!r}, not {namespace!r}")
    require_reachable_files(spec, spec.learner.files)
    for group in list_data_reading_groups(spec):
        _reject_local_data(group.spec)
    encoded_files = _encode_files(spec.learner.files, base_directory)

    api, default_namespace = connect_to_cluster(kubeconfig, context)
    desired = _build_manifest(experiment, namespace or metadata.namespace or default_namespace, encoded_files)
    try:
        manifest = _create_or_update(api, desired, spec)
    except ApiError as error:
        if error.status == HTTPStatus.NOT_FOUND:
            raise InputError(
                f"{error}. Check that the namespace exists and that the kubetune chart is installed."
            ) from None
        if error.status == HTTPStatus.UNPROCESSABLE_CONTENT:
            raise InputError(str(error)) from None
        raise
    if encoded_files:
        code_metadata = names.build_child_metadata(manifest, "code") | {
            "name": names.get_child_name(manifest)
        }
        config_map = names.CONFIG_MAP.build_manifest(code_metadata, binaryData=encoded_files, immutable=True)
        api.apply_object(names.CONFIG_MAP, config_map)
    return RemoteExperiment(api, manifest)


def _reject_local_data(spec: Spec) -> None:
    """Raise InputError for a path that starts with `~`, or that exists locally and is not mounted in the pods."""
    mounts = get_worker_container(spec.workers.template or {}).get("volumeMounts", [])
    mount_paths = [mount["mountPath"] for mount in mounts]
    if spec.data and spec.data.volume:
        mount_paths.append(names.DATA_DIRECTORY)
    for field, path in get_data_paths(spec).items():
        exists_locally = PurePosixPath(path).is_absolute() and Path(path).exists()
        is_mounted = any(PurePosixPath(path).is_relative_to(mount_path) for mount_path in mount_paths)
        if path.startswith("~") or (exists_locally and not is_mounted):
            raise InputError(
                f"{field}: {path} is a local file, which is not available in the worker pods. {format_data_hint()}"
            )


def _encode_files(files: list[str], base_directory: Path) -> dict[str, str]:
    """Return the base64-encoded files, by ConfigMap key."""
    paths = [base_directory / file for file in files]
    try:
        byte_count = sum(path.stat().st_size for path in paths)
        if byte_count > MAX_CODE_BYTES:
            raise InputError(
                f"spec.learner.files: the total size must be at most {MAX_CODE_BYTES:,} bytes, got {byte_count:,}. "
                "Put data on a volume, and more code in an image named in workers.image."
            )
        return {
            names.get_code_key(index): base64.b64encode(path.read_bytes()).decode()
            for index, path in enumerate(paths)
        }
    except OSError as error:
        raise InputError(f"spec.learner.files: cannot read {error.filename}: {error.strerror}") from None


def _build_manifest(experiment: Experiment, namespace: str, encoded_files: dict[str, str]) -> Manifest:
    metadata = experiment.metadata.model_dump(exclude_none=True)
    metadata["namespace"] = namespace
    # A file from `kubectl get -o yaml` has the digest of an earlier submission.
    metadata["annotations"].pop(names.CODE_ANNOTATION, None)
    if encoded_files:
        digest = hashlib.sha256(json.dumps(encoded_files).encode()).hexdigest()
        metadata["annotations"][names.CODE_ANNOTATION] = digest
    spec_fields = experiment.spec.model_dump(mode="json", exclude_defaults=True)
    return names.EXPERIMENT.build_manifest(metadata, spec=spec_fields)


def _create_or_update(api: KubernetesApi, desired: Manifest, spec: Spec) -> Manifest:
    namespace, name = desired["metadata"]["namespace"], desired["metadata"]["name"]
    existing = api.get_object(names.EXPERIMENT, namespace, name)
    if existing and _has_failed_without_result(existing):
        # No result is lost, and the corrected code, data or spec can use the same name.
        api.delete_object(names.EXPERIMENT, existing)
        existing = None
    if existing is None:
        return api.create_object(names.EXPERIMENT, desired)

    # Compare parsed specs, because kubectl may have sent an equivalent value, such as 30m for 1800s.
    immutable_fields = {key: value for key, value in existing["spec"].items() if key not in MUTABLE_FIELDS}
    differences = parse_spec(immutable_fields).find_differences(spec)
    if _get_code_digest(existing) != _get_code_digest(desired):
        differences.append("the content of learner.files")
    if differences:
        raise InputError(
            f"experiment {name!r} exists, and differs in {', '.join(differences[:_MAX_LISTED_DIFFERENCES])}. "
            "Its scores would not be comparable, so use another metadata.name, or first run: "
            f"kubectl delete tune -n {namespace} {name}"
        )
    _reject_unverifiable_result(existing, spec)
    mutable_fields = {key: value for key, value in desired["spec"].items() if key in MUTABLE_FIELDS}
    return api.set_field(names.EXPERIMENT, existing, "/spec", immutable_fields | mutable_fields)


def _reject_unverifiable_result(existing: Manifest, spec: Spec) -> None:
    """Raise InputError if no worker would start, since only a worker can tell that the data is still the same."""
    if Status.from_manifest(existing).state != StatusState.SUCCEEDED:
        return
    existing_spec = parse_spec(existing["spec"])
    if existing_spec.stop != spec.stop or (spec.output and existing_spec.output != spec.output):
        return
    namespace, name = existing["metadata"]["namespace"], existing["metadata"]["name"]
    for field, location in spec.get_locations().items():
        if field != "output" and not location.startswith(_IMMUTABLE_SCHEMES):
            raise InputError(
                f"experiment {name!r} has already succeeded, and {field} may have changed since. For that result, "
                f"run: kubetune export -n {namespace} {name}. To extend it, raise a limit in spec.stop. To train "
                f"again, use another metadata.name, or first run: kubectl delete tune -n {namespace} {name}"
            )


def _has_failed_without_result(experiment: Manifest) -> bool:
    status = Status.from_manifest(experiment)
    return status.state == StatusState.FAILED and status.evaluations == status.failures


def _get_code_digest(experiment: Manifest) -> str | None:
    digest: str | None = experiment["metadata"].get("annotations", {}).get(names.CODE_ANNOTATION)
    return digest
