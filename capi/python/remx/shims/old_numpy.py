"""A stand-in for the `numpy` module: the installed one, plus the names that it has dropped."""

import importlib
from collections.abc import Callable
from types import ModuleType, SimpleNamespace
from typing import Any, NoReturn

import numpy as np

IS_NUMPY_2 = int(np.__version__.split(".")[0]) >= 2


def _renamed(new_name: str) -> Callable[..., Any]:
    """A function of its own, because the frontend keys its dispatch table by function."""

    def call(*args: Any, **kwargs: Any) -> Any:
        return getattr(np, new_name)(*args, **kwargs)

    return call


def _financial(name: str) -> Callable[..., Any]:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise RuntimeError(f"NumPy no longer has {name}; the numpy-financial package does")

    return refuse


def _in1d(ar1: Any, ar2: Any, assume_unique: bool = False, invert: bool = False) -> Any:
    return np.isin(ar1, ar2, assume_unique=assume_unique, invert=invert).reshape(-1)


def _msort(a: Any) -> Any:
    return np.sort(a, axis=0)


_DROPPED: dict[str, Any] = {
    "bool": bool,
    "int": int,
    "Inf": np.inf,
    "PINF": np.inf,
    "NINF": -np.inf,
    "NAN": np.nan,
    "NaN": np.nan,
    "PZERO": 0.0,
    "NZERO": -0.0,
    "alltrue": _renamed("all"),
    "sometrue": _renamed("any"),
    "product": _renamed("prod"),
    "round_": _renamed("round"),
    "row_stack": _renamed("vstack"),
    "trapz": _renamed("trapezoid"),
    "in1d": _in1d,
    "msort": _msort,
    "compat": SimpleNamespace(basestring=str),
    **{name: _financial(name) for name in ("mirr", "npv", "pmt", "ppmt", "pv", "rate")},
}

PROXY = ModuleType("numpy", np.__doc__)
vars(PROXY).update(_DROPPED)
# What NumPy still has keeps its meaning: `from mxnet.test_utils import *` exports this module.
vars(PROXY).update(vars(np))
if IS_NUMPY_2:
    vars(PROXY)["core"] = importlib.import_module("numpy._core")
