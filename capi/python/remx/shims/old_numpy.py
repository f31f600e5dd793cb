"""What NumPy has dropped since 1.19, the last release that MXNet's programs were written on."""

from __future__ import annotations

import builtins
import math
import os
import sys
import warnings
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NoReturn

import numpy as np

IS_NUMPY_2 = int(np.__version__.split(".")[0]) >= 2

_ALIASES = {
    "bool8": "bool_", "bytes0": "bytes_", "cfloat": "complex128", "clongfloat": "clongdouble",
    "complex_": "complex128", "float_": "float64", "int0": "intp", "longcomplex": "clongdouble",
    "longfloat": "longdouble", "object0": "object_", "singlecomplex": "complex64",
    "str0": "str_", "string_": "bytes_", "typeDict": "sctypeDict", "uint0": "uintp",
    "unicode_": "str_", "void0": "void",
}  # fmt: skip
_RENAMED = {
    "alltrue": "all", "cumproduct": "cumprod", "mat": "asmatrix", "product": "prod",
    "round_": "round", "row_stack": "vstack", "sometrue": "any", "trapz": "trapezoid",
}  # fmt: skip
_EXCEPTIONS = (
    "AxisError", "ComplexWarning", "RankWarning", "TooHardError", "VisibleDeprecationWarning",
)  # fmt: skip
_FINANCIAL = ("fv", "ipmt", "irr", "mirr", "nper", "npv", "pmt", "ppmt", "pv", "rate")
_SCALAR_TYPES = {
    "int": [np.int8, np.int16, np.int32, np.int64],
    "uint": [np.uint8, np.uint16, np.uint32, np.uint64],
    "float": [np.float16, np.float32, np.float64, np.longdouble],
    "complex": [np.complex64, np.complex128, np.clongdouble],
    "others": [bool, object, bytes, str, np.void],
}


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


def _asfarray(a: Any, dtype: Any = float) -> Any:
    return np.asarray(a, dtype if np.issubdtype(dtype, np.inexact) else float)


def _scalar_type(thing: Any, default: Any = None) -> Any:
    try:
        return np.dtype(getattr(thing, "dtype", thing) if np.ndim(thing) else thing).type
    except TypeError:
        return default


def _is_subclass(thing: Any, classes: Any) -> bool:
    return isinstance(thing, type) and issubclass(thing, classes)


def _find_common_type(array_types: Any, scalar_types: Any) -> Any:
    """A scalar's type counts only if it is of a higher kind than the arrays'."""

    def kind(dtype: Any) -> int:
        return "buifcSUVOmM".index(dtype.kind)

    arrays, scalars = ([np.result_type(*t)] if len(t) else [] for t in (array_types, scalar_types))
    if arrays and scalars and kind(scalars[0]) <= kind(arrays[0]):
        return arrays[0]
    return np.result_type(*arrays, *scalars) if arrays or scalars else None


class _ByType:
    def __init__(self, answer: Callable[[Any], Any]) -> None:
        self._answer = answer

    def __getitem__(self, dtype: Any) -> Any:
        return self._answer(np.dtype(dtype))


_ALL: dict[str, Any] = {
    **{name: vars(builtins)[name] for name in ("bool", "complex", "float", "int", "object", "str")},
    **{old: vars(np)[new] for old, new in _ALIASES.items()},
    **{old: _renamed(new) for old, new in _RENAMED.items()},
    **{name: getattr(vars(np).get("exceptions"), name, None) for name in _EXCEPTIONS},
    **{name: _financial(name) for name in _FINANCIAL},
    **dict.fromkeys(["Inf", "Infinity", "PINF", "infty"], np.inf),
    **dict.fromkeys(["NAN", "NaN"], np.nan),
    **{module.__name__: module for module in (math, os, sys, warnings)},
    "NINF": -np.inf,
    "NZERO": -0.0,
    "PZERO": 0.0,
    "alen": lambda a: len(np.atleast_1d(a)),
    "asfarray": _asfarray,
    "asscalar": lambda a: a.item(),
    "cast": _ByType(lambda dtype: lambda x: np.asarray(x).astype(dtype)),
    "compat": SimpleNamespace(basestring=str, long=int, unicode=str),
    "find_common_type": _find_common_type,
    "in1d": _in1d,
    "issubclass_": _is_subclass,
    "issubsctype": lambda one, other: _is_subclass(_scalar_type(one), _scalar_type(other)),
    "long": int,
    "msort": lambda a: np.sort(a, axis=0),
    "nbytes": _ByType(lambda dtype: dtype.itemsize),
    "obj2sctype": _scalar_type,
    "sctype2char": lambda scalar_type: np.dtype(scalar_type).char,
    "sctypes": _SCALAR_TYPES,
    "unicode": str,
}
# What NumPy still has keeps its meaning.
DROPPED = {name: value for name, value in _ALL.items() if name not in vars(np)}
