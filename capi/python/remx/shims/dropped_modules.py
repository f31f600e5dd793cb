"""Gives old code a stand-in for a module that is no longer there."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

from .callers import imports_without_fallback, is_old_code

_STAND_INS = os.path.join(os.path.dirname(__file__), "stand_ins")
# Code that can do without these is better off with its own fallback than with a part of them.
_LAST_RESORTS = ("imp", "pkg_resources")


class DroppedModuleFinder:
    """The last of `sys.meta_path`, so that setuptools' own modules come first."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        is_wanted = name == "distutils" or (
            name in _LAST_RESORTS and imports_without_fallback(name)
        )
        if is_wanted and is_old_code():
            return PathFinder.find_spec(name, [_STAND_INS])
        package, _, file = name.rpartition(".")
        # NumPy 2 has made the likes of `numpy.lib.function_base` private.
        private = sys.modules.get(f"{package}._{file}_impl") if package == "numpy.lib" else None
        if private is None or not is_old_code():
            return None
        return ModuleSpec(name, _Alias(private))  # type: ignore[arg-type]


class _Alias:
    def __init__(self, module: ModuleType) -> None:
        self._module = module

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module).update({k: v for k, v in vars(self._module).items() if k not in vars(module)})
