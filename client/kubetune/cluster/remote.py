"""A handle to an experiment on a cluster."""

import time
from collections.abc import Iterator
from pathlib import Path

from kubetune.cluster.connection import connect_to_cluster
from kubetune.cluster.export import export_experiment
from kubetune_core.errors import InputError, KubetuneError
from kubetune_core.kube.api import ApiError, KubernetesApi
from kubetune_core.kube.names import EXPERIMENT, Manifest
from kubetune_core.kube.status import ConditionType, Status, StatusState
from kubetune_core.state.states import StopReason

POLL_SECONDS = 1.0
# How long `follow` retries transient errors, such as those of a laptop that changes networks.
RETRY_TIMEOUT_SECONDS = 300.0


class RemoteExperiment:
    """An experiment on a cluster, as returned by `submit` and `attach`."""

    def __init__(self, api: KubernetesApi, manifest: Manifest) -> None:
        self._api = api
        self._uid = manifest["metadata"]["uid"]
        self.name: str = manifest["metadata"]["name"]
        self.namespace: str = manifest["metadata"]["namespace"]

    def __repr__(self) -> str:
        return f"RemoteExperiment({self.namespace}/{self.name})"

    def status(self) -> Status:
        """Return the state, the counts and the best parameters so far."""
        return Status.from_manifest(self._read_manifest())

    def follow(self, timeout: float | None = None) -> Iterator[Status]:
        """Yield each new status until the experiment ends.

        Raises:
            KubetuneError: The experiment has failed, or its spec was rejected.
            TimeoutError: It has not ended after `timeout` seconds. It keeps running.
        """
        start_time = last_response_time = time.monotonic()
        last_status = None
        while timeout is None or time.monotonic() - start_time <= timeout:
            try:
                manifest = self._read_manifest()
            except ApiError as error:
                if not error.is_transient or time.monotonic() - last_response_time > RETRY_TIMEOUT_SECONDS:
                    raise
            else:
                last_response_time = time.monotonic()
                status = _get_current_status(manifest)
                if status != last_status:
                    last_status = status
                    yield status
                _raise_if_failed(status)
                if status.is_terminal:
                    return
            time.sleep(POLL_SECONDS)
        raise TimeoutError(f"experiment {self.name!r} has not ended after {timeout} s; it keeps running")

    def wait(self, timeout: float | None = None) -> Status:
        """Wait until the experiment ends, and return its final status. Raises the same errors as `follow`."""
        *_, final_status = self.follow(timeout)
        return final_status

    def fetch(self, folder: str | Path | None = None) -> Path:
        """Export the run directory to `folder`, by default runs/NAME. A running search gives its results so far."""
        output_directory = Path(folder or Path("runs", self.name))
        export_experiment(self._api, self._read_manifest(), output_directory)
        return output_directory

    def _read_manifest(self) -> Manifest:
        manifest = self._api.get_object(EXPERIMENT, self.namespace, self.name)
        if manifest is None or manifest["metadata"]["uid"] != self._uid:
            raise KubetuneError(
                f"experiment {self.name!r} has been deleted from namespace {self.namespace!r}"
            )
        return manifest


def _get_current_status(manifest: Manifest) -> Status:
    """Return the status, as Pending if it describes an earlier generation, which may have ended."""
    status = Status.from_manifest(manifest)
    condition = status.find_condition(ConditionType.SUCCEEDED)
    if condition and condition.observed_generation == manifest["metadata"]["generation"]:
        return status
    return status.replace(
        state=StatusState.PENDING, reason="Submitted", message="waiting for the operator", conditions=[]
    )


def _raise_if_failed(status: Status) -> None:
    accepted = status.find_condition(ConditionType.ACCEPTED)
    if accepted and accepted.status == "False":
        raise InputError(accepted.message)
    if status.state != StatusState.FAILED:
        return
    if status.reason == StopReason.BAD_INPUT:
        raise InputError(status.message)
    raise KubetuneError(status.message)


def attach(
    name: str,
    *,
    namespace: str | None = None,
    context: str | None = None,
    kubeconfig: str | Path | None = None,
) -> RemoteExperiment:
    """Return a handle to an existing experiment on the cluster."""
    api, default_namespace = connect_to_cluster(kubeconfig, context)
    namespace = namespace or default_namespace
    manifest = api.get_object(EXPERIMENT, namespace, name)
    if manifest is None:
        raise InputError(f"there is no experiment {name!r} in namespace {namespace!r}")
    return RemoteExperiment(api, manifest)
