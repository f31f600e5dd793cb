"""Gives MXNet's own packages an `__import__` that substitutes `numpy`, and defers large ones."""

from __future__ import annotations

import builtins
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any

from .lazy_modules import deferred

# None of them is maintained. A script's own `numpy` stays real, for compilers such as Numba.
_PACKAGES = ("mxnet", "gluoncv", "gluonnlp", "sockeye")


def _import(
    name: str,
    globals: Mapping[str, object] | None = None,
    locals: Mapping[str, object] | None = None,
    fromlist: Sequence[str] | None = (),
    level: int = 0,
) -> Any:
    if level == 0 and name == "distutils.version" and fromlist:
        # Those of setuptools are slow to import, warn, and refuse NumPy's development versions.
        from .stand_ins.distutils import version

        return version
    importer = globals and globals.get("__name__")
    if level == 0 and (stand_in := deferred(importer, name, fromlist)):
        return stand_in
    module = builtins.__import__(name, globals, locals, fromlist or (), level)
    if level == 0 and name == "numpy":
        # Imported late: a program may set thread limits in the environment before NumPy loads.
        from .lenient_numpy import PROXY

        return PROXY
    return module


def is_redirected(name: str) -> bool:
    return name.partition(".")[0] in _PACKAGES


def redirect_imports(module: ModuleType) -> None:
    if is_redirected(module.__name__):
        vars(module)["__builtins__"] = {**vars(builtins), "__import__": _import}
