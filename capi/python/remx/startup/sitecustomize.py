"""Run at start-up by every Python below a remx process, whatever its version or environment."""

import os
import sys


def _load(name: str, folders: "list[str]") -> None:
    import importlib.machinery
    import importlib.util

    spec = importlib.machinery.PathFinder.find_spec(name, folders)
    if spec and spec.loader:
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


def _start() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]
    # A parent that changes or removes MXNET_LIBRARY_PATH wants its child on another library.
    wanted = os.environ.get("MXNET_LIBRARY_PATH", "") == os.environ.get("REMX_LIBRARY")
    if wanted and sys.version_info >= (3, 9) and "remx" not in sys.modules:
        _load("remx", [os.path.dirname(os.path.dirname(here))])
    # This file hides the environment's own.
    _load("sitecustomize", sys.path)


_start()
