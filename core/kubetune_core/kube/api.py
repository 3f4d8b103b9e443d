"""A Kubernetes API client on plain mappings. The generated model classes would dominate the operator's CPU time."""

import json
from http import HTTPStatus
from typing import Any
from urllib.parse import quote

import urllib3
from kubernetes.client import ApiClient

from kubetune_core.errors import KubetuneError
from kubetune_core.kube.names import Manifest, ResourceKind

TIMEOUT_SECONDS = 15
# The `status` of an ApiError for a request that got no response.
NO_RESPONSE = 0

_TRANSIENT_STATUSES = (
    NO_RESPONSE,
    HTTPStatus.TOO_MANY_REQUESTS,
    HTTPStatus.BAD_GATEWAY,
    HTTPStatus.SERVICE_UNAVAILABLE,
    HTTPStatus.GATEWAY_TIMEOUT,
)


class ApiError(KubetuneError):
    """A failed request. `status` is the HTTP status code, or NO_RESPONSE."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    @property
    def is_transient(self) -> bool:
        return self.status in _TRANSIENT_STATUSES


class KubernetesApi:
    def __init__(self, client: ApiClient) -> None:
        self.client = client

    def get_object(self, kind: ResourceKind, namespace: str, name: str) -> Manifest | None:
        """Return the object, or None if it does not exist."""
        return self._request_if_exists("GET", _build_path(kind, namespace, name))

    def list_objects(self, kind: ResourceKind, namespace: str | None, **query: str | int) -> list[Manifest]:
        """List the objects in `namespace`, or in all namespaces if it is None."""
        return list(self._request("GET", _build_path(kind, namespace), query=query)["items"])

    def create_object(self, kind: ResourceKind, manifest: Manifest) -> Manifest:
        return self._request("POST", _build_path(kind, manifest["metadata"]["namespace"]), manifest)

    def apply_object(self, kind: ResourceKind, manifest: Manifest) -> Manifest:
        """Create or update the object by server-side apply, taking ownership of conflicting fields."""
        query = {"fieldManager": "kubetune", "force": "true"}
        path = _build_object_path(kind, manifest)
        return self._request("PATCH", path, manifest, "application/apply-patch+yaml", query)

    def set_field(self, kind: ResourceKind, current: Manifest, pointer: str, value: object) -> Manifest:
        """Set the field at a JSON pointer such as `/spec/replicas`.

        The request fails if `current` has been replaced by another object with the same name.
        """
        operations = [
            {"op": "test", "path": "/metadata/uid", "value": current["metadata"]["uid"]},
            {"op": "add", "path": pointer, "value": value},
        ]
        path = _build_object_path(kind, current)
        if pointer == "/status":
            path += "/status"
        return self._request("PATCH", path, operations, "application/json-patch+json")

    def delete_object(self, kind: ResourceKind, current: Manifest) -> None:
        """Delete the object, if it still exists."""
        self._request_if_exists("DELETE", _build_object_path(kind, current))

    def _request_if_exists(self, method: str, path: str) -> Manifest | None:
        try:
            return self._request(method, path)
        except ApiError as error:
            if error.status == HTTPStatus.NOT_FOUND:
                return None
            raise

    def _request(
        self,
        method: str,
        path: str,
        body: object = None,
        content_type: str = "application/json",
        query: dict[str, Any] | None = None,
    ) -> Manifest:
        # `param_serialize` and `call_api` have no type annotations.
        client: Any = self.client
        request = client.param_serialize(
            method,
            path,
            query_params=query,
            header_params={"Accept": "application/json", "Content-Type": content_type},
            body=body,
            auth_settings=["BearerToken"],
        )
        try:
            response = client.call_api(*request, _request_timeout=TIMEOUT_SECONDS)
            content = response.read()
        except urllib3.exceptions.HTTPError as error:
            cause = getattr(error, "reason", error)
            message = f"cannot reach the cluster at {client.configuration.host}: {cause}"
            raise ApiError(NO_RESPONSE, message) from None
        default_message = f"{method} {path}: {response.status} {response.reason}"
        if "json" not in response.headers.get("Content-Type", ""):
            raise ApiError(response.status, default_message)
        document = dict(json.loads(content))
        if response.status >= HTTPStatus.MULTIPLE_CHOICES:
            raise ApiError(response.status, document.get("message") or default_message)
        return document


def _build_path(kind: ResourceKind, namespace: str | None, name: str | None = None) -> str:
    segments = []
    if namespace:
        segments += ["namespaces", namespace]
    segments.append(kind.plural)
    if name:
        segments.append(name)
    prefix = "apis" if "/" in kind.api_version else "api"
    return f"/{prefix}/{kind.api_version}/" + "/".join(quote(segment, safe="") for segment in segments)


def _build_object_path(kind: ResourceKind, manifest: Manifest) -> str:
    return _build_path(kind, manifest["metadata"]["namespace"], manifest["metadata"]["name"])
