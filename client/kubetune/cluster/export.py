"""Export an experiment from a cluster, through a temporary pod that has the namespace's Redis credentials."""

import json
import time
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from kubernetes import client
from kubernetes.stream import stream
from pydantic import ValidationError
from websocket import WebSocketException

from kubetune.local.run_directory import lock_run_directory, require_no_other_results
from kubetune_core.artifacts.run_directory import export_run
from kubetune_core.errors import InputError, KubetuneError
from kubetune_core.kube import names
from kubetune_core.kube.api import ApiError, KubernetesApi
from kubetune_core.kube.names import Manifest
from kubetune_core.kube.problems import find_pod_problem
from kubetune_core.kube.status import Reason, Status
from kubetune_core.kube.transfer import receive_archive
from kubetune_core.spec.workers import WORKER_CONTAINER
from kubetune_core.storage import DATABASE_FILE, open_storage

# Long enough for an autoscaler to add a node, and for the node to pull the image.
POD_START_TIMEOUT_SECONDS = 300
POD_POLL_SECONDS = 0.2
# The pod writes no output while it copies the storage.
READ_TIMEOUT_SECONDS = 900


def export_experiment(api: KubernetesApi, experiment: Manifest, output_directory: Path) -> None:
    """Download the experiment's storage, and write its run directory to `output_directory`."""
    with lock_run_directory(output_directory), TemporaryDirectory() as temporary_directory:
        command = ["python", "-P", "-m", "kubetune_core.kube.transfer", names.get_storage_key(experiment)]
        with (
            _run_pod(api, _read_pod_manifest(api, experiment)) as pod,
            closing(_stream_command_output(api, pod, command)) as chunks,
        ):
            receive_archive(chunks, Path(temporary_directory, DATABASE_FILE))
        with open_storage(temporary_directory) as storage:
            try:
                storage.get_experiment()
            except ValidationError:
                raise KubetuneError(
                    "the experiment was written by a newer version of kubetune; upgrade the local installation"
                ) from None
            try:
                require_no_other_results(output_directory, storage)
            except InputError as error:
                raise InputError(
                    f"{output_directory} contains the results of another run; use another directory"
                ) from error
            export_run(storage, output_directory)


def _read_pod_manifest(api: KubernetesApi, experiment: Manifest) -> Manifest:
    """Read the export pod's manifest, which the operator stores in an annotation of the Deployment."""
    namespace = experiment["metadata"]["namespace"]
    deployment = api.get_object(names.DEPLOYMENT, namespace, names.get_deployment_name(experiment))
    if deployment is None:
        status = Status.from_manifest(experiment)
        message = f"the experiment has not run: its state is {status.state}. {status.message or ''}"
        raise KubetuneError(message.strip())
    return dict(json.loads(deployment["metadata"]["annotations"][names.EXPORT_ANNOTATION]))


@contextmanager
def _run_pod(api: KubernetesApi, manifest: Manifest) -> Iterator[Manifest]:
    """Create a pod, yield it once it is running, and delete it afterwards."""
    pod = api.create_object(names.POD, manifest)
    try:
        yield _wait_until_running(api, pod)
    finally:
        # If the deletion fails, the pod exits by itself and is garbage-collected with the experiment.
        with suppress(ApiError):
            api.delete_object(names.POD, pod)


def _wait_until_running(api: KubernetesApi, pod: Manifest) -> Manifest:
    deadline = time.monotonic() + POD_START_TIMEOUT_SECONDS
    while pod["status"]["phase"] != "Running":
        problem = find_pod_problem(pod)
        has_timed_out = time.monotonic() > deadline
        # An autoscaler can still make an unschedulable pod start.
        if problem and (has_timed_out or problem.reason != Reason.UNSCHEDULABLE):
            raise KubetuneError(f"the export pod failed to start: {problem.message}")
        if has_timed_out:
            raise KubetuneError(f"the export pod did not start within {POD_START_TIMEOUT_SECONDS} s")
        time.sleep(POD_POLL_SECONDS)
        current_pod = api.get_object(names.POD, pod["metadata"]["namespace"], pod["metadata"]["name"])
        if current_pod is None:
            raise KubetuneError("the export pod was deleted; try again")
        pod = current_pod
    return pod


def _stream_command_output(api: KubernetesApi, pod: Manifest, command: list[str]) -> Generator[bytes]:
    """Execute `command` in the pod, and yield its standard output in chunks."""
    try:
        connection = stream(
            client.CoreV1Api(api.client).connect_get_namespaced_pod_exec,
            pod["metadata"]["name"],
            pod["metadata"]["namespace"],
            container=WORKER_CONTAINER,
            command=command,
            stdin=True,
            stdout=True,
            stderr=True,
            binary=True,
            _preload_content=False,
        )
        with closing(connection):
            last_read_time = time.monotonic()
            while connection.is_open() and time.monotonic() - last_read_time < READ_TIMEOUT_SECONDS:
                if chunk := connection.read_stdout(timeout=1):
                    last_read_time = time.monotonic()
                    yield chunk
            if error_output := connection.read_stderr(timeout=0):
                raise KubetuneError(error_output.decode(errors="replace").strip())
    except (client.ApiException, WebSocketException, OSError) as error:
        raise KubetuneError(f"cannot read from the export pod: {error}") from None
