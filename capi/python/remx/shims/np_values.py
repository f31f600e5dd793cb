"""Lets `mx.np` hand the library its arguments whole.

The frontend passes every scalar as a float, so that a long integer is rounded and 2.0 cannot be
told from 2, and it calls classic operators whose rules for integers are not NumPy's.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

# A float64 holds every integer up to this one.
_EXACT_LIMIT = 2**53

Function = Callable[..., Any]


def _wraps(owner: Any, name: str) -> Callable[[Function], None]:
    """Replaces a function by one that gets the original as its first argument."""
    original = getattr(owner, name, None)
    if original is None:
        return lambda _: None  # the frontend of 1.6 has fewer

    def replace(replacement: Function) -> None:
        @functools.wraps(original)
        def replaced(*arguments: Any, **keywords: Any) -> Any:
            return replacement(original, *arguments, **keywords)

        setattr(owner, name, replaced)

    return replace


def _in_numpy_mode(original: Function, *arguments: Any, **keywords: Any) -> Any:
    """For an operator that `mx.nd` has too, and that tells its callers apart by the mode."""
    util = sys.modules["mxnet.util"]
    if util.is_np_shape():
        return original(*arguments, **keywords)
    with util.np_shape(True):
        return original(*arguments, **keywords)


def _exact_scalars(module: Any) -> None:
    npi, numbers = module._npi, module.numeric_types
    booleans: Any = (bool, module._np.bool_)
    integers: Any = (int, module._np.integer)
    of_like_operands = module._ufunc_helper

    def exact(number: Any) -> int | float:
        return int(number) if isinstance(number, integers + booleans) else float(number)

    def ufunc_helper(
        lhs: Any,
        rhs: Any,
        of_arrays: Function,
        of_numbers: Function,
        with_number: Function,
        with_number_first: Function | None = None,
        out: Any = None,
    ) -> Any:
        is_first = isinstance(lhs, numbers)
        if is_first == isinstance(rhs, numbers):
            forms = of_arrays, of_numbers, with_number, with_number_first
            return of_like_operands(lhs, rhs, *forms, out)
        array, number = (rhs, lhs) if is_first else (lhs, rhs)
        if isinstance(number, booleans):
            flags = npi.full_like(array, fill_value=int(number), dtype="bool")
            return of_arrays(*((flags, array) if is_first else (array, flags)), out=out)
        operator = with_number_first if is_first and with_number_first else with_number
        is_int = isinstance(number, integers)
        # The classic `hypot` would round its result.
        stays_whole = is_int and operator is not npi.hypot_scalar
        scalar = int(number) if is_int else float(number)
        return operator(array, scalar=scalar, is_int=stays_whole, out=out)

    module._ufunc_helper = ufunc_helper

    @_wraps(module, "where")
    def where(original: Function, condition: Any, x: Any = None, y: Any = None) -> Any:
        if isinstance(condition, numbers) or x is None or y is None:
            return original(condition, x, y)
        if isinstance(x, numbers) and isinstance(y, numbers):
            return npi.where_scalar2(condition, exact(x), exact(y))
        if isinstance(x, numbers):
            return npi.where_lscalar(condition, y, exact(x))
        if isinstance(y, numbers):
            return npi.where_rscalar(condition, x, exact(y))
        return original(condition, x, y)


def _functions(module: Any) -> None:
    _exact_scalars(module)

    @_wraps(module, "clip")
    def clip(original: Function, a: Any, a_min: Any, a_max: Any, out: Any = None) -> Any:
        """The classic operator takes only numbers, and its result has the type of `a`."""
        limits = [limit for limit in (a_min, a_max) if limit is not None]
        if all(isinstance(limit, module.numeric_types) for limit in limits):
            is_float = getattr(getattr(a, "dtype", None), "kind", None) == "f"
            are_whole = all(isinstance(limit, (int, module._np.integer)) for limit in limits)
            if is_float or (are_whole and (a_min or 0) <= 0 <= (a_max or 0)):
                return original(a, a_min, a_max, out=out)
        if a_max is None:
            return module.maximum(a, a_min, out=out)
        return module.minimum(a if a_min is None else module.maximum(a, a_min), a_max, out=out)

    @_wraps(module, "linspace")
    def linspace(
        original: Function,
        start: Any,
        stop: Any,
        num: int = 50,
        endpoint: bool = True,
        retstep: bool = False,
        *rest: Any,
        **keywords: Any,
    ) -> Any:
        """The frontend's step ignores `endpoint`."""
        numbers = _in_numpy_mode(original, start, stop, num, endpoint, False, *rest, **keywords)
        steps = num - endpoint
        return (
            (numbers, (stop - start) / steps if steps > 0 else float("nan")) if retstep else numbers
        )

    @_wraps(module, "fabs")
    def fabs(_: Function, x: Any, out: Any = None, **keywords: Any) -> Any:
        """The frontend calls `abs`, which leaves the lowest integer negative."""
        return module.copysign(x, 1.0, out=out, **keywords)

    # Their own operators exist only in builds with TVM.
    module.rad2deg, module.deg2rad = module.degrees, module.radians


def _negation(array_class: Any, module: Any) -> None:
    """The frontend multiplies by -1.0."""
    array_class.__neg__ = lambda array: module.negative(array)


def _repeat_with_counts(module: Any) -> None:
    @_wraps(module, "repeat")
    def repeat(original: Function, data: Any, repeats: Any, *rest: Any, **keywords: Any) -> Any:
        """The counts are a parameter, whose text must be a tuple's."""
        if hasattr(repeats, "tolist"):
            counts = repeats.reshape(-1).tolist()
            repeats = [int(count) if count == int(count) else count for count in counts]
        return original(data, repeats, *rest, **keywords)


def eager_functions(module: Any) -> None:
    _functions(module)
    _wraps(module, "take")(_in_numpy_mode)


def symbols(module: Any) -> None:
    _functions(module)
    _negation(module._Symbol, module)


def arrays(module: Any) -> None:
    _negation(module.ndarray, module)

    @_wraps(module.ndarray, "_set_nd_basic_indexing")
    def assign(original: Function, array: Any, key: Any, value: Any) -> None:
        is_long = isinstance(value, module.integer_types) and abs(int(value)) > _EXACT_LIMIT
        if is_long and array.dtype == "int64":
            value = module._np.array([value], "int64")
        original(array, key, value)

    if not hasattr(module, "sort"):
        return

    @_wraps(module.ndarray, "sort")
    def sort(_: Function, array: Any, *arguments: Any, **keywords: Any) -> None:
        """The frontend raises the sorted array."""
        module.sort(array, *arguments, **keywords).copyto(array)


def generated_functions(module: Any) -> None:
    """`module` has just made a function of each `_np_` operator, in the `_op` beside it."""
    functions = sys.modules[f"{module.__package__}._op"]
    _repeat_with_counts(functions)
    _wraps(functions, "cumsum")(_in_numpy_mode)
