"""Wraps the frontend's functions."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any


def around(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """`wrapper` gets the original, and then the arguments. Old frontends lack some functions."""
    if original := getattr(owner, name, None):

        @functools.wraps(original)
        def wrapped(*args: Any, **options: Any) -> Any:
            return wrapper(original, *args, **options)

        setattr(owner, name, wrapped)


def after(owner: Any, name: str, listener: Callable[..., None]) -> None:
    """`listener` gets the arguments."""

    def wrapper(original: Any, /, *args: Any, **options: Any) -> Any:
        result = original(*args, **options)
        listener(*args, **options)
        return result

    around(owner, name, wrapper)
