"""Run kubectl and helm against the cluster in KUBETUNE_TEST_KUBECONFIG, and no other."""

import base64
import json
import os
import secrets
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from kubetune_core.storage.redis import connect_redis
from tests.support import waiting
from tests.support.waiting import find_free_port

ROOT = Path(__file__).parents[2]
CHART = ROOT / "charts" / "kubetune"
SYSTEM = "kubetune"
IMAGE = os.environ.get("KUBETUNE_TEST_IMAGE", "kubetune:dev")
# The timeout of every wait for pods. Only a failing test reaches it.
TIMEOUT_SECONDS = 150
VALUES = {
    "image": dict(zip(("repository", "tag"), IMAGE.rsplit(":", 1), strict=True)),
    # Small requests, so that all fits on two cores.
    "workers": {"resources": {"requests": {"cpu": "100m", "memory": "256Mi"}}},
    "operator": {"resyncSeconds": 5},
    "redis": {"namespaceCapMB": 50},
}
RESTRICTED_POD = {
    "runAsNonRoot": True,
    "runAsUser": 65532,
    "fsGroup": 65532,
    "seccompProfile": {"type": "RuntimeDefault"},
}
RESTRICTED_CONTAINER = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}


def get_kubeconfig():
    if "KUBETUNE_TEST_KUBECONFIG" not in os.environ:
        raise RuntimeError(
            "set KUBETUNE_TEST_KUBECONFIG to a throwaway cluster's, or use `make test-cluster`"
        )
    return os.environ["KUBETUNE_TEST_KUBECONFIG"]


def build_environment():
    return os.environ | {"KUBECONFIG": get_kubeconfig()}


def run_command(*command, stdin=None, check=True):
    """Return the standard output or, without `check`, the completed process."""
    if isinstance(stdin, dict):
        stdin = json.dumps(stdin).encode()
    process = subprocess.run(
        list(map(str, command)), input=stdin, capture_output=True, env=build_environment()
    )
    process.stdout, process.stderr = process.stdout.decode(), process.stderr.decode()
    if check:
        assert process.returncode == 0, f"{command}\n{process.stdout}\n{process.stderr}"
    return process.stdout if check else process


def run_kubetune(*arguments, **options):
    return run_command(sys.executable, "-m", "kubetune", *arguments, **options)


def wait_until(condition, description=None):
    def check_condition():
        result = condition()
        if not result:
            # Poll slowly, because each kubectl call takes CPU from the pods.
            time.sleep(0.4)
        return result

    return waiting.wait_until(check_condition, TIMEOUT_SECONDS, description or condition.__code__)


def make_experiment(name, spec):
    return {
        "apiVersion": "kubetune.dev/v1alpha1",
        "kind": "TuningExperiment",
        "metadata": {"name": name},
        "spec": spec,
    }


def make_quick_spec(**fields):
    return {
        "data": {"source": "sklearn://breast_cancer"},
        "search": {"algorithm": "random", "budget": {"min": 5, "max": 10}},
        "stop": {"trials": 5},
    } | fields


def make_idle_spec(**fields):
    """Return a spec that starts no pods."""
    return make_quick_spec(workers={"count": 0}, **fields)


def find_condition(status, name):
    return next((item for item in status.get("conditions", []) if item["type"] == name), {})


