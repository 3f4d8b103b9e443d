"""Serve the liveness probe, the readiness probe and the Prometheus metrics on one port."""

import socket
import threading
from collections.abc import Callable, Iterator
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple

from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Metric,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from kubetune_core.kube.status import Status
from kubetune_operator.controller import Controller

# Prometheus sets the label `namespace` to that of the scraped pod, so the experiment's needs another name.
_EXPERIMENT_LABELS = ["experiment_namespace", "experiment"]


class _ExperimentMetric(NamedTuple):
    # A name that ends in `_total` is a counter, and any other a gauge.
    name: str
    description: str
    get_value: Callable[[Status], float | None]


_EXPERIMENT_METRICS = (
    _ExperimentMetric("trials_total", "Trials started.", lambda status: status.trials),
    _ExperimentMetric("evaluations_total", "Evaluations recorded.", lambda status: status.evaluations),
    _ExperimentMetric("failures_total", "Failed evaluations.", lambda status: status.failures),
    _ExperimentMetric("search_seconds_total", "Elapsed search time.", lambda status: status.seconds),
    _ExperimentMetric(
        "best_score",
        "Best cross-validation score.",
        lambda status: status.best.score if status.best else None,
    ),
    _ExperimentMetric(
        "best_holdout",
        "Holdout score of the best trial.",
        lambda status: status.best.holdout if status.best else None,
    ),
    _ExperimentMetric(
        "utilization_ratio",
        "Fraction of worker time spent in the learner.",
        lambda status: status.utilization,
    ),
    _ExperimentMetric("workers_ready", "Ready worker pods.", lambda status: status.workers.ready),
    _ExperimentMetric("workers_requested", "Desired worker pods.", lambda status: status.workers.requested),
)


class ControllerCollector(Collector):
    """Reads the controller's cache at each scrape, so the series of a deleted experiment disappear."""

    def __init__(self, controller: Controller) -> None:
        self._controller = controller

    def collect(self) -> Iterator[Metric]:
        controller = self._controller
        is_redis_available = controller.redis_error is None
        yield GaugeMetricFamily("kubetune_store_up", "Whether Redis is available.", int(is_redis_available))
        yield CounterMetricFamily(
            "kubetune_reconciles", "Reconciliations started.", controller.reconcile_count
        )
        yield CounterMetricFamily(
            "kubetune_reconcile_errors", "Failed reconciliations.", controller.error_count
        )

        status_by_labels = {
            (item.namespace, item.experiment["metadata"]["name"]): Status.from_manifest(item.experiment)
            for item in controller.queue.list_items()
        }
        state_family = GaugeMetricFamily(
            "kubetune_experiment_state", "1 for the current state.", labels=[*_EXPERIMENT_LABELS, "state"]
        )
        for labels, status in status_by_labels.items():
            state_family.add_metric([*labels, status.state.value], 1)
        yield state_family
        for metric in _EXPERIMENT_METRICS:
            family_class = CounterMetricFamily if metric.name.endswith("_total") else GaugeMetricFamily
            name = f"kubetune_experiment_{metric.name}"
            family = family_class(name, metric.description, labels=_EXPERIMENT_LABELS)
            for labels, status in status_by_labels.items():
                if (value := metric.get_value(status)) is not None:
                    family.add_metric(labels, value)
            yield family


def start_monitoring_server(controller: Controller, host: str, port: int) -> ThreadingHTTPServer:
    """Serve /healthz, /readyz and /metrics from a daemon thread."""
    registry = CollectorRegistry()
    registry.register(ControllerCollector(controller))
    ProcessCollector(registry=registry)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            match self.path:
                case "/healthz":
                    self._send_reply(is_healthy=controller.is_alive)
                case "/readyz":
                    self._send_reply(is_healthy=controller.is_ready)
                case "/metrics":
                    self._send_reply(is_healthy=True, body=generate_latest(registry))
                case _:
                    self.send_error(HTTPStatus.NOT_FOUND)

        def _send_reply(self, *, is_healthy: bool, body: bytes = b"") -> None:
            self.send_response(HTTPStatus.OK if is_healthy else HTTPStatus.SERVICE_UNAVAILABLE)
            self.send_header("Content-Type", CONTENT_TYPE_LATEST)
            self.end_headers()
            if body:
                self.wfile.write(body)

        def log_message(self, *_: Any) -> None:
            """Disable the access log, which the probes would flood."""

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

    server = Server((host, port), Handler)
    threading.Thread(target=server.serve_forever, name="monitoring", daemon=True).start()
    return server
