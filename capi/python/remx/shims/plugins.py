"""Brings users' plugins into the frontend."""

from __future__ import annotations

import functools
import os
import sys
from typing import Any

from .. import installed, loading, publishing
from ..system import LIBRARY_SUFFIX


def is_on_remx() -> bool:
    """The reference in a comparison has the shims too."""
    return hasattr(sys.modules["mxnet.base"]._LIB, "RemxListPlugins")


def load_installed(_: Any) -> None:
    if is_on_remx():
        for problem in installed.load_all():
            print(f"remx: {problem}", file=sys.stderr)
        publishing.publish()


def reach_every_module(library: Any) -> None:
    original = library.load

    @functools.wraps(original)
    def load(path: str | os.PathLike[str], verbose: bool = True) -> None:
        is_library = os.path.splitext(path)[1] in (".so", LIBRARY_SUFFIX)
        if is_library and os.path.isabs(path) and os.path.exists(path):
            loading.load(path)
        else:
            # For its error.
            original(path)

    if is_on_remx():
        library.load = load
