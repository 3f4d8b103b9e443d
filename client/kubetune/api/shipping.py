"""Serialize objects of this process, such as a notebook's function, for the workers of this machine.

They go through a private directory or a pipe, and never through the storage. The import path of `unpack` is part
of the generated module, whose text identifies stored runs, so neither may be renamed.
"""

import importlib
import io
import os
import pickle
import sys
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import cloudpickle

from kubetune_core.errors import InputError
from kubetune_worker.identity.references import References, hash_value, is_importable

_OBJECTIVE_MODULE = "kubetune_objective"
_SAMPLER_MODULE = "kubetune_sampler"


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        # cloudpickle refers to a cached function by name, which a worker cannot resolve in the main script.
        if type(value).__name__ == "_lru_cache_wrapper" and not is_importable(value):
            return _restore_cached_function, (value.__wrapped__, value.cache_parameters())
        return super().reducer_override(value)


def _restore_cached_function(function: Callable[..., Any], parameters: dict[str, Any]) -> Callable[..., Any]:
    return lru_cache(**parameters)(function)  # type: ignore[no-any-return]


def pack(value: object, description: str) -> bytes:
    """Pickle `value` with this process's import path and working directory. `description` names it in errors."""
    try:
        buffer = io.BytesIO()
        _Pickler(buffer).dump(value)
    except (pickle.PicklingError, TypeError) as error:
        raise InputError(
            f"{description} cannot be sent to a worker process: {error}. Open files, locks and connections where they "
            "are used, or move the code to a module"
        ) from None
    return pickle.dumps((sys.path, Path.cwd(), buffer.getvalue()))


def unpack(packed: bytes) -> Any:
    """Unpickle a value, after adopting the sender's import path and working directory."""
    sys.path[:], working_directory, pickled = pickle.loads(packed)
    os.chdir(working_directory)
    return pickle.loads(pickled)


def ship_function(function: Callable[..., Any], directory: Path) -> str:
    """Write a module that loads `function` into `directory`, and return the value for `learner.function`."""
    # It imports joblib and NumPy, which a process that only calls `unpack` does not need.
    from kubetune.api.format1_digest import compute_format1_digest

    module_path = directory / f"{_OBJECTIVE_MODULE}.py"
    module_path.with_suffix(".pickle").write_bytes(
        pack(_SerializedFunction(function, module_path), "the function")
    )
    # A run of format 1 is checked by the digest of exactly this text.
    module_path.write_text(
        f"# {compute_format1_digest(function)}\n"
        "from pathlib import Path\n"
        "from kubetune.api.shipping import unpack\n"
        "objective = unpack(Path(__file__).with_suffix('.pickle').read_bytes())\n"
    )
    return f"{_OBJECTIVE_MODULE}:objective"


def ship_sampler(sampler: object, directory: Path) -> str:
    """Write a module that loads `sampler` into `directory`, and return the value for `search.sampler`."""
    module_path = directory / f"{_SAMPLER_MODULE}.py"
    module_path.with_suffix(".pickle").write_bytes(pack(sampler, "the sampler"))
    module_path.write_text(
        "from pathlib import Path\n"
        "from kubetune.api.shipping import unpack\n"
        "sampler = unpack(Path(__file__).with_suffix('.pickle').read_bytes())\n"
    )
    return f"{_SAMPLER_MODULE}:sampler"


class _ModuleValue(NamedTuple):
    """The caller's value of an attribute that a worker would otherwise get from importing its module."""

    owner: ModuleType | type
    name: str
    digest: str
    pickled: bytes


class _SerializedFunction:
    """Unpickles as the function, after restoring the state of the caller's modules that it depends on."""

    def __init__(self, function: Callable[..., Any], module_path: Path) -> None:
        self._function = function
        self._module_path = module_path

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[object, ...]]:
        references = References(self._function)
        main_definitions = {
            definition.__qualname__: definition
            for definition in references.definitions
            if definition.__module__ == "__main__" and definition.__qualname__.isidentifier()
        }
        module_values = []
        for owner, name, value in references.attributes.values():
            try:
                module_values.append(_ModuleValue(owner, name, hash_value(value), cloudpickle.dumps(value)))
            except Exception:
                # A lock or a connection, whose `__reduce__` may raise anything. The import makes a new one.
                continue
        return _restore_function, (self._function, main_definitions, module_values, self._module_path)


def _restore_function(
    function: Callable[..., Any],
    main_definitions: dict[str, FunctionType | type],
    module_values: list[_ModuleValue],
    module_path: Path,
) -> Callable[..., Any]:
    for owner, name, digest, pickled in module_values:
        # An equal value stays, since other objects may refer to it by identity.
        if name not in vars(owner) or hash_value(vars(owner)[name]) != digest:
            setattr(owner, name, pickle.loads(pickled))
    # multiprocessing pickles a function of the main script by its name, and a new process finds it by running
    # the main module's file as `__mp_main__`. The shipped module takes the place of the script for both.
    importlib.import_module("multiprocessing")
    main_module = sys.modules["__mp_main__"]
    vars(main_module).update(main_definitions, __file__=str(module_path), __spec__=None)
    return function
