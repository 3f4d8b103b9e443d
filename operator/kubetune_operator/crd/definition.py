"""Build the CustomResourceDefinition of TuningExperiment."""

from typing import NamedTuple

from kubetune_core.kube.names import EXPERIMENT, GROUP, VERSION, Manifest, ResourceKind
from kubetune_core.kube.status import Status
from kubetune_core.spec.experiment import Spec
from kubetune_operator.crd.rules import build_spec_extensions
from kubetune_operator.crd.schema import build_structural_schema

_CRD = ResourceKind("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions")


class _PrinterColumn(NamedTuple):
    name: str
    type: str
    json_path: str
    # Columns with priority 1 appear only with `kubectl get -o wide`.
    priority: int = 0


_PRINTER_COLUMNS = (
    _PrinterColumn("State", "string", ".status.state"),
    _PrinterColumn("Workers", "string", ".status.workers.summary"),
    _PrinterColumn("Trials", "integer", ".status.trials"),
    _PrinterColumn("Best", "number", ".status.best.score"),
    _PrinterColumn("Holdout", "number", ".status.best.holdout"),
    _PrinterColumn("Configs/min", "number", ".status.configsPerMinute"),
    _PrinterColumn("Reason", "string", ".status.reason"),
    _PrinterColumn("Metric", "string", ".status.metric", priority=1),
    _PrinterColumn("Failures", "integer", ".status.failures", priority=1),
    _PrinterColumn("Utilization", "number", ".status.utilization", priority=1),
    _PrinterColumn("Age", "date", ".metadata.creationTimestamp"),
)


def build_definition() -> Manifest:
    version = {
        "name": VERSION,
        "served": True,
        "storage": True,
        "subresources": {
            "status": {},
            "scale": {
                "specReplicasPath": ".spec.workers.count",
                "statusReplicasPath": ".status.workers.ready",
                "labelSelectorPath": ".status.workers.selector",
            },
        },
        "additionalPrinterColumns": [
            {
                "name": column.name,
                "type": column.type,
                "jsonPath": column.json_path,
                "priority": column.priority,
            }
            for column in _PRINTER_COLUMNS
        ],
        "schema": {"openAPIV3Schema": _build_experiment_schema()},
    }
    return _CRD.build_manifest(
        {
            "name": f"{EXPERIMENT.plural}.{GROUP}",
            # Deleting the definition would delete every experiment.
            "annotations": {
                "helm.sh/resource-policy": "keep",
                "argocd.argoproj.io/sync-options": "Delete=false,Prune=false",
            },
        },
        spec={
            "group": GROUP,
            "scope": "Namespaced",
            "names": {
                "kind": EXPERIMENT.name,
                "plural": EXPERIMENT.plural,
                "singular": EXPERIMENT.name.lower(),
                "shortNames": ["tune"],
            },
            "versions": [version],
        },
    )


def _build_experiment_schema() -> Manifest:
    spec_schema = build_structural_schema(Spec, build_spec_extensions())
    # The scale subresource requires `workers.count` to be present.
    workers_schema = spec_schema["properties"]["workers"]
    workers_schema["default"] = {}
    workers_schema["properties"]["count"]["default"] = 1

    status_schema = build_structural_schema(Status, {})
    status_schema["properties"]["conditions"] |= {
        "x-kubernetes-list-type": "map",
        "x-kubernetes-list-map-keys": ["type"],
    }
    return {
        "description": "A hyperparameter search, run by worker pods.",
        "type": "object",
        "required": ["spec"],
        "properties": {"spec": spec_schema, "status": status_schema},
    }
