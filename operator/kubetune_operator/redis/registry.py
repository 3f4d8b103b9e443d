"""Record which experiments this installation has stored in Redis. The operator deletes the keys of no others."""

from collections.abc import Collection
from typing import Any

import redis

from kubetune_core.storage.redis import NAMESPACES_KEY, RedisStorage, call_redis
from kubetune_operator.settings import Settings


class ExperimentRegistry:
    """A Redis set of storage keys, each of the form NAMESPACE/UID."""

    def __init__(self, client: redis.Redis, settings: Settings, installation_id: str) -> None:
        self._redis: Any = client
        self._settings = settings
        # A namespace name cannot contain an underscore, so no namespace's user has access to this key.
        self._registry_key = f"kubetune:_operator:{installation_id}"

    def open_storage(self, storage_key: str) -> RedisStorage:
        return RedisStorage(self._redis, storage_key)

    def register_experiments(self, storage_keys: Collection[str]) -> None:
        if not storage_keys:
            return
        namespaces = {_get_namespace(storage_key) for storage_key in storage_keys}
        call_redis(self._redis, lambda: self._redis.sadd(self._registry_key, *storage_keys))
        call_redis(self._redis, lambda: self._redis.sadd(NAMESPACES_KEY, *namespaces))

    def delete_experiment(self, storage_key: str) -> None:
        self.open_storage(storage_key).delete()
        call_redis(self._redis, lambda: self._redis.srem(self._registry_key, storage_key))

    def delete_orphaned_keys(
        self, existing_keys: Collection[str], forbidden_namespaces: Collection[str] = ()
    ) -> None:
        """Delete the data of experiments that were deleted while Redis or the operator was unavailable.

        Args:
            existing_keys: The storage keys of all listed experiments. They are registered again.
            forbidden_namespaces: Namespaces that could not be listed. Like those that are no longer watched, they
                may still have experiments, so their data is kept.
        """
        for member in call_redis(self._redis, lambda: self._redis.smembers(self._registry_key)):
            storage_key = member.decode()
            namespace = _get_namespace(storage_key)
            was_listed = self._settings.is_watched(namespace) and namespace not in forbidden_namespaces
            if was_listed and storage_key not in existing_keys:
                self.delete_experiment(storage_key)
        # This comes last, because Redis rejects it at `maxmemory` but still accepts deletions.
        self.register_experiments(existing_keys)


def _get_namespace(storage_key: str) -> str:
    return storage_key.partition("/")[0]
