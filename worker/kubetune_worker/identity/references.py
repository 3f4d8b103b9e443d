"""Find the functions, classes and values that a callable refers to, and compute a digest of each."""

import hashlib
import io
import pickle
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any, NamedTuple

from kubetune_worker.identity.modules import is_user_code, is_user_module

ROOT_NAME = "the learner's callable"


class Attribute(NamedTuple):
    """A value in an importable module of the user's, or on a class that such a module defines."""

    owner: ModuleType | type
    name: str
    value: object


class References:
    """Everything of the user's that is reachable from `root` through globals, closures and attributes."""

    def __init__(self, root: object) -> None:
        # By dotted name. The code of a function in an importable module is left to that file's digest.
        self.digests: dict[str, str] = {}
        # The user's functions and classes.
        self.definitions: list[FunctionType | type] = []
        self.attributes: dict[str, Attribute] = {}
        # Of every module that is referred to, the libraries' too.
        self.module_names: set[str] = set()
        self._visited_ids: set[int] = set()
        self._pending: deque[FunctionType | type] = deque()
        self._add_value(ROOT_NAME, root)
        while self._pending:
            definition = self._pending.popleft()
            if isinstance(definition, type):
                self._add_class(definition)
            else:
                self._add_function(definition)

    def _add_value(self, name: str, value: object) -> None:
        name = name.removeprefix("__main__.")
        # Several lambdas, or several closures of one function, have the same name.
        combined = self.digests.get(name, "") + hash_value(value, self._visit)
        self.digests[name] = hashlib.sha256(combined.encode()).hexdigest()[:16]

    def _add_attribute(self, owner: ModuleType | type, name: str) -> None:
        full_name = f"{_get_full_name(owner)}.{name}"
        if full_name not in self.attributes:
            self.attributes[full_name] = Attribute(owner, name, vars(owner)[name])
            self._add_value(full_name, vars(owner)[name])

    def _visit(self, definition: FunctionType | type | ModuleType) -> None:
        if isinstance(definition, ModuleType):
            self.module_names.add(definition.__name__)
            return
        if id(definition) in self._visited_ids:
            return
        self._visited_ids.add(id(definition))
        if is_importable(definition):
            self.module_names.add(definition.__module__)
        # A library's closure, such as a decorator's wrapper, may hold a function of the user's.
        if not is_importable(definition) or is_user_module(definition.__module__):
            self._pending.append(definition)
            self.definitions.append(definition)

    def _add_class(self, definition: type) -> None:
        full_name = _get_full_name(definition)
        self._add_value(full_name, definition.__bases__)
        for name, member in vars(definition).items():
            is_method = isinstance(member, FunctionType | staticmethod | classmethod | property)
            if is_method or isinstance(member, cached_property):
                self._add_value(f"{full_name}.{name}", _unwrap_method(member))
            elif name.startswith("__") or name == "_abc_impl":
                continue
            elif is_importable(definition):
                self._add_attribute(definition, name)
            else:
                self._add_value(f"{full_name}.{name}", member)

    def _add_function(self, function: FunctionType) -> None:
        closure_values = []
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # The cell of a variable that is not assigned yet.
                closure_values.append(cell.cell_contents)
        full_name = _get_full_name(function)
        self._add_value(full_name, [function.__defaults__, function.__kwdefaults__, closure_values])
        if not is_user_code(function.__code__):
            return
        # A worker imports such a function and its globals. Any other is pickled with a copy of them.
        module = sys.modules[function.__module__] if is_importable(function) else None
        if module is None:
            self._add_value(full_name, function.__code__)
        names = sorted(set(_list_names(function.__code__)))
        for name in names:
            if name not in function.__globals__ or name.startswith("__"):
                continue
            if module and vars(module) is function.__globals__:
                self._add_attribute(module, name)
            else:
                self._add_value(name, function.__globals__[name])
        for value in [*closure_values, *map(function.__globals__.get, names)]:
            self._add_module_attributes(value, names, set())

    def _add_module_attributes(self, module: object, names: list[str], visited_names: set[str]) -> None:
        """Add `settings.GOAL` for code that has both `settings` and `GOAL` among its names."""
        if not isinstance(module, ModuleType) or module.__name__ in visited_names:
            return
        if module.__name__ == "__main__" or not is_user_module(module.__name__):
            return
        visited_names.add(module.__name__)
        for name in names:
            if name in vars(module) and not name.startswith("__"):
                self._add_attribute(module, name)
                self._add_module_attributes(vars(module)[name], names, visited_names)


def is_importable(definition: FunctionType | type) -> bool:
    module_name = definition.__module__
    return module_name != "__main__" and module_name in sys.modules and "<" not in definition.__qualname__


def hash_value(value: object, visit: Callable[[Any], None] = lambda _: None) -> str:
    """Return a digest that is the same in every process. `visit` gets each function, class and module."""
    pickler = _HashingPickler(visit)
    try:
        pickler.dump(value)
    except Exception:
        # A lock, an open file or a connection. Its `__reduce__` may raise anything.
        return type(value).__qualname__
    return pickler.digest.hexdigest()


class _HashingPickler(pickle.Pickler):
    """Pickle into a hash, with a canonical form for whatever a pickle holds by name or in no fixed order."""

    def __init__(self, visit: Callable[[Any], None]) -> None:
        self.digest = hashlib.sha256()
        self._visit = visit
        super().__init__(_HashWriter(self.digest.update), protocol=5)

    def persistent_id(self, value: Any) -> object:
        if type(value) is str:
            # A pickle refers back to a string by its identity, and equal strings may or may not be one object.
            return value.encode(errors="surrogatepass")
        if isinstance(value, FunctionType | type | ModuleType):
            self._visit(value)
            return [_get_full_name(value)]
        if isinstance(value, CodeType):
            return [value.co_code, value.co_names, value.co_consts]
        if isinstance(value, set | frozenset):
            return sorted(hash_value(member, self._visit) for member in value)
        if isinstance(value, MappingProxyType):
            return dict(value)
        if type(value).__name__ == "_lru_cache_wrapper":
            return [value.__wrapped__]
        if type(value).__name__ == "memmap":
            # Its file may be far larger than the memory.
            return [value.shape, str(value.dtype), value.flat[:100_000].tobytes()]
        return None


class _HashWriter(io.RawIOBase):
    def __init__(self, update: Callable[[Any], None]) -> None:
        self._update = update

    def write(self, content: Any, /) -> int:
        self._update(content.raw() if isinstance(content, pickle.PickleBuffer) else content)
        return 0


def _get_full_name(definition: FunctionType | type | ModuleType) -> str:
    if isinstance(definition, ModuleType):
        return definition.__name__
    if is_user_module(definition.__module__):
        return f"{definition.__module__}.{definition.__qualname__}"
    # A library may move a class between its private modules.
    return f"{str(definition.__module__).partition('.')[0]}.{definition.__qualname__}"


def _unwrap_method(member: Any) -> object:
    if isinstance(member, property):
        return member.fget
    if isinstance(member, cached_property):
        return member.func
    return getattr(member, "__func__", member)


def _list_names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _list_names(constant)
