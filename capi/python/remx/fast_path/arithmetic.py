"""Python's operators call the function of their MXNet operator directly.

They look that up each time, since AMP replaces it.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from .replacing import originals, replace, replacing

# By method: the frontend's function, and its operators for an array and for a number.
_CLASSIC = {
    "add": ("add", "broadcast_add", "_plus_scalar"),
    "sub": ("subtract", "broadcast_sub", "_minus_scalar"),
    "rsub": ("subtract", None, "_rminus_scalar"),
    "mul": ("multiply", "broadcast_mul", "_mul_scalar"),
    "truediv": ("divide", "broadcast_div", "_div_scalar"),
    "rtruediv": ("divide", None, "_rdiv_scalar"),
    "mod": ("modulo", "broadcast_mod", "_mod_scalar"),
    "pow": ("power", "broadcast_power", "_power_scalar"),
    "eq": ("equal", "broadcast_equal", "_equal_scalar"),
    "ne": ("not_equal", "broadcast_not_equal", "_not_equal_scalar"),
    "gt": ("greater", "broadcast_greater", "_greater_scalar"),
    "ge": ("greater_equal", "broadcast_greater_equal", "_greater_equal_scalar"),
    "lt": ("lesser", "broadcast_lesser", "_lesser_scalar"),
    "le": ("lesser_equal", "broadcast_lesser_equal", "_lesser_equal_scalar"),
}
_NUMPY = {
    "add": ("add", "add", "add_scalar"),
    "sub": ("subtract", "subtract", "subtract_scalar"),
    "rsub": ("subtract", None, "rsubtract_scalar"),
    "mul": ("multiply", "multiply", "multiply_scalar"),
    "truediv": ("divide", "true_divide", "true_divide_scalar"),
    "rtruediv": ("divide", None, "rtrue_divide_scalar"),
    "mod": ("mod", "mod", "mod_scalar"),
    "pow": ("power", "power", "power_scalar"),
    "eq": ("equal", "equal", "equal_scalar"),
    "ne": ("not_equal", "not_equal", "not_equal_scalar"),
    "gt": ("greater", "greater", "greater_scalar"),
    "ge": ("greater_equal", "greater_equal", "greater_equal_scalar"),
    "lt": ("less", "less", "less_scalar"),
    "le": ("less_equal", "less_equal", "less_equal_scalar"),
}


def speed_up(mx: Any) -> None:
    for name, row in _CLASSIC.items():
        _classic_method(mx.nd.ndarray, f"__{name}__", *row)
    for name, row in _NUMPY.items():
        _numpy_method(sys.modules["mxnet.numpy.multiarray"], f"__{name}__", *row)
    _numpy_functions(sys.modules["mxnet.ndarray.numpy._op"], mx.np.ndarray)


def _classic_method(
    module: Any, name: str, function: str, of_arrays: str | None, with_number: str
) -> None:
    array_class, scope, bypassed = module.NDArray, vars(module), vars(module)[function]
    plain, public, internal = vars(array_class)[name], vars(module.op), vars(module._internal)

    def method(self: Any, other: Any) -> Any:
        if type(self) is array_class and scope[function] is bypassed:
            kind = type(other)
            if kind is array_class and of_arrays:
                return public[of_arrays](self, other)
            if kind is float or kind is int:
                return internal[with_number](self, float(other))
        return plain(self, other)

    replace(array_class, name, method)


def _numpy_method(
    module: Any, name: str, function: str, of_arrays: str | None, with_number: str
) -> None:
    array_class, scope, bypassed = module.ndarray, vars(module), vars(module)[function]
    plain, internal = vars(array_class)[name], vars(module._npi)

    def method(self: Any, other: Any) -> Any:
        if type(self) is array_class and scope[function] is bypassed:
            kind = type(other)
            if kind is array_class and of_arrays:
                return internal[of_arrays](self, other)
            if kind is float or kind is int:
                return internal[with_number](self, scalar=other, is_int=kind is int)
        return plain(self, other)

    replace(array_class, name, method)


def _numpy_functions(module: Any, array_class: type) -> None:
    """Such as `mx.np.maximum`, and the methods that work in place."""
    plain = originals(module)

    @replacing(module)
    def _ufunc_helper(
        lhs: Any,
        rhs: Any,
        of_arrays: Callable[..., Any],
        of_numbers: Callable[..., Any],
        with_number: Callable[..., Any],
        with_number_first: Callable[..., Any] | None = None,
        out: Any = None,
    ) -> Any:
        if type(lhs) is type(rhs) is array_class:
            return of_arrays(lhs, rhs, out=out)
        forms = of_arrays, of_numbers, with_number, with_number_first
        return plain._ufunc_helper(lhs, rhs, *forms, out)
