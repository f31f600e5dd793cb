"""Gives old code the names that a module has dropped. To other code they stay missing."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

from .callers import is_old_code


def restore(module: ModuleType, dropped: Callable[[], Mapping[str, Any]]) -> None:
    """`dropped` is called at the first miss of old code. Names that the module has come first."""
    own, names = vars(module).get("__getattr__"), functools.cache(dropped)

    def get_missing(name: str) -> Any:
        if not name.startswith("__") and is_old_code(name) and name in names():
            return names()[name]
        if own is None:
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
        return own(name)

    vars(module)["__getattr__"] = get_missing


def of_numpy(module: ModuleType) -> None:
    # Imported late: a program may set thread limits in the environment before NumPy loads.
    from .old_numpy import DROPPED

    restore(module, lambda: DROPPED)


def of_numpy_lib(module: Any) -> None:
    """It had most of NumPy's functions too, as in `np.lib.pad`."""
    from .old_numpy import DROPPED

    def dropped() -> dict[str, Any]:
        names = {**DROPPED, **vars(module)}
        return {name: value for name, value in names.items() if callable(value)}

    restore(module.lib, dropped)


def of_collections(module: ModuleType) -> None:
    from collections import abc

    restore(module, lambda: {name: getattr(abc, name) for name in abc.__all__})


def of_inspect(module: Any) -> None:
    def dropped() -> dict[str, Any]:
        from collections import namedtuple

        spec = namedtuple("spec", "args varargs keywords defaults")
        spec.__name__ = "ArgSpec"
        return {"ArgSpec": spec, "getargspec": lambda f: spec(*module.getfullargspec(f)[:4])}

    restore(module, dropped)


def of_pillow(module: Any) -> None:
    filters = {"ANTIALIAS": "LANCZOS", "LINEAR": "BILINEAR", "CUBIC": "BICUBIC"}
    restore(module, lambda: {old: vars(module)[new] for old, new in filters.items()})
