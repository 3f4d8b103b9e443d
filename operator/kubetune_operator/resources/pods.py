"""Build the pod templates of workers, and the export pod.

Any change to a worker's template restarts the workers of every running experiment when the operator is upgraded.
The image can be of another version than the operator, so the worker's arguments must stay compatible.
"""

from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Any

from kubetune_core.errors import InputError
from kubetune_core.kube import names
from kubetune_core.kube.file_locations import (
    get_base_directory,
    get_local_path,
    get_shipped_files,
    get_worker_container,
)
from kubetune_core.kube.names import Manifest
from kubetune_core.spec import Spec
from kubetune_core.spec.workers import WORKER_CONTAINER, Resources
from kubetune_core.variables import CODE_VARIABLE, STORAGE_VARIABLE, THREADS_VARIABLE
from kubetune_operator.resources.merge import CONTAINER_FIELDS, merge_manifests

# The Secret in each namespace whose key `url` is the workers' Redis URL.
STORAGE_SECRET = "kubetune-store"
EXPORT_POD_LIFETIME_SECONDS = 3600


def build_worker_template(
    experiment: Manifest,
    spec: Spec,
    default_templates: list[Manifest],
    *,
    user_template: Manifest,
    resources: Resources,
    arguments: Sequence[str] = (),
) -> Manifest:
    """Merge the chart's defaults, the volumes of `spec`, `user_template` and `resources`, in that order.

    Args:
        arguments: Appended to the worker's command.
    """
    overrides = [
        *default_templates,
        *_build_volume_patches(experiment, spec),
        user_template,
        build_container_patch(resources=resources.model_dump()),
    ]
    if spec.workers.image:
        overrides.append(build_container_patch(image=spec.workers.image))
    template = _build_pod_template(experiment, "worker", overrides)

    thread_count = Resources.model_validate(get_worker_container(template)["resources"]).thread_count
    storage_key = names.get_storage_key(experiment)
    command = ["python", "-P", "-m", "kubetune_worker", "--experiment", storage_key, "--wait", *arguments]
    environment = [{"name": THREADS_VARIABLE, "value": str(thread_count)}]
    return merge_manifests(template, build_container_patch(command=command, env=environment))


def build_export_pod(experiment: Manifest, default_templates: list[Manifest]) -> Manifest:
    """Build the pod that `kubetune export` creates. It uses only the defaults, so it needs no volume or GPU."""
    command = ["sleep", str(EXPORT_POD_LIFETIME_SECONDS)]
    template = merge_manifests(
        _build_pod_template(experiment, "export", default_templates),
        build_container_patch(command=command, resources={"requests": {"cpu": "100m"}}),
    )
    metadata = merge_manifests(template["metadata"], names.build_child_metadata(experiment, "export"))
    return names.POD.build_manifest(
        metadata | {"generateName": f"{names.get_child_name(experiment)}-export-"},
        spec=template["spec"] | {"restartPolicy": "Never", "terminationGracePeriodSeconds": 1},
    )


def build_container_patch(**fields: Any) -> Manifest:
    """Build a partial pod template that sets `fields` on the worker container."""
    return {"spec": {"containers": [{"name": WORKER_CONTAINER, **fields}]}}


def require_persistent_output(spec: Spec, template: Manifest) -> None:
    """Raise InputError if `spec.output` is a local path outside the persistent volumes of `template`."""
    output_path = get_local_path(spec.output)
    if output_path is None:
        return
    persistent_volumes = {
        volume["name"]
        for volume in template["spec"]["volumes"]
        if not volume.keys() & {"emptyDir", "ephemeral"}
    }
    path = PurePosixPath(get_base_directory(spec, shipped_files=[]), output_path)
    is_persistent = ".." not in path.parts and any(
        mount["name"] in persistent_volumes and path.is_relative_to(mount["mountPath"])
        for mount in get_worker_container(template)["volumeMounts"]
    )
    if not is_persistent:
        raise InputError(
            f"spec.output: {spec.output!r} is on no volume, so it would be deleted with the pod. "
            "Use a URL such as s3://bucket/prefix, or a path under data.volume."
        )


def _build_pod_template(experiment: Manifest, component: str, overrides: list[Manifest]) -> Manifest:
    """Merge the operator's defaults, `overrides`, and then the fields that cannot be overridden."""
    secret_reference = {"secretKeyRef": {"name": STORAGE_SECRET, "key": "url"}}
    template = merge_manifests(
        # With a shared process namespace, the pause container reaps the orphans of a killed trial.
        {"spec": {"shareProcessNamespace": True, "enableServiceLinks": False}},
        _build_volume_patch({"name": "kubetune-tmp", "emptyDir": {}}, "/tmp"),
        build_container_patch(
            env=[{"name": "HOME", "value": "/tmp"}], terminationMessagePolicy="FallbackToLogsOnError"
        ),
        *overrides,
        {
            "metadata": {"labels": names.build_child_labels(experiment, component)},
            "spec": {"automountServiceAccountToken": False},
        },
        build_container_patch(env=[{"name": STORAGE_VARIABLE, "valueFrom": secret_reference}]),
    )

    # Containers that the user adds inherit the worker's security context, and can override it.
    container_defaults = {"securityContext": get_worker_container(template).get("securityContext", {})}
    pod_spec = template["spec"]
    for field in pod_spec.keys() & CONTAINER_FIELDS:
        pod_spec[field] = [merge_manifests(container_defaults, container) for container in pod_spec[field]]
    return template


def _build_volume_patches(experiment: Manifest, spec: Spec) -> list[Manifest]:
    patches = []
    if spec.data and spec.data.volume:
        # A read-only mount also stops the kubelet from changing the ownership of the user's files.
        claim = {"claimName": spec.data.volume, "readOnly": get_local_path(spec.output) is None}
        data_volume = {"name": "kubetune-data", "persistentVolumeClaim": claim}
        patches.append(_build_volume_patch(data_volume, names.DATA_DIRECTORY))
    if files := get_shipped_files(experiment, spec):
        items = [{"key": names.get_code_key(index), "path": path} for index, path in enumerate(files)]
        config_map = {"name": names.get_child_name(experiment), "items": items, "defaultMode": 0o755}
        patches.append(
            _build_volume_patch({"name": "kubetune-code", "configMap": config_map}, names.CODE_DIRECTORY)
        )
        patches.append(build_container_patch(env=[{"name": CODE_VARIABLE, "value": names.CODE_DIRECTORY}]))
    return patches


def _build_volume_patch(volume: Manifest, mount_path: str) -> Manifest:
    mount_patch = build_container_patch(volumeMounts=[{"name": volume["name"], "mountPath": mount_path}])
    return merge_manifests(mount_patch, {"spec": {"volumes": [volume]}})
