"""Gives old code a stand-in for a module that is no longer there."""

from __future__ import annotations

import os
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

from .callers import is_old_code

_STAND_INS = os.path.join(os.path.dirname(__file__), "stand_ins")
_NAMES = ("distutils", "imp", "pkg_resources")


class DroppedModuleFinder:
    """The last of `sys.meta_path`, so that setuptools' own modules come first."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name in _NAMES and is_old_code():
            return PathFinder.find_spec(name, [_STAND_INS])
        return None
