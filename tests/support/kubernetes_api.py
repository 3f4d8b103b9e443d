"""An in-memory replacement for KubernetesApi."""

import copy
import itertools
import uuid

from kubetune_core.kube.api import ApiError


class FakeKubernetesApi:
    """Stores objects, and maintains their UID, resourceVersion and generation. Selectors are ignored."""

    def __init__(self):
        self.objects = {}
        # The kind of each object written, in order.
        self.writes = []
        self.forbidden_namespaces = set()
        self._resource_versions = itertools.count(1)

    def get_object(self, kind, namespace, name):
        return copy.deepcopy(self.objects.get((kind, namespace, name)))

    def list_objects(self, kind, namespace, **_):
        if namespace in self.forbidden_namespaces:
            raise ApiError(403, "forbidden")
        return [
            self.get_object(*key) for key in self.objects if key[0] == kind and namespace in (None, key[1])
        ]

    def create_object(self, kind, manifest):
        return self.apply_object(
            kind, manifest | {"metadata": {"name": uuid.uuid4().hex} | manifest["metadata"]}
        )

    def apply_object(self, kind, manifest):
        key = kind, manifest["metadata"]["namespace"], manifest["metadata"]["name"]
        previous = self.objects.get(key, {"metadata": {"uid": str(uuid.uuid4()), "generation": 0}})
        stored = copy.deepcopy(
            previous | manifest | {"metadata": previous["metadata"] | manifest["metadata"]}
        )
        stored["metadata"]["resourceVersion"] = str(next(self._resource_versions))
        if stored.get("spec") != previous.get("spec"):
            stored["metadata"]["generation"] = previous["metadata"]["generation"] + 1
        self.objects[key] = stored
        self.writes.append(kind)
        return copy.deepcopy(stored)

    def set_field(self, kind, current, pointer, value):
        manifest = self.get_object(kind, current["metadata"]["namespace"], current["metadata"]["name"])
        *parent_keys, key = pointer.split("/")[1:]
        parent = manifest
        for parent_key in parent_keys:
            parent = parent[parent_key]
        parent[key] = value
        return self.apply_object(kind, manifest)

    def delete_object(self, kind, current):
        del self.objects[kind, current["metadata"]["namespace"], current["metadata"]["name"]]
