"""The digest by which format 1 identifies a function. A change here stops the runs of version 0.1.0 from resuming."""

import pickle
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import cloudpickle
import joblib

from kubetune_worker.identity.references import is_importable


def compute_format1_digest(function: Callable[..., Any]) -> str:
    return str(joblib.hash(list(_iterate_components(function, set()))))


def _iterate_components(value: Any, visited_ids: set[int]) -> Iterator[object]:
    """Yield what determines a function's results: its code, and the values that it refers to."""
    if isinstance(value, FunctionType | type):
        if id(value) in visited_ids:
            return
        visited_ids.add(id(value))
    parts: list[object] = []
    if isinstance(value, ModuleType):
        yield value.__name__
    elif isinstance(value, FunctionType | type) and is_importable(value):
        file = Path(getattr(sys.modules[value.__module__], "__file__", None) or "")
        is_user_file = file.is_file() and "site-packages" not in file.parts
        yield value.__module__, value.__qualname__, is_user_file and file.read_bytes()
    elif isinstance(value, FunctionType):
        global_values = [
            value.__globals__[name] for name in _collect_names(value.__code__) if name in value.__globals__
        ]
        closure_values = [cell.cell_contents for cell in value.__closure__ or ()]
        parts = [value.__code__, value.__defaults__, value.__kwdefaults__, *closure_values, *global_values]
    elif isinstance(value, CodeType):
        yield value.co_code, value.co_names
        parts = list(value.co_consts)
    elif isinstance(value, type):
        parts = [
            member for member in vars(value).values() if isinstance(member, FunctionType | int | float | str)
        ]
    elif isinstance(value, MethodType):
        parts = [value.__func__, value.__self__]
    elif isinstance(value, partial):
        parts = [value.func, *value.args, *value.keywords, *value.keywords.values()]
    elif not is_importable(type(value)) and hasattr(value, "__dict__"):
        parts = [type(value), *vars(value).values()]
    else:
        yield _compute_digest(value)
    for part in parts:
        yield from _iterate_components(part, visited_ids)


def _collect_names(code: CodeType) -> list[str]:
    nested_names = (
        name
        for constant in code.co_consts
        if isinstance(constant, CodeType)
        for name in _collect_names(constant)
    )
    return [*code.co_names, *nested_names]


def _compute_digest(value: object) -> str:
    try:
        return str(joblib.hash(value))
    except pickle.PicklingError, TypeError, AttributeError:
        return str(joblib.hash(cloudpickle.dumps(value)))
