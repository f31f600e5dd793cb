"""Calls of operators and of cached operators."""

from __future__ import annotations

import inspect
import sys
from typing import Any

import numpy as np

from ..shims.numpy_scalars import plain_text
from ..shims.old_numpy import IS_NUMPY_2
from .replacing import originals, replacing

_DTYPES = ("bool", "float16", "float32", "float64", "int8", "int32", "int64", "uint8")


def connect(mx: Any, extension: Any) -> None:
    register = mx.nd.register
    factories = sys.modules.get("mxnet._global_var") or sys.modules["mxnet._ctypes.ndarray"]
    bypassed = [
        (register, "_imperative_invoke"),
        (factories, "_ndarray_cls"),
        (factories, "_np_ndarray_cls"),
    ]
    extension.connect_frontend(
        (mx.nd.NDArray, factories._ndarray_cls),
        (mx.np.ndarray, factories._np_ndarray_cls),
        mx.base._Null,
        {key: name for name in _DTYPES for key in (name, np.dtype(name), np.dtype(name).type)},
        (lambda value: plain_text(str(value))) if IS_NUMPY_2 else str,
        [(vars(module), sys.intern(name), vars(module)[name]) for module, name in bypassed],
    )


def describe(function: Any) -> tuple[Any, ...]:
    """What the extension's `Signature` holds, from the function that the frontend has generated."""
    plain, (_, handle, operator, _) = function._plain, function._origin
    code, frontend = plain.__code__, plain.__globals__
    is_variadic = bool(code.co_flags & inspect.CO_VARARGS)
    names = ("out", "name") if is_variadic else code.co_varnames[: code.co_argcount]
    return (
        handle.value,
        {name: position for position, name in enumerate(names)},
        # Arrays default to None, as `out` and `name` do.
        0 if is_variadic else plain.__defaults__.count(None) - 2,
        is_variadic,
        is_variadic and "dtype" in code.co_consts,
        frontend["_is_np_op"](operator),
        "_output_is_list" in frontend and frontend["_output_is_list"](operator),
    )


def speed_up_cached_operators(module: Any, extension: Any) -> None:
    # The class that the frontend has defined, and not the subclass that can be copied.
    owner = next(it for it in module.CachedOp.__mro__ if "__call__" in vars(it))
    plain, invoke = originals(owner), extension.invoke_cached
    through_ctypes = module._LIB.MXInvokeCachedOpEx

    @replacing(owner)
    def __call__(self: Any, *args: Any, **kwargs: Any) -> Any:
        # A `NumpyOp`'s exceptions are raised by an `errcheck`.
        if not (kwargs or through_ctypes.errcheck):
            outputs = invoke(self.handle.value or 0, args, self.is_np_sym)
            if outputs is not None:
                return outputs
        return plain.__call__(self, *args, **kwargs)
