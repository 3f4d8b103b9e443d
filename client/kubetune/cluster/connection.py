"""Select the cluster and the default namespace by the same rules as kubectl."""

import os
from pathlib import Path
from typing import Any

from kubernetes import client, config

from kubetune.cluster.kubeconfig import merge_kubeconfigs
from kubetune_core.errors import InputError
from kubetune_core.kube.api import KubernetesApi

_POD_NAMESPACE_FILE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


def connect_to_cluster(kubeconfig: str | Path | None, context: str | None) -> tuple[KubernetesApi, str]:
    """Return an API client and the default namespace."""
    # The module has no type annotations.
    config_module: Any = config
    explicit_location = kubeconfig or os.environ.get("KUBECONFIG")
    default_path = Path("~/.kube/config").expanduser()
    location = explicit_location or default_path
    configuration = client.Configuration(retries=1)
    try:
        if not (explicit_location or context or default_path.exists()) and _POD_NAMESPACE_FILE.exists():
            # The client runs in a pod, such as a notebook server's.
            config_module.load_incluster_config(configuration)
            namespace = _POD_NAMESPACE_FILE.read_text()
        else:
            paths = _find_kubeconfigs(kubeconfig, default_path)
            if not paths:
                raise InputError(f"there is no kubeconfig at {location}")
            merged = merge_kubeconfigs(paths)
            context = context or merged["current-context"]
            if not context:
                raise InputError(f"the kubeconfig {location} has no current-context; pass --context")
            loader = config_module.kube_config.KubeConfigLoader(merged, active_context=context)
            # Otherwise a cluster with no server would get the library's default, localhost.
            configuration.host = ""
            loader.load_and_set(configuration)
            if not configuration.host:
                raise InputError(f"the kubeconfig {location} has no server for the context {context!r}")
            namespace = loader.current_context["context"].get("namespace", "default")
    except config.ConfigException as error:
        raise InputError(f"cannot use the kubeconfig {location}: {error}") from None
    return KubernetesApi(client.ApiClient(configuration)), namespace


def _find_kubeconfigs(kubeconfig: str | Path | None, default_path: Path) -> list[Path]:
    """Return the existing kubeconfig files. Only `KUBECONFIG` can name several, and may have empty entries."""
    if kubeconfig:
        paths = [Path(kubeconfig).expanduser()]
    elif variable := os.environ.get("KUBECONFIG"):
        paths = [Path(entry) for entry in variable.split(os.pathsep) if entry]
    else:
        paths = [default_path]
    return [path for path in paths if path.exists()]
