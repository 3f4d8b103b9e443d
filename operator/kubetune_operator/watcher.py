"""Watch experiments and Deployments with kopf, and forward the events to the controller.

kopf's timers and daemons are not used: they add finalizers, and they can stop without an error.
"""

from typing import Any

import kopf

from kubetune_core.kube.names import DEPLOYMENT, EXPERIMENT, UID_LABEL, ResourceKind
from kubetune_operator.controller import Controller, WatchEvent


def run_watcher(controller: Controller, namespaces: list[str]) -> None:
    """Watch `namespaces`, or all namespaces if the list is empty, until SIGTERM."""
    registry = kopf.OperatorRegistry()

    # kopf calls this again when the API server rejects the token, which loads the rotated token.
    @kopf.on.login(registry=registry)
    def log_in(**arguments: Any) -> kopf.ConnectionInfo | None:
        return kopf.login_via_client(**arguments)

    for kind in (EXPERIMENT, DEPLOYMENT):
        _register_event_handler(kind, controller, registry)

    settings = kopf.OperatorSettings()
    settings.posting.enabled = False
    # Scanning would require permissions on namespaces and CustomResourceDefinitions.
    settings.scanning.disabled = True
    settings.watching.label_selectors[DEPLOYMENT.api_version, DEPLOYMENT.plural] = UID_LABEL
    kopf.run(
        registry=registry,
        settings=settings,
        standalone=True,
        clusterwide=not namespaces,
        namespaces=namespaces,
    )


def _register_event_handler(
    kind: ResourceKind, controller: Controller, registry: kopf.OperatorRegistry
) -> None:
    @kopf.on.event(kind.api_version, kind.plural, id=kind.plural, registry=registry)
    async def forward_event(event: kopf.RawEvent, **_: Any) -> None:
        controller.enqueue_event(WatchEvent(kind, dict(event["object"]), event["type"] == "DELETED"))
