"""Finds our libmxnet.so, and checks that the frontend really loaded it."""

import ctypes
import os
from pathlib import Path
from types import ModuleType

from .errors import SetupError, last_line
from .system import HOST_FILE, library_file

# Installed as links, each file may lead to another place.
PACKAGE = Path(__file__).parent.resolve()
IN_CHECKOUT = PACKAGE.match("capi/python/remx")
_CURE = (
    "Check REMX_LIBRARY if it is set; "
    "otherwise reinstall remx or, in a checkout, run `cargo build --release`."
)


def library_path() -> Path:
    """The file that REMX_LIBRARY names, else the packaged library, else the checkout's build."""
    if chosen := os.environ.get("REMX_LIBRARY"):
        return Path(chosen).resolve()
    if IN_CHECKOUT:
        target = PACKAGE.parents[2] / os.environ.get("CARGO_TARGET_DIR", "target")
        return target / "release" / library_file("mxnet")
    return PACKAGE / "lib" / HOST_FILE


def require_library() -> ctypes.CDLL:
    """Given a path that is no file, the frontend only warns, and then loads the stock library."""
    if not (path := library_path()).is_file():
        raise SetupError(f"the remx library {path} does not exist. {_CURE}")
    try:
        library = ctypes.CDLL(str(path))
    except OSError as error:
        raise SetupError(f"cannot load the remx library: {error}. {_CURE}") from None
    if not hasattr(library, "RemxVersion"):
        raise SetupError(f"REMX_LIBRARY names {path}, which is not remx. Unset or correct it.")
    return library


def require_plugins() -> None:
    """Loads the library's own plugins and those of REMX_PLUGIN_PATH."""
    library, count, names = require_library(), ctypes.c_uint(), ctypes.c_void_p()
    if library.MXListAllOpNames(ctypes.byref(count), ctypes.byref(names)):
        library.MXGetLastError.restype = ctypes.c_char_p
        reason = last_line(library.MXGetLastError().decode(errors="replace"))
        raise SetupError(
            f"{reason}. Check REMX_PLUGIN_PATH if it is set; otherwise reinstall remx."
        )
    if not count.value:
        plugins = library_file("remx_*")
        raise SetupError(f"no plugin ({plugins}) lies beside {library_path()}. {_CURE}")


def require_remx_loaded(mxnet_base: ModuleType, advice: str) -> None:
    loaded = mxnet_base._LIB
    if not hasattr(loaded, "RemxVersion"):
        raise SetupError(f"mxnet loaded {loaded._name}, which is not remx. {advice}")
