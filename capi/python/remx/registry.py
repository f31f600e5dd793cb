"""What the host says about the plugins that it has loaded."""

from __future__ import annotations

import ctypes
import json
from pathlib import Path
from typing import NamedTuple

Notes = list[tuple[str, str]]


class Library(NamedTuple):
    path: Path
    name: str
    version: str
    is_bundled: bool
    # Differs between two builds of one library.
    build: int
    # The public names and aliases that it holds, with what their source declares.
    operators: dict[str, Notes]
    iterators: list[str]


def libraries() -> list[Library]:
    """In the order of loading."""
    from mxnet.base import _LIB, check_call

    text = ctypes.c_char_p()
    check_call(_LIB.RemxListPlugins(ctypes.byref(text)))
    return [Library(**it | {"path": Path(it["path"])}) for it in json.loads(text.value or "")]


def notes() -> dict[str, Notes]:
    """For each operator that has some."""
    return {name: own for it in libraries() for name, own in it.operators.items() if own}


def operator_handle(name: str) -> int | None:
    from mxnet.base import _LIB

    handle = ctypes.c_void_p()
    return None if _LIB.NNGetOpHandle(name.encode(), ctypes.byref(handle)) else handle.value
