"""Loads plugins into the frontend, which is imported late: `import remx` must come before it."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

OPERATOR, KERNEL, ITERATOR, FUNCTION = "operator", "kernel", "data iterator", "function"


@dataclass(frozen=True)
class Plugin:
    """A loaded library. `offers` has the names that it registers, for each kind of extension."""

    path: Path
    offers: dict[str, list[str]]

    @property
    def operators(self) -> list[str]:
        """Those that a program can call, so without internal ones such as `_backward_NAME`."""
        return [name for name in self.offers.get(OPERATOR, []) if operator_handle(name)]

    @property
    def iterators(self) -> list[str]:
        return self.offers.get(ITERATOR, [])

    @property
    def functions(self) -> list[str]:
        return self.offers.get(FUNCTION, [])


def operator_handle(name: str) -> int | None:
    from mxnet.base import _LIB

    handle = ctypes.c_void_p()
    return None if _LIB.NNGetOpHandle(name.encode(), ctypes.byref(handle)) else handle.value


def register(path: str | os.PathLike[str]) -> Plugin:
    """Loads a library into the host, and leaves the frontend's modules as they are."""
    from mxnet.base import _LIB, check_call

    file = Path(os.path.expanduser(path)).absolute()
    count = ctypes.c_uint()
    kinds, names = ctypes.POINTER(ctypes.c_char_p)(), ctypes.POINTER(ctypes.c_char_p)()
    check_call(_LIB.RemxLoadPlugin(bytes(file), *map(ctypes.byref, (count, kinds, names))))
    offers: dict[str, list[str]] = {}
    for kind, name in sorted({(kinds[i], names[i]) for i in range(count.value)}):
        offers.setdefault(kind.decode(), []).append(name.decode())
    return Plugin(file, offers)


def load(path: str | os.PathLike[str]) -> Plugin:
    """Loads a plugin. Its operators appear in `mx.nd`, `mx.sym` and `mx.npx`.

    Its iterators appear in `mx.io`. The path may be relative, or start with `~`. Loading a
    library again is harmless.
    """
    import mxnet as mx

    plugin = register(path)
    if plugin.operators:
        for_arrays = mx.nd.register._make_ndarray_function
        for_symbols = mx.sym.register._make_symbol_function
        _publish_operators(mx.nd, "ndarray", for_arrays, plugin)
        _publish_operators(mx.sym, "symbol", for_symbols, plugin)
        handles = _extension_handles(plugin)
        _publish_extensions(mx.npx, None, for_arrays, handles)
        _publish_extensions(mx.nd.npx, "ndarray", for_arrays, handles)
        _publish_extensions(mx.sym.npx, "symbol", for_symbols, handles)
    if plugin.iterators:
        mx.io.io._init_io_module()
        for name in plugin.iterators:
            setattr(mx.io, name, getattr(mx.io.io, name))
    return plugin


def _publish_operators(module: Any, name: str, make: Callable[..., Any], plugin: Plugin) -> None:
    """Unlike the frontend's loader, this spares hand-written functions such as `mx.sym.zeros`."""
    from mxnet.base import _init_op_module

    generated = dict(vars(module.op))
    _init_op_module("mxnet", name, make)
    for key in module.op.__all__:
        if key in plugin.offers[OPERATOR] or getattr(module, key, None) is generated.get(key):
            setattr(module, key, getattr(module.op, key))


def _extension_handles(plugin: Plugin) -> dict[str, ctypes.c_void_p]:
    """The plugin's public names and aliases that no name with the prefix `_npx_` stands for."""
    from mxnet.base import _LIB, check_call
    from mxnet.operator import get_all_registered_operators

    handles, own, canonical = {}, set(plugin.operators), ctypes.c_char_p()
    for name in get_all_registered_operators():
        key, handle = name.removeprefix("_contrib_"), ctypes.c_void_p(operator_handle(name))
        check_call(_LIB.MXSymbolGetAtomicSymbolName(handle, ctypes.byref(canonical)))
        is_own = (canonical.value or b"").decode() in own
        if is_own and not key.startswith("_") and not operator_handle(f"_npx_{key}"):
            handles[key] = handle
    return handles


def _publish_extensions(
    module: Any, name: str | None, make: Callable[..., Any], handles: dict[str, ctypes.c_void_p]
) -> None:
    """Adds functions to an `npx` module. Hand-written ones such as `mx.npx.load` stay."""
    from mxnet.base import _init_np_op_module

    generated = dict(vars(module._op))
    _init_np_op_module("mxnet", "numpy_extension", name, make)
    for key, handle in handles.items():
        # The prefix makes the function take and give `mx.np` arrays or symbols.
        setattr(module._op, key, make(handle, f"_npx_{key}", key))
    for key in [*module._op.__all__, *handles]:
        if getattr(module, key, None) is generated.get(key):
            setattr(module, key, getattr(module._op, key))


def function(name: str) -> Callable[..., Any]:
    """The packed function that a loaded plugin has registered under this name."""
    from mxnet._ffi.function import get_global_func, list_global_func_names

    found: Callable[..., Any] | None = get_global_func(name, allow_missing=True)
    if found is None:
        known = ", ".join(sorted(list_global_func_names()))
        raise ValueError(f"no loaded plugin has the packed function {name!r}; there are: {known}")
    return found
