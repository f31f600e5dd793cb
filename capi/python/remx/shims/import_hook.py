"""Calls back around the execution of chosen modules."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class Watcher:
    """For `sys.meta_path`. The other finders find the modules."""

    def __init__(
        self,
        watches: Callable[[str], bool],
        before: Callable[[ModuleType], None],
        after: Callable[[ModuleType], None],
    ) -> None:
        self.watches, self.before, self.after = watches, before, after

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not self.watches(name):
            return None
        spec = find_after(self, name, path, target)
        if spec is not None and spec.loader is not None:
            spec.loader = _Loader(spec.loader, self)  # type: ignore[assignment]
        return spec


def find_after(
    finder: Any, name: str, path: Sequence[str] | None, target: ModuleType | None
) -> ModuleSpec | None:
    """What would be found without `finder`."""
    later = sys.meta_path[sys.meta_path.index(finder) + 1 :]
    specs = (other.find_spec(name, path, target) for other in later if hasattr(other, "find_spec"))
    return next(filter(None, specs), None)


class _Loader:
    def __init__(self, loader: Any, hooks: Watcher) -> None:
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
