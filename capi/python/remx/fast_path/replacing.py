"""Puts functions in the place of the frontend's."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

Function = Callable[..., Any]


def originals(owner: Any) -> Any:
    """What a class or a module has now."""
    return SimpleNamespace(**vars(owner))


def replace(owner: Any, name: str, function: Function, setter: Function | None = None) -> None:
    """The function or property keeps its name, signature and docstring. Old frontends lack some."""
    original = vars(owner).get(name)
    if isinstance(original, property):
        setattr(owner, name, property(function, setter, doc=original.__doc__))
    elif isinstance(original, staticmethod):
        setattr(owner, name, staticmethod(functools.wraps(original.__func__)(function)))
    elif original:
        setattr(owner, name, functools.wraps(original)(function))


def replacing(owner: Any) -> Callable[[Function], None]:
    """Replaces the namesake of the decorated function."""
    return lambda function: replace(owner, function.__name__, function)
