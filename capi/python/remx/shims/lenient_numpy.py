"""The `numpy` that MXNet's own packages import: today's, with the old names and conversions.

Lists of unequal lengths give an array of objects, and an integer out of range wraps around.
"""

import importlib
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from .old_numpy import DROPPED, IS_NUMPY_2


def _lenient(convert: Callable[..., Any]) -> Callable[..., Any]:
    def to_array(object: Any, dtype: Any = None, *args: Any, **kwargs: Any) -> Any:
        if IS_NUMPY_2 and kwargs.get("copy") is False:
            kwargs["copy"] = None  # it meant "only if needed"
        try:
            return convert(object, dtype, *args, **kwargs)
        except OverflowError:
            if np.dtype(dtype).kind not in "iu" or np.asarray(object).dtype.kind not in "iu":
                raise
            return convert(np.asarray(object).astype(dtype), dtype, *args, **kwargs)
        except ValueError as error:
            if dtype is not None or "inhomogeneous" not in str(error):
                raise
            return convert(object, "object", *args, **kwargs)

    to_array.__name__, to_array.__doc__ = convert.__name__, convert.__doc__
    return to_array


_asanyarray = _lenient(np.asanyarray)


def _save(file: Any, arr: Any, *args: Any, **kwargs: Any) -> None:
    np.save(file, _asanyarray(arr), *args, **kwargs)


PROXY = ModuleType("numpy", np.__doc__)
vars(PROXY).update(DROPPED)
vars(PROXY).update(vars(np))
vars(PROXY).update(array=_lenient(np.array), asarray=_lenient(np.asarray))
vars(PROXY).update(asanyarray=_asanyarray, save=_save)
if IS_NUMPY_2:
    vars(PROXY)["core"] = importlib.import_module("numpy._core")
