"""Where the libraries are, and which one this process really runs on."""

import importlib.util
import os
import shutil
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TARGET = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")
REMX_LIBRARY = Path(os.environ.get("REMX_LIBRARY", TARGET / "release/libmxnet.so")).resolve()


def stock_library():
    return Path(importlib.util.find_spec("mxnet").origin).with_name("libmxnet.so").resolve()


def copy_libraries(folder, without=()):
    """Copy the host, and each plugin that matches no pattern in `without`. Returns the host."""
    for plugin in REMX_LIBRARY.parent.glob("libremx_*.so"):
        if not any(plugin.match(pattern) for pattern in without):
            shutil.copy(plugin, folder)
    return Path(shutil.copy(REMX_LIBRARY, folder)).resolve()


def require_loaded(library, is_remx):
    """Import mxnet and ask the kernel: given a bad path, the frontend falls back to stock."""
    import mxnet

    lines = Path("/proc/self/maps").read_text().splitlines()
    paths = {Path(line.split(None, 5)[-1]) for line in lines}
    mapped = {path for path in paths if path.name.startswith("libmxnet")}
    if mapped != {library}:
        raise RuntimeError(f"only {library} should be mapped, found {sorted(map(str, mapped))}")
    if hasattr(mxnet.base._LIB, "RemxVersion") != is_remx:
        raise RuntimeError(f"{library} is not {'remx' if is_remx else 'stock MXNet'}")