class Namespace:
    def __init__(self, name):
        self.name = name

    @classmethod
    def create(cls, name=None):
        """Create a namespace that enforces the `restricted` Pod Security level."""
        namespace = cls(name or f"team-{secrets.token_hex(3)}")
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        namespace.apply(
            {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace.name, "labels": labels}}
        )
        wait_until(lambda: namespace.get("serviceaccount", "default"))
        return namespace

    def kubectl(self, *arguments, **options):
        return run_command("kubectl", "--namespace", self.name, *arguments, **options)

    def apply(self, *manifests, **options):
        return self.kubectl(
            "apply", "-f", "-", stdin="\n".join(map(json.dumps, manifests)).encode(), **options
        )

    def get(self, kind, name):
        return json.loads(self.kubectl("get", kind, name, "--ignore-not-found", "-o", "json") or "null")

    def list_objects(self, kind, *flags):
        return json.loads(self.kubectl("get", kind, *flags, "-o", "json"))["items"]

    def read_secret(self, name, key):
        return base64.b64decode(wait_until(lambda: self.get("secret", name))["data"][key]).decode()

    def edit(self, name, spec, **options):
        return self.kubectl(
            "patch", "tune", name, "--type=merge", "-p", json.dumps({"spec": spec}), **options
        )

    def get_status(self, name):
        """Return the status, or an empty mapping if it describes an earlier generation."""
        item = self.get("tune", name)
        status = item.get("status", {})
        return status if status.get("observedGeneration") == item["metadata"]["generation"] else {}

    def wait_for_status(self, name, predicate=lambda _: True, **fields):
        def check_status():
            status = self.get_status(name)
            matches = status and fields.items() <= status.items() and predicate(status)
            assert matches or status.get("state") != "Failed", status
            return matches and status

        return wait_until(check_status, f"{name} to have {fields or predicate.__code__}")

    def get_storage_key(self, name):
        return f"{self.name}/{self.get('tune', name)['metadata']['uid']}"

    def list_workers(self, name):
        labels = f"kubetune.dev/experiment={name},app.kubernetes.io/component=worker"
        return self.list_objects("pods", "-l", labels)

    def list_event_reasons(self, name):
        about = f"involvedObject.kind=TuningExperiment,involvedObject.name={name}"
        return [event["reason"] for event in self.list_objects("events", "--field-selector", about)]

    def scale(self, target, replicas):
        self.kubectl("scale", target, f"--replicas={replicas}")

    @contextmanager
    def forward_port(self, target, port):
        local = find_free_port()
        command = [
            "kubectl",
            "--namespace",
            self.name,
            "port-forward",
            "--address=127.0.0.1",
            target,
            f"{local}:{port}",
        ]
        with subprocess.Popen(command, env=build_environment(), stdout=subprocess.PIPE) as process:
            try:
                assert process.stdout.readline().startswith(b"Forwarding")
                yield local
            finally:
                process.kill()

    def create_volume(self, claim, files, pod="files"):
        """Create a claim with these files. The pod named `pod` keeps running, with the volume at /data."""
        resources = {"requests": {"cpu": "10m", "memory": "16Mi"}, "limits": {"cpu": 1, "memory": "256Mi"}}
        container = {"name": "files", "image": IMAGE, "command": ["sleep", "3600"], "resources": resources}
        container |= {
            "securityContext": RESTRICTED_CONTAINER,
            "volumeMounts": [{"name": "data", "mountPath": "/data"}],
        }
        spec = {
            "securityContext": RESTRICTED_POD,
            "terminationGracePeriodSeconds": 0,
            "containers": [container],
        }
        spec["volumes"] = [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]
        storage = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
        self.apply(
            {
                "apiVersion": "v1",
                "kind": "PersistentVolumeClaim",
                "metadata": {"name": claim},
                "spec": storage,
            },
            {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": pod}, "spec": spec},
        )
        self.kubectl("wait", "--for=condition=Ready", f"--timeout={TIMEOUT_SECONDS}s", f"pod/{pod}")
        for name, content in files.items():
            copy = ["exec", "-i", pod, "--", "sh", "-c", f"head -c {len(content)} > /data/{name}"]
            command = ["kubectl", "--namespace", self.name, *copy]
            with subprocess.Popen(command, env=build_environment(), stdin=subprocess.PIPE) as process:
                # The input stays open, because closing it can drop what is still on its way.
                process.stdin.write(content)
                process.stdin.flush()
                assert process.wait(TIMEOUT_SECONDS) == 0

    def write_kubeconfig(self, role, path):
        """Write a kubeconfig for a service account with one built-in role in this namespace."""
        self.kubectl("create", "serviceaccount", role)
        self.kubectl(
            "create", "rolebinding", role, f"--clusterrole={role}", f"--serviceaccount={self.name}:{role}"
        )
        config = json.loads(run_command("kubectl", "config", "view", "--minify", "--flatten", "-o", "json"))
        config["users"][0]["user"] = {"token": self.kubectl("create", "token", role).strip()}
        config["contexts"][0]["context"]["namespace"] = self.name
        path.write_text(json.dumps(config))
        return path


class Release(Namespace):
    """A Helm release of the chart."""

    values = None

    def install(self, values=VALUES, chart=CHART):
        if values != self.values:
            self.values = None
            flags = ["--namespace", self.name, "--values", "-", "--reset-values"]
            run_command("helm", "upgrade", "--install", "kubetune", chart, *flags, stdin=values)
            self.wait_for_rollout("deployment/kubetune-operator")
            self.values = values

    def wait_for_rollout(self, target):
        self.kubectl("rollout", "status", f"--timeout={TIMEOUT_SECONDS}s", target)

    def list_pods(self, component):
        return self.list_objects("pods", "-l", f"app.kubernetes.io/component={component}")

    @contextmanager
    def stop_component(self, component):
        target = f"{'statefulset' if component == 'redis' else 'deployment'}/kubetune-{component}"
        self.scale(target, 0)
        try:
            wait_until(lambda: not self.list_pods(component))
            yield
        finally:
            self.scale(target, 1)
            self.kubectl(
                "wait", "--for=jsonpath={.status.readyReplicas}=1", f"--timeout={TIMEOUT_SECONDS}s", target
            )

    @contextmanager
    def connect_redis(self, login=None):
        """Yield a Redis client, by default the administrator's."""
        login = login or f":{self.read_secret('kubetune-passwords', 'redis-password')}"
        with (
            self.forward_port("pod/kubetune-redis-0", 6379) as port,
            connect_redis(f"redis://{login}@127.0.0.1:{port}") as client,
        ):
            yield client
