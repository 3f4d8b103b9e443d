"""The experiments that a viewer can read, each with a unique name for menus and URLs."""

import logging
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import lru_cache
from pathlib import Path
from typing import Any

import redis

from kubetune_core.errors import KubetuneError, StorageUnavailableError
from kubetune_core.storage import DATABASE_FILE, Storage, open_storage
from kubetune_core.storage.base import CHILD_SEPARATOR
from kubetune_core.storage.redis import (
    LOCAL_NAMESPACE,
    NAMESPACES_KEY,
    RedisStorage,
    call_redis,
    list_experiments,
)
from kubetune_core.storage.sqlite import list_child_databases

# The exceptions that reading an experiment can raise. A namespace can write arbitrary values to its keys.
READ_ERRORS = (KubetuneError, ValueError, KeyError, TypeError, redis.ResponseError)


def describe_error(error: Exception) -> str:
    """Return the viewer's message for one of `READ_ERRORS`. Unexpected errors are detailed only in the log."""
    if isinstance(error, StorageUnavailableError):
        return f"The store cannot be reached ({str(error).rstrip('.')})."
    if isinstance(error, KubetuneError):
        return f"The experiment cannot be read ({error})."
    _log_warning_once(f"cannot read an experiment: {str(error)[:500]!r} ({type(error).__name__})")
    return "The experiment cannot be read; the dashboard's log has the cause."


@lru_cache
def _log_warning_once(message: str) -> None:
    logging.getLogger(__name__).warning(message)


def format_child_name(parent_name: str, child_name: str) -> str:
    """Return the name under which a catalog lists a child experiment."""
    return f"{parent_name}{CHILD_SEPARATOR}{child_name}"


def count_root_experiments(names: Iterable[str]) -> int:
    """Count the experiments in `names`, where a parent and its children count as one."""
    return len({name.partition(CHILD_SEPARATOR)[0] for name in names})


class Catalog(ABC):
    @abstractmethod
    def list_locations(self) -> dict[str, str]:
        """Return the location of each experiment by name. Names depend on the viewer; locations do not."""

    @abstractmethod
    def open_storage(self, location: str) -> AbstractContextManager[Storage]:
        """Open the storage at a location that `list_locations` returned."""


class DirectoryCatalog(Catalog):
    """Local runs, each given by the path of its directory or of its database file."""

    def __init__(self, paths: Sequence[str]) -> None:
        self._paths = list(dict.fromkeys(Path(path).resolve() for path in paths))

    def list_locations(self) -> dict[str, str]:
        """Name the runs by the fewest trailing path components that make all names unique."""
        directories = {path: path.parent if path.name == DATABASE_FILE else path for path in self._paths}
        unique_directories = set(directories.values())
        depth = 1
        while len({directory.parts[-depth:] for directory in unique_directories}) < len(unique_directories):
            depth += 1
        locations = {}
        for path, directory in directories.items():
            name = str(Path(*directory.parts[-depth:]))
            locations[name] = str(path)
            for child_name, child_path in list_child_databases(directory).items():
                locations[format_child_name(name, child_name)] = str(child_path)
        return locations

    @contextmanager
    def open_storage(self, location: str) -> Iterator[Storage]:
        # The connection is not cached, so a directory that was deleted and reused shows the new run.
        with open_storage(location) as storage:
            yield storage


class RedisCatalog(Catalog):
    """The experiments of one namespace, or of all if `namespace` is None. The ACLs of `client` apply."""

    def __init__(self, client: redis.Redis, namespace: str | None) -> None:
        self._client = client
        self._namespace = namespace
        self._name_cache: dict[str, str] = {}

    def list_locations(self) -> dict[str, str]:
        """Name the experiments as their records do, and append the UID to a name that is not unique."""
        names = {
            location: self._get_name(location)
            for namespace in self._list_namespaces()
            for location in list_experiments(self._client, namespace)
        }
        name_counts = Counter(names.values())
        locations = {}
        for location, name in names.items():
            uid = location.partition("/")[2]
            locations[name if name_counts[name] == 1 else f"{name} ({uid})"] = location
        return dict(sorted(locations.items()))

    def open_storage(self, location: str) -> AbstractContextManager[Storage]:
        # Closing the storage would close the client, which the viewer's other pages share.
        return nullcontext(RedisStorage(self._client, location))

    def _list_namespaces(self) -> set[str]:
        if self._namespace:
            return {self._namespace}
        members: Any = call_redis(self._client, lambda: self._client.smembers(NAMESPACES_KEY))
        return {LOCAL_NAMESPACE, *(member.decode() for member in members)}

    def _get_name(self, location: str) -> str:
        if location not in self._name_cache:
            try:
                name = RedisStorage(self._client, location).get_experiment().name
            except READ_ERRORS:
                return location
            namespace = location.partition("/")[0]
            if namespace not in (self._namespace, LOCAL_NAMESPACE):
                name = f"{namespace}/{name}"
            self._name_cache[location] = name
        return self._name_cache[location]
