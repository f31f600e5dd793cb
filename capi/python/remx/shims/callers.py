"""Tells code that was written for MXNet's time from packages that know today's Python and NumPy."""

from __future__ import annotations

import os
import sys
from types import FrameType

# These must see Python and NumPy as they are: some choose their way by what fails.
_MAINTAINED = frozenset({
    "IPython", "cupy", "dask", "h5py", "jax", "joblib", "matplotlib", "mpl_toolkits", "numba",
    "onnx", "onnxruntime", "openvino", "pandas", "pip", "polars", "pyarrow", "scipy", "seaborn",
    "setuptools", "skimage", "sklearn", "statsmodels", "sympy", "tensorflow", "torch",
    "torchaudio", "torchvision", "transformers", "xarray",
})  # fmt: skip
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_SHIMS = os.path.dirname(__file__) + os.sep


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _is_installed(frame: FrameType) -> bool:
    return f"-packages{os.sep}" in frame.f_code.co_filename


def _acts_for_its_caller(frame: FrameType) -> bool:
    """As `logging` does when it formats a loss."""
    file = frame.f_code.co_filename
    is_standard = file.startswith((_STANDARD_LIBRARY, "<frozen ")) and not _is_installed(frame)
    return is_standard or file.startswith(_SHIMS) or _package(frame) == "numpy"


def _caller() -> FrameType | None:
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and _acts_for_its_caller(frame):
        frame = frame.f_back
    return frame


def imports_without_fallback(name: str) -> bool:
    """Whether the running code has an `import` of that name outside any `try`."""
    import dis

    frame = _caller()
    if frame is None or name not in frame.f_code.co_names:
        return False
    # Before Python 3.11 there is no such table.
    handlers = getattr(dis.Bytecode(frame.f_code), "exception_entries", None)
    return handlers is not None and not any(h.start <= frame.f_lasti < h.end for h in handlers)


def is_old_code(asking_for: str | None = None) -> bool:
    """Whether the code that is running wants the old behaviour.

    An installed package that holds the name as text is probing for it, as with `hasattr`.
    """
    frame = _caller()
    if frame is None or _package(frame) in _MAINTAINED:
        return False
    code = frame.f_code
    is_probe = asking_for and asking_for in code.co_consts and asking_for not in code.co_names
    return not (is_probe and _is_installed(frame))
