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
# After `remx enable`, pip counts it as installed.
GET_STOCK = f"pip install --no-deps --force-reinstall mxnet=={VERSION}"


class CarriedFinder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != "mxnet":
            return None
        spec = find_after(self, name, path, target)
        # Without an origin it is a bare folder, such as an uninstalled package leaves behind.
        return spec if spec and spec.origin else PathFinder.find_spec(name, [str(CARRIED)]) or spec


def version_in(package: Path) -> str:
    text = (package / "libinfo.py").read_bytes()
    found = re.findall(rb"""^__version__ = ['"]([\w.]+)""", text, re.MULTILINE)
    return found[0].decode() if found else "of an unknown version"


def require_supported(spec: ModuleSpec | None) -> Path:
    """The package's folder."""
    if spec is None or spec.origin is None:
        raise SetupError(f"there is no MXNet frontend: run `{GET_STOCK}`, or install remx's wheel")
    origin = Path(spec.origin)
    if origin.name != "__init__.py" or not origin.with_name("libinfo.py").is_file():
        raise SetupError(f"{origin} hides the MXNet frontend: rename it")
    version = version_in(origin.parent)
    if not re.match(r"1\.[6-9]\.", version):
        raise SetupError(
            f"{origin.parent} is MXNet {version}, and remx runs the frontends of 1.6 to 1.9: "
            f"uninstall that package, and remx uses its own copy of {VERSION}"
        )
    return origin.parent


def folder() -> Path:
    """Where `import mxnet` would find the package."""
    return require_supported(importlib.util.find_spec("mxnet"))
