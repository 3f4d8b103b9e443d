"""Measure each namespace's Redis memory, so that one namespace cannot exhaust the shared server."""

import logging
from collections import Counter
from typing import Any

import redis

from kubetune_core.kube.problems import Problem
from kubetune_core.kube.status import Reason
from kubetune_core.storage.redis import call_redis

logger = logging.getLogger(__name__)


class StorageQuota:
    def __init__(self, client: redis.Redis, limit_bytes: int) -> None:
        """A `limit_bytes` of 0 disables the quota."""
        self._redis: Any = client
        self._limit_bytes = limit_bytes
        self._exceeding_namespaces: set[str] = set()

    def measure_usage(self) -> set[str]:
        """Update the usage, and return the namespaces that have crossed the limit in either direction."""
        if not self._limit_bytes:
            return set()
        try:
            usage = call_redis(self._redis, self._scan_usage)
        except redis.ResponseError as error:
            logger.warning(
                "redis.namespaceCapMB is not enforced: Redis rejects SCAN or MEMORY USAGE: %s", error
            )
            usage = Counter()
        previous = self._exceeding_namespaces
        self._exceeding_namespaces = {
            namespace for namespace, size in usage.items() if size > self._limit_bytes
        }
        return previous ^ self._exceeding_namespaces

    def find_problem(self, namespace: str) -> Problem | None:
        """Return a problem if `namespace` exceeded the limit at the last measurement."""
        if namespace not in self._exceeding_namespaces:
            return None
        return Problem(
            Reason.STORAGE_CAP_REACHED,
            f"This namespace's experiments exceed its Redis quota of {self._limit_bytes >> 20:,} MB, so they are "
            "paused. Export and delete some of them, or increase redis.namespaceCapMB in the chart.",
        )

    def _scan_usage(self) -> Counter[str]:
        # An experiment has few keys regardless of its trial count, and MEMORY USAGE samples each one.
        keys = set(self._redis.scan_iter("kubetune:*:*", count=10_000))
        pipeline = self._redis.pipeline(transaction=False)
        for key in keys:
            pipeline.memory_usage(key)
        usage: Counter[str] = Counter()
        for key, size in zip(keys, pipeline.execute(), strict=True):
            namespace = key.split(b":")[1].decode()
            usage[namespace] += size or 0
        return usage
