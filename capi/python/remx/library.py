"""Finds our libmxnet.so, and checks that the frontend really loaded it."""

import os
from pathlib import Path
from types import ModuleType

PACKAGE = Path(__file__).resolve().parent
IN_CHECKOUT = PACKAGE.match("capi/python/remx")


def library_path() -> Path:
    """The file that REMX_LIBRARY names, else the packaged library, else the checkout's build."""
    if chosen := os.environ.get("REMX_LIBRARY"):
        return Path(chosen).resolve()
    if IN_CHECKOUT:
        target = PACKAGE.parents[2] / os.environ.get("CARGO_TARGET_DIR", "target")
        return target / "release" / "libmxnet.so"
    return PACKAGE / "lib" / "libmxnet.so"


def require_library() -> None:
    """Given a path that is no file, the frontend only warns, and then loads the stock library."""
    if not (path := library_path()).is_file():
        raise ImportError(
            f"the remx library {path} does not exist. Check REMX_LIBRARY if it is set; "
            "otherwise reinstall remx or, in a checkout, run `cargo build --release`."
        )


def require_remx_loaded(mxnet_base: ModuleType, advice: str) -> None:
    loaded = mxnet_base._LIB
    if not hasattr(loaded, "RemxVersion"):
        raise ImportError(f"mxnet loaded {loaded._name}, which is not remx. {advice}")
