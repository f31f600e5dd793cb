"""Calls back around the execution of each module of the `mxnet` package."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from .frontend import carried_spec


@dataclass(frozen=True)
class FrontendFinder:
    before: Callable[[ModuleType], None]
    after: Callable[[ModuleType], None]

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name.partition(".")[0] != "mxnet":
            return None
        others = [
            finder
            for finder in sys.meta_path
            if hasattr(finder, "find_spec") and not isinstance(finder, FrontendFinder)
        ]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        # Without an origin it is a bare folder, such as an uninstalled package leaves behind.
        if name == "mxnet" and (spec is None or spec.origin is None):
            spec = carried_spec()
        if spec is not None and spec.loader is not None:
            spec.loader = _Loader(spec.loader, self)  # type: ignore[assignment]
        return spec


class _Loader:
    def __init__(self, loader: Any, hooks: FrontendFinder) -> None:
        self._loader = loader
        self._hooks = hooks

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        # Tools that read a package's data choose their way by the loader's class.
        module.__loader__ = module.__spec__.loader = self._loader
        self._hooks.before(module)
        self._loader.exec_module(module)
        self._hooks.after(module)
