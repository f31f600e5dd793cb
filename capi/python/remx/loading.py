"""Loads plugins into the frontend, which is imported late: `import remx` must come before it."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .publishing import publish
from .registry import operator_handle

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

    Its iterators appear in `mx.io`. The path may be relative, or start with `~`. A library that has
    been built again takes the place of its old build; otherwise loading it again does nothing.
    """
    plugin = register(path)
    publish()
    return plugin


def function(name: str) -> Callable[..., Any]:
    """The packed function that a loaded plugin has registered under this name."""
    from mxnet._ffi.function import get_global_func, list_global_func_names

    found: Callable[..., Any] | None = get_global_func(name, allow_missing=True)
    if found is None:
        known = ", ".join(sorted(list_global_func_names()))
        raise ValueError(f"no loaded plugin has the packed function {name!r}; there are: {known}")
    return found
