"""Sums, extremes and norms along axes."""

from __future__ import annotations

import numpy as np

from ..value import Value, product
from .registry import Call, Ints, converter

_KINDS = {"sum": "Sum", "mean": "Mean", "prod": "Prod", "max": "Max", "min": "Min"}
_KINDS |= {f"_{name}_as": _KINDS[name] for name in ("sum", "mean", "prod")}


def _axes(data: Value, axis: Ints | None, exclude: bool = False) -> list[int]:
    named = {each % data.rank for each in axis or ()}
    return [each for each in range(data.rank) if not named or (each in named) != exclude]


def _working(call: Call, data: Value) -> Value:
    """Integers are summed as such, unless the result is a float."""
    if data.is_float and call.dtype.startswith("float"):
        return data.cast(np.promote_types(data.dtype, call.dtype)).widened()
    return data.cast(call.dtype).widened()


@converter(*_KINDS)
def reduce(call: Call, data: Value, *, axis: Ints | None, keepdims: bool, exclude: bool) -> Value:
    kind, axes, data = _KINDS[call.operator], _axes(data, axis, exclude), _working(call, data)
    if kind == "Mean" and not data.is_float:
        return data.reduce("Sum", axes, keepdims) // call.graph.value(
            product(map(data.dim, axes)), "int64"
        )
    return data.reduce(kind, axes, keepdims)


@converter("nansum", "nanprod")
def reduce_numbers(
    call: Call, data: Value, *, axis: Ints | None, keepdims: bool, exclude: bool
) -> Value:
    kind, neutral = ("Sum", 0) if call.operator == "nansum" else ("Prod", 1)
    data = data.widened()
    numbers = data.apply("IsNaN").select(neutral, data) if data.is_float else data
    return numbers.reduce(kind, _axes(data, axis, exclude), keepdims)


@converter("norm")
def norm(call: Call, data: Value, *, ord: int, axis: Ints | None, keepdims: bool) -> Value:
    data = _working(call, data) if data.is_float else data.cast("float64")
    return data.apply("Abs").reduce(f"L{ord}", _axes(data, axis), keepdims)


@converter("argmax", "argmin", "_argmax_int64", "_argmin_int64")
def extreme_index(call: Call, data: Value, *, axis: int | None, keepdims: bool) -> Value:
    kind = "ArgMax" if "max" in call.operator else "ArgMin"
    if axis is not None:
        return data.widened().apply(kind, axis=axis, keepdims=keepdims)
    index = data.widened().flatten().apply(kind, axis=0, keepdims=True)
    return index.reshape([1] * len(call.description.outputs[0].shape))


@converter("_np_cumsum")
def running_sum(call: Call, data: Value, *, axis: int | None) -> Value:
    data, axis = (data.flatten(), 0) if axis is None else (data, axis)
    return data.cast(call.dtype).widened().apply("CumSum", call.graph.constant(axis, "int64"))
