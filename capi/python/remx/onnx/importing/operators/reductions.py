"""Operators that work along axes: reductions, orderings and softmax."""

from __future__ import annotations

from typing import Any

import numpy as np
from mxnet import symbol as sym

from ..node import Node, Table
from ..sizes import Size, Symbol
from .shapes import along, flattened, without_axes

CONVERTERS = Table()


def _log_sum_exp(x: Symbol, **over: Any) -> Symbol:
    # An infinite shift would give NaN.
    shift = sym.max(sym.BlockGrad(x), **over)
    shift = sym.where(sym.abs(shift) == np.inf, sym.zeros_like(shift), shift)
    return sym.log(sym.sum(sym.exp(sym.broadcast_sub(x, shift)), **over)) + shift


_REDUCTIONS: dict[str, Any] = {
    "ReduceL1": (sym.abs, sym.sum, None),
    "ReduceL2": (sym.square, sym.sum, sym.sqrt),
    "ReduceLogSum": (None, sym.sum, sym.log),
    "ReduceLogSumExp": (None, _log_sum_exp, None),
    "ReduceMax": (None, sym.max, None),
    "ReduceMean": (None, sym.mean, None),
    "ReduceMin": (None, sym.min, None),
    "ReduceProd": (None, sym.prod, None),
    "ReduceSum": (None, sym.sum, None),
    "ReduceSumSquare": (sym.square, sym.sum, None),
}


@CONVERTERS(*_REDUCTIONS)
def _reduce(node: Node) -> Symbol:
    (before, reduce, after), x, tensor = _REDUCTIONS[node.op], node.symbol(), node.input()
    every = [] if node.attribute("noop_with_empty_axes") else range(tensor.rank)
    axes = sorted({node.axis(axis) for axis in node.numbers(1, "axes") or every})
    # What lies between the steps may not fit the type.
    is_widened = tensor.dtype not in ("float32", "float64") and (after or reduce is _log_sum_exp)
    x = sym.cast(x, "float64") if is_widened else x
    x = before(x) if before else x
    x = reduce(x, axis=tuple(axes), keepdims=True) if axes else x
    x = after(x) if after else x
    x = sym.cast(x, tensor.dtype) if is_widened else x
    if node.attribute("keepdims"):
        node.set_shape([1 if axis in axes else dim for axis, dim in enumerate(tensor.dims)])
        return x
    node.set_shape([dim for axis, dim in enumerate(tensor.dims) if axis not in axes])
    return without_axes(x, axes, tensor.rank)


def _first_extreme(x: Symbol, axis: int, is_smallest: bool) -> Symbol:
    """`argmax` would give indices in the type of the data, which may not hold them."""
    return sym.topk(x, axis=axis, k=1, is_ascend=is_smallest, dtype="int64")


@CONVERTERS("ArgMax", "ArgMin")
def _index_of_extreme(node: Node) -> Symbol:
    x, axis, is_smallest = node.symbol(), node.axis(node.attribute("axis")), node.op == "ArgMin"
    if node.attribute("select_last_index"):
        from_the_end = _first_extreme(sym.flip(x, axis), axis, is_smallest)
        index = sym.broadcast_sub(Size.of(x, axis, 0).value - 1, from_the_end)
    else:
        index = _first_extreme(x, axis, is_smallest)
    return index if node.attribute("keepdims") else without_axes(index, [axis], node.input().rank)


@CONVERTERS("TopK")
def _top_k(node: Node) -> list[Symbol]:
    # Without `sorted` any order is right.
    node.ignore("sorted")
    axis, [k] = node.axis(node.attribute("axis")), node.numbers(1, "k")
    is_smallest = not node.attribute("largest", 1)
    return list(
        sym.topk(
            node.symbol(), axis=axis, k=k, ret_typ="both", is_ascend=is_smallest, dtype="int64"
        )
    )


@CONVERTERS("CumSum")
def _cumulative_sum(node: Node) -> Symbol:
    x, axis = node.symbol(), node.axis(node.numbers(1)[0])
    is_reversed = node.attribute("reverse")
    x = sym.flip(x, axis) if is_reversed else x
    if node.attribute("exclusive"):
        zeros = sym.zeros_like(sym.slice_axis(x, axis, 0, 1))
        x = sym.slice_axis(sym.concat(zeros, x, dim=axis), axis, 0, -1)
    x = sym.cumsum(x, axis=axis, dtype=node.output.dtype)
    return sym.flip(x, axis) if is_reversed else x


@CONVERTERS("Softmax", "LogSoftmax", "Hardmax")
def _softmax(node: Node) -> Symbol:
    def hardmax(x: Symbol, axis: int, rank: int) -> Symbol:
        places = sym.contrib.arange_like(sym.cast(sym.BlockGrad(x), "int64"), axis=axis)
        is_first = sym.broadcast_equal(along(places, axis, rank), _first_extreme(x, axis, False))
        return sym.cast(is_first, node.output.dtype)

    def apply(x: Symbol, axis: int, rank: int) -> Symbol:
        if node.op == "Hardmax":
            return hardmax(x, axis, rank)
        return (sym.softmax if node.op == "Softmax" else sym.log_softmax)(x, axis=axis)

    x, axis, rank = node.symbol(), node.axis(node.attribute("axis")), node.input().rank
    if node.opset >= 13 or axis == rank - 1:
        return apply(x, axis, rank)
    # The older ones work on all the axes from `axis` on.
    return sym.reshape_like(apply(flattened(x, axis, rank), 1, 2), x)


@CONVERTERS("LpNormalization")
def _normalize(node: Node) -> Symbol:
    x, axis = node.symbol(), node.axis(node.attribute("axis"))
    norm = sym.norm(x, ord=node.choice("p", 2, 1), axis=axis, keepdims=True)
    return sym.broadcast_div(x, norm + (norm == 0))
