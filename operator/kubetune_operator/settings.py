"""The operator's configuration, which the chart passes as JSON in KUBETUNE_OPERATOR_SETTINGS."""

from kubetune_core.kube.names import Manifest
from kubetune_core.records import Record


class Settings(Record):
    # The operator's own namespace, and the Secret in it with the Redis and dashboard administrator passwords.
    namespace: str
    passwords_secret: str
    create_passwords: bool
    # The watched namespaces. Empty means all.
    namespaces: list[str]
    # Contains no password.
    redis_url: str
    manage_users: bool
    # The Redis memory quota of each namespace. 0 means unlimited.
    namespace_cap_mb: int = 0
    dashboard: bool
    # The default pod templates, merged in order. An experiment's own template is merged last.
    pod_templates: list[Manifest]
    # The interval between full listings, which recover from missed watch events.
    resync_seconds: float
    # The listen address of the probes and the metrics. Default: all addresses of the cluster's IP family.
    host: str | None = None
    port: int = 8080

    def is_watched(self, namespace: str) -> bool:
        return not self.namespaces or namespace in self.namespaces
