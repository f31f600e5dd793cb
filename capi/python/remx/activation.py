"""Selects remx for this process and the processes that it starts."""

import os
import sys
from types import ModuleType

from . import shims
from .import_hook import FrontendFinder
from .library import PACKAGE, library_path, require_library, require_remx_loaded


def activate() -> None:
    if base := sys.modules.get("mxnet.base"):
        require_remx_loaded(base, "Import remx before mxnet, or start with `remx run`.")
    os.environ["MXNET_LIBRARY_PATH"] = os.environ["REMX_LIBRARY"] = str(library_path())
    _add_startup_folder()
    sys.meta_path.insert(0, FrontendFinder(_before_import, _after_import))


def _add_startup_folder() -> None:
    """Its sitecustomize.py imports remx in each Python child, which needs the shims too."""
    startup = str(PACKAGE / "startup")
    inherited = os.environ.get("PYTHONPATH")
    others = (
        [entry for entry in inherited.split(os.pathsep) if entry != startup] if inherited else []
    )
    os.environ["PYTHONPATH"] = os.pathsep.join([startup, *others])


def _before_import(module: ModuleType) -> None:
    if module.__name__ == "mxnet":
        require_library()
    shims.redirect_imports(module)


def _after_import(module: ModuleType) -> None:
    if module.__name__ == "mxnet.base":
        require_remx_loaded(
            module, "Leave MXNET_LIBRARY_PATH as remx sets it; REMX_LIBRARY must name a remx build."
        )
    shims.patch(module)
