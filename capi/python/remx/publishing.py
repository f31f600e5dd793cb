"""Keeps `mx.nd`, `mx.sym`, `mx.npx` and `mx.io` in step with the users' plugins.

Unlike the frontend's own loader, this touches only their names.
"""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any, NamedTuple

from .registry import libraries, operator_handle

# Each is called with the names of the operators whose functions have just been made.
listeners: list[Callable[[set[str]], None]] = []

# The build that each name's functions were made for.
_operators: dict[str, int] = {}
_iterators: dict[str, int] = {}
# Hand-written functions that a plugin's operator hides.
_hidden: dict[tuple[ModuleType, str], Any] = {}


class Function(NamedTuple):
    """One of the functions that stand for an operator."""

    kind: str  # ndarray or symbol
    # The frontend tells from this name's prefix whether it takes `mx.np` arrays.
    operator: str
    name: str
    modules: list[str]
    hides_hand_written: bool


def publish() -> None:
    users = [library for library in libraries() if not library.is_bundled]
    operators = _changed(_operators, {name: it.build for it in users for name in it.operators})
    iterators = _changed(_iterators, {name: it.build for it in users for name in it.iterators})
    for name in sorted(operators):
        handle = operator_handle(name)
        for function in _functions_of(name):
            _install(function, handle)
    if iterators:
        _publish_iterators(iterators)
    for listener in listeners:
        listener({name for name in operators if operator_handle(name)})


def _changed(known: dict[str, int], now: dict[str, int]) -> set[str]:
    """Brings `known` up to date."""
    changed = {name for name, _ in known.items() ^ now.items()}
    known.clear()
    known.update(now)
    return changed


def _functions_of(operator: str) -> Iterator[Function]:
    from mxnet import base

    if operator.startswith("_npx_"):
        yield from _extensions(operator, operator.removeprefix("_npx_"))
    if base._is_np_op(operator):
        return
    prefix = base._get_op_name_prefix(operator)
    if prefix == "_random_" and not operator.endswith("_like"):
        prefix = ""
    for kind in ("ndarray", "symbol"):
        if prefix:
            modules = [f"{kind}.{prefix.strip('_')}"] + [f"contrib.{kind}"] * (
                prefix == "_contrib_"
            )
        else:
            modules = [f"{kind}._internal"] if operator.startswith("_") else [f"{kind}.op", kind]
        yield Function(kind, operator, operator.removeprefix(prefix), modules, True)
    name = operator.removeprefix("_contrib_")
    if not name.startswith("_") and not operator_handle(f"_npx_{name}"):
        yield from _extensions(f"_npx_{name}", name)


def _extensions(operator: str, name: str) -> Iterator[Function]:
    prefix = next(filter(name.startswith, ("_image_", "_random_")), "")
    for kind, parent in (("ndarray", ""), ("ndarray", "ndarray."), ("symbol", "symbol.")):
        npx = f"{parent}numpy_extension"
        modules = [f"{npx}.{prefix.strip('_')}"] if prefix else [f"{npx}._op", npx]
        yield Function(kind, operator, name.removeprefix(prefix), modules, False)


def _is_generated(value: Any) -> bool:
    """By the frontend, which compiles such a function from text. AMP may have wrapped it."""
    code = getattr(value, "__code__", None)
    return code is not None and (code.co_filename == "<string>" or code.co_name == "_new_fun")


def _install(function: Function, handle: int | None) -> None:
    """Without a handle, it removes the function."""
    from .shims.lazy_functions import lazy_function

    made = None
    if handle is not None:
        register = sys.modules[f"mxnet.{function.kind}.register"]
        make = getattr(register, f"_make_{function.kind}_function")
        made = lazy_function(make, ctypes.c_void_p(handle), function.operator, function.name)
        made.__module__ = f"mxnet.{function.modules[-1]}"
    for module in filter(None, (sys.modules.get(f"mxnet.{it}") for it in function.modules)):
        present = getattr(module, function.name, None)
        if present is not None and not _is_generated(present):
            if not (made and function.hides_hand_written):
                continue
            _hidden[module, function.name] = present
        _assign(module, function.name, made or _hidden.pop((module, function.name), None))


def _assign(module: ModuleType, name: str, value: Any) -> None:
    exported = getattr(module, "__all__", [])
    if value is None:
        vars(module).pop(name, None)
        exported[:] = [other for other in exported if other != name]
    else:
        setattr(module, name, value)
        if name not in exported:
            exported.append(name)


def _publish_iterators(names: set[str]) -> None:
    from mxnet import io

    for name in names:
        vars(io.io).pop(name, None)
    io.io._init_io_module()
    for name in names:
        _assign(io, name, getattr(io.io, name, None))
