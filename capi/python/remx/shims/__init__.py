"""Mends the frontend, and gives old code the Python and NumPy that it was written for.

All of it happens in memory, when a module is imported. `table.py` says what is mended.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable
from types import ModuleType

from .dropped_modules import DroppedModuleFinder
from .import_hook import Watcher
from .imports import is_redirected, redirect_imports
from .table import SHIMS, Shim

__all__ = ["SHIMS", "install"]


def install(shims: Iterable[Shim]) -> None:
    by_module: dict[str, list[Shim]] = {}
    for shim in shims:
        for name in shim.modules:
            by_module.setdefault(name, []).append(shim)

    def watches(name: str) -> bool:
        return name in by_module or is_redirected(name)

    def mend(module: ModuleType) -> None:
        for shim in by_module.get(module.__name__, []):
            if shim.is_needed():
                shim.apply(module)

    sys.meta_path.insert(0, Watcher(watches, redirect_imports, mend))
    sys.meta_path.append(DroppedModuleFinder())
    for name in by_module.keys() & sys.modules.keys():
        # Its other modules have already taken what the shims would replace.
        if name.partition(".")[0] != "mxnet" and sys.modules[name] is not None:
            mend(sys.modules[name])
