"""Imports large packages when the frontend first uses them, which most programs never do."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from collections.abc import Sequence
from types import ModuleType, SimpleNamespace
from typing import Any

# By the module of the frontend that imports them.
_DEFERRED = {
    "mxnet.contrib.quantization": {"scipy.stats"},
    "mxnet.gluon.utils": {"requests"},
    "mxnet.ndarray.sparse": {"scipy.sparse"},
    "mxnet.ndarray.utils": {"scipy.sparse"},
    "mxnet.test_utils": {"numpy.testing", "requests", "scipy.stats"},
}


class LazyModule(ModuleType):
    def __getattr__(self, name: str) -> Any:
        return getattr(importlib.import_module(self.__name__), name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(importlib.import_module(self.__name__), name, value)

    def __delattr__(self, name: str) -> None:
        delattr(importlib.import_module(self.__name__), name)

    def __dir__(self) -> list[str]:
        return dir(importlib.import_module(self.__name__))


def deferred(importer: object, name: str, fromlist: Sequence[str] | None) -> Any:
    """What `__import__` returns in place of importing, or None."""
    wanted = ".".join([name, *(fromlist or ())])
    if wanted not in _DEFERRED.get(str(importer), ()) or wanted in sys.modules:
        return None
    package, _, submodule = wanted.partition(".")
    if importlib.util.find_spec(package) is None:
        return None
    return SimpleNamespace(**{submodule: LazyModule(wanted)}) if submodule else LazyModule(wanted)
