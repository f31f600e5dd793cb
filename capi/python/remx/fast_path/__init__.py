"""Takes the frontend's most frequent calls past ctypes, through the extension in `capi/extension`.

Each replacement serves only the usual case, and leaves all else, errors above all, to the function
that it replaces.
"""

from __future__ import annotations

import ctypes
import importlib.util
import os
import sys
import sysconfig
from importlib.machinery import ExtensionFileLoader
from pathlib import Path
from typing import Any

from ..system import library_file

SWITCH = "REMX_FAST_PATH"
FILE = library_file("pyremx")
# As in the extension's lib.rs.
_INTERFACE = 1

# None on the plain path.
extension: Any = None


def _load(library: Any) -> Any:
    is_wanted = os.environ.get(SWITCH, "").lower() not in ("0", "false")
    if not (is_wanted and hasattr(library, "RemxVersion") and _has_stable_abi()):
        return None
    loader = ExtensionFileLoader("pyremx", str(Path(library._name).with_name(FILE)))
    try:
        spec = importlib.util.spec_from_loader(loader.name, loader)
        module = spec and importlib.util.module_from_spec(spec)
    except ImportError:
        return None
    return module if getattr(module, "INTERFACE", None) == _INTERFACE else None


def _has_stable_abi() -> bool:
    is_free_threaded = sys.version_info >= (3, 13) and sysconfig.get_config_var("Py_GIL_DISABLED")
    return sys.implementation.name == "cpython" and not is_free_threaded


def replace_array_base(module: Any) -> None:
    """`module` is where ctypes calls the operators. No class derives from its base yet."""
    global extension
    library = module._LIB
    # An installed frontend that has its Cython modules takes its base from those.
    has_cython = any(Path(module.__file__).parents[1].glob("_cy3/ndarray.*"))
    extension = None if has_cython else _load(library)
    if extension:
        from . import calls

        def address_of(name: str) -> int | None:
            return ctypes.cast(library[name], ctypes.c_void_p).value

        extension.connect_library(address_of, ctypes.c_void_p, module.check_call)
        kept = {
            key: vars(module.NDArrayBase)[key] for key in ("__doc__", "__module__", "__reduce__")
        }
        module.NDArrayBase = type("NDArrayBase", (extension.Array,), {"__slots__": (), **kept})
        calls.speed_up_cached_operators(module, extension)


def replace_callbacks(module: Any) -> None:
    if extension:
        from . import custom_operators

        custom_operators.speed_up(module, extension)


def replace_methods(mx: Any) -> None:
    if extension:
        from . import arithmetic, arrays, calls, gluon, indexing, optimizers

        calls.connect(mx, extension)
        for part in (arrays, indexing, optimizers, gluon):
            part.speed_up(mx, extension)
        arithmetic.speed_up(mx)
