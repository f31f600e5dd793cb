"""Finds the `mxnet` package: the installed one, else the copy that our wheel carries."""

from __future__ import annotations

import importlib.util
import re
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

from .errors import SetupError
from .library import PACKAGE
from .shims.import_hook import find_after

VERSION = "1.9.1"
CARRIED = PACKAGE / "carried"
GET_STOCK = f"pip install --no-deps mxnet=={VERSION}"


class CarriedFinder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != "mxnet":
            return None
        spec = find_after(self, name, path, target)
        # Without an origin it is a bare folder, such as an uninstalled package leaves behind.
        return spec if spec and spec.origin else PathFinder.find_spec(name, [str(CARRIED)]) or spec


def require_supported(spec: ModuleSpec | None) -> Path:
    """The package's folder."""
    if spec is None or spec.origin is None:
        raise SetupError(f"there is no MXNet frontend: run `{GET_STOCK}`, or install remx's wheel")
    origin = Path(spec.origin)
    libinfo = origin.with_name("libinfo.py")
    if origin.name != "__init__.py" or not libinfo.is_file():
        raise SetupError(f"{origin} hides the MXNet frontend: rename it")
    found = re.findall(rb"""^__version__ = ['"]([\w.]+)""", libinfo.read_bytes(), re.MULTILINE)
    version = found[0].decode() if found else "of an unknown version"
    if version != VERSION:
        raise SetupError(
            f"{origin.parent} is MXNet {version}, and remx needs the frontend of {VERSION}: "
            "uninstall that package, and remx uses its own copy"
        )
    return origin.parent


def folder() -> Path:
    """Where `import mxnet` would find the package."""
    return require_supported(importlib.util.find_spec("mxnet"))
