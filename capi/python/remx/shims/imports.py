"""Gives a module its own `__import__`, which substitutes `numpy` and `distutils.version`."""

from __future__ import annotations

import builtins
import re
from collections.abc import Mapping, Sequence
from types import ModuleType, SimpleNamespace
from typing import Any


def _version(text: str) -> tuple[int, ...]:
    """The frontend only compares NumPy's version with old releases."""
    return tuple(int(number) for number in re.findall(r"\d+", text)[:3])


_DISTUTILS_VERSION = SimpleNamespace(LooseVersion=_version, StrictVersion=_version)


def _import(
    name: str,
    globals: Mapping[str, object] | None = None,
    locals: Mapping[str, object] | None = None,
    fromlist: Sequence[str] | None = (),
    level: int = 0,
) -> Any:
    if level == 0 and name == "distutils.version" and fromlist:
        return _DISTUTILS_VERSION
    module = builtins.__import__(name, globals, locals, fromlist or (), level)
    if level == 0 and name == "numpy":
        # Imported late: a program may set thread limits in the environment before NumPy loads.
        from .old_numpy import PROXY

        return PROXY
    return module


def redirect_imports(module: ModuleType) -> None:
    vars(module)["__builtins__"] = {**vars(builtins), "__import__": _import}
