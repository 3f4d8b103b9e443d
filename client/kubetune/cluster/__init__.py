"""Submit, follow and export experiments on a cluster, using the user's kubeconfig."""

from importlib.util import find_spec

from kubetune_core.errors import KubetuneError

if find_spec("kubernetes") is None:
    raise KubetuneError("cluster commands require the package kubernetes: pip install 'kubetune[cluster]'")

from kubetune.cluster.remote import RemoteExperiment, attach
from kubetune.cluster.submission import submit

__all__ = ["RemoteExperiment", "attach", "submit"]
