"""Selects remx for this process and the processes that it starts."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType

from . import frontend, shims
from .library import PACKAGE, library_path, require_library, require_plugins, require_remx_loaded
from .shims.import_hook import Watcher

# MXNET_LIBRARY_PATH as the process got it, if it named another library.
OVERRIDDEN_LIBRARY = os.environ.get("MXNET_LIBRARY_PATH", "")
if os.environ.get("REMX_LIBRARY") == OVERRIDDEN_LIBRARY:
    OVERRIDDEN_LIBRARY = ""

TRAP_NAN = "REMX_TRAP_NAN"

# Each is called with the `mxnet` package, once that has been imported.
on_import: list[Callable[[ModuleType], None]] = []


def activate() -> None:
    if base := sys.modules.get("mxnet.base"):
        require_remx_loaded(base, "Import remx before mxnet, or start with `remx run`.")
    os.environ["MXNET_LIBRARY_PATH"] = os.environ["REMX_LIBRARY"] = str(library_path())
    _add_startup_folder()
    _point_to_nvidias_wheels()
    sys.meta_path.insert(0, frontend.CarriedFinder())
    shims.install(shims.SHIMS)
    sys.meta_path.insert(0, _CHECKS)


def require_ready() -> None:
    """For a command: finds what `import mxnet` would fail on, and would show as a traceback."""
    require_plugins()
    frontend.folder()


def switch_to_stock(library: Path) -> None:
    """For the reference in a comparison, which needs the shims as much as we do."""
    os.environ["MXNET_LIBRARY_PATH"] = str(library)
    sys.meta_path.remove(_CHECKS)


def _add_startup_folder() -> None:
    """Its sitecustomize.py imports remx in each Python child, which needs the shims too."""
    startup = str(PACKAGE / "startup")
    inherited = os.environ.get("PYTHONPATH")
    others = (
        [entry for entry in inherited.split(os.pathsep) if entry != startup] if inherited else []
    )
    os.environ["PYTHONPATH"] = os.pathsep.join([startup, *others])


def _point_to_nvidias_wheels() -> None:
    """The CUDA backend looks for its libraries there."""
    folders = [os.path.abspath(entry) for entry in sys.path if entry]
    if found := [folder for folder in folders if os.path.isdir(os.path.join(folder, "nvidia"))]:
        os.environ.setdefault("REMX_CUDA_PATH", os.pathsep.join(found))


def _before_import(module: ModuleType) -> None:
    if module.__name__ == "mxnet":
        frontend.require_supported(module.__spec__)
        require_library()


def _after_import(module: ModuleType) -> None:
    if module.__name__ == "mxnet.base":
        require_remx_loaded(module, "Leave MXNET_LIBRARY_PATH as remx sets it.")
    if module.__name__ == "mxnet":
        if os.environ.get(TRAP_NAN, "").lower() in ("1", "true"):
            from .debugging.trap import Trap

            Trap(module)
        for listener in on_import:
            listener(module)


_CHECKS = Watcher(("mxnet", "mxnet.base").__contains__, _before_import, _after_import)
