"""The frontend cuts the bounds of some views to 32 bits, and so views the wrong elements."""

import ctypes
from typing import Any

_RENAMED = {"MXNDArraySlice": "MXNDArraySlice64", "mx_uint": "_slice_bound"}


def _widen(module: Any, method: Any) -> None:
    """Renames in its code object, since the bounds are cut before any wrapper could see them."""
    # Stock, which a comparison runs under the same shims, has no large arrays.
    if hasattr(module._LIB, "RemxVersion"):
        module._slice_bound, code = ctypes.c_int64, method.__code__
        method.__code__ = code.replace(co_names=tuple(_RENAMED.get(n, n) for n in code.co_names))


def of_classic_arrays(module: Any) -> None:
    _widen(module, module.NDArray._slice)


def of_numpy_arrays(module: Any) -> None:
    _widen(module, module.ndarray._get_np_basic_indexing)
