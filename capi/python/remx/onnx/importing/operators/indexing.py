"""Operators that pick elements, or add some around them."""

from __future__ import annotations

from typing import Any

import numpy as np
from mxnet import symbol as sym

from ..node import Node, Table
from ..sizes import Dim, Size, Symbol, ruler_of
from .shapes import along, with_rank, without_axes

CONVERTERS = Table()
# Exporters write the largest integer for "to the end".
_FAR = 2**31 - 1


def slices_of(node: Node) -> list[slice]:
    """One for each axis. A limit may be a `Size`."""
    starts, ends = node.sizes(1, "starts"), node.sizes(2, "ends")
    axes = node.numbers(3, "axes") or range(len(starts))
    steps = node.numbers(4) or [1] * len(starts)
    slices = [slice(None, None, 1)] * node.input().rank
    for axis, start, end, step in zip(map(node.axis, axes), starts, ends, steps):
        # Going backward from before the first element, ONNX takes that one and Python none.
        if step < 0 and isinstance(start, int) and start < -1 and start < -node.fixed_size(axis):
            start = 0
        if isinstance(start, int):
            start = max(-_FAR, min(start, _FAR))
        if isinstance(end, int):
            end = None if end * np.sign(step).item() >= _FAR else max(-_FAR, min(end, _FAR))
        slices[axis] = slice(start, end, max(-_FAR, min(step, _FAR)))
    return slices


@CONVERTERS("Slice")
def _slice(node: Node) -> Symbol:
    x, slices, shape = node.symbol(), slices_of(node), list(node.input().dims)
    for axis, part in enumerate(slices):
        if isinstance(part.start, Size) or (isinstance(part.stop, Size) and part.step < 0):
            raise NotImplementedError("of its limits, only the end may depend on a dynamic size")
        if isinstance(part.stop, Size):
            if part.start < 0:
                raise NotImplementedError("a dynamic end needs a start that is not negative")
            x = sym.slice_like(x, along(ruler_of(part.stop), axis, len(shape)), axes=(axis,))
            shape[axis] = part.stop.dim
            slices[axis] = part = slice(part.start, None, part.step)
        dim = shape[axis]
        if isinstance(dim, int):
            shape[axis] = len(range(dim)[part])
        elif (part.start or 0, part.stop, part.step) != (0, None, 1):
            shape[axis] = Dim.unknown()
    node.set_shape(shape)
    begin, end, step = zip(*((part.start, part.stop, part.step) for part in slices))
    return sym.slice(x, begin=begin, end=end, step=step)


def _from_the_start(node: Node, axis: int) -> Symbol:
    """The indices in the second input, of which the negative ones count from the end."""
    tensor = node.input(1)
    if tensor.is_constant and (tensor.contents >= 0).all():
        return node.symbol(1)
    indices, length = sym.cast(node.symbol(1), "int64"), Size.of(node.symbol(), axis, 0).value
    return indices + sym.broadcast_mul(indices < 0, length)


@CONVERTERS("Gather")
def _gather(node: Node) -> Symbol:
    axis = node.axis(node.attribute("axis"))
    taken = sym.take(node.symbol(), _from_the_start(node, axis), axis=axis, mode="raise")
    return without_axes(taken, [axis], node.input().rank) if node.input(1).shape == () else taken


@CONVERTERS("GatherElements")
def _gather_elements(node: Node) -> Symbol:
    axis, rank = node.axis(node.attribute("axis")), node.input().rank
    chosen = sym.cast(_from_the_start(node, axis), "int64")

    def coordinates(other: int) -> Symbol:
        own = along(sym.contrib.arange_like(chosen, axis=other), other, rank)
        return chosen if other == axis else sym.broadcast_like(own, chosen)

    return sym.gather_nd(node.symbol(), sym.stack(*map(coordinates, range(rank))))


@CONVERTERS("Trilu")
def _triangle(node: Node) -> Symbol:
    x, rank, [offset] = node.symbol(), node.input().rank, node.numbers(1, default=[0])
    whole = sym.cast(sym.BlockGrad(x), "int64")
    rows, columns = (
        along(sym.contrib.arange_like(whole, axis=axis), axis, rank)
        for axis in (rank - 2, rank - 1)
    )
    diagonal = sym.broadcast_sub(columns, rows)
    is_kept = diagonal >= offset if node.attribute("upper") else diagonal <= offset
    return sym.where(sym.broadcast_like(is_kept, x), x, sym.zeros_like(x))


def padded(x: Symbol, rank: int, margins: dict[int, tuple[int, int]], value: Any) -> Symbol:
    """`value` is a number or a symbol."""
    margins = {axis: pair for axis, pair in margins.items() if any(pair)}
    if not isinstance(value, sym.Symbol) and rank in (4, 5) and min(margins, default=0) >= 2:
        widths = [width for axis in range(rank) for width in margins.get(axis, (0, 0))]
        return sym.pad(x, mode="constant", pad_width=tuple(widths), constant_value=value)
    for axis, (before, after) in margins.items():
        edge = sym.slice_axis(x, axis, 0, 1)
        if isinstance(value, sym.Symbol):
            edge = sym.broadcast_like(with_rank(value, 1, rank), edge)
        else:
            edge = sym.zeros_like(edge) + value
        left, right = ([sym.repeat(edge, n, axis)] if n else [] for n in (before, after))
        x = sym.concat(*left, x, *right, dim=axis)
    return x


def _margin(x: Symbol, axis: int, mode: str, width: int, is_before: bool) -> Symbol:
    if mode == "edge":
        edge = sym.slice_axis(x, axis, *((0, 1) if is_before else (-1, None)))
        return sym.repeat(edge, width, axis)
    if mode == "wrap":
        return sym.slice_axis(x, axis, *((-width, None) if is_before else (0, width)))
    inner = sym.slice_axis(x, axis, *((1, width + 1) if is_before else (-width - 1, -1)))
    return sym.flip(inner, axis)


@CONVERTERS("Pad")
def _pad(node: Node) -> Symbol:
    x, tensor = node.symbol(), node.input()
    mode = node.choice("mode", "constant", "edge", "reflect", "wrap")
    widths = node.numbers(1, "paddings" if node.opset == 1 else "pads")
    axes = [node.axis(axis) for axis in node.numbers(3, default=range(tensor.rank))]
    margins, shape = {}, list(tensor.dims)
    begin, end = [0] * tensor.rank, list[Any]([None] * tensor.rank)
    for axis, before, after in zip(axes, widths, widths[len(axes) :]):
        begin[axis], end[axis] = max(-before, 0), after if after < 0 else None
        margins[axis], dim = (max(before, 0), max(after, 0)), shape[axis]
        if before + after:
            shape[axis] = dim + before + after if isinstance(dim, int) else Dim.unknown()
    node.set_shape(shape)

    def cropped(x: Symbol) -> Symbol:
        return sym.slice(x, tuple(begin), tuple(end)) if min(widths, default=0) < 0 else x

    if mode == "constant":
        if node.has(2) and not (tensor.is_float and node.input(2).is_constant):
            value = node.symbol(2)
        else:
            [value] = node.numbers(2, "value") or [0]
            value = value if tensor.is_float else node.constant(value, tensor.dtype)
        return cropped(padded(x, tensor.rank, margins, value))
    x = cropped(x)
    node.ignore(2, "value")
    for axis, (before, after) in margins.items():
        dim = tensor.dims[axis]
        if mode != "edge" and isinstance(dim, int) and max(before, after) > dim - (mode != "wrap"):
            raise NotImplementedError(f"it cannot {mode} more than axis {axis} has")
        left = [_margin(x, axis, mode, before, True)] if before else []
        right = [_margin(x, axis, mode, after, False)] if after else []
        x = sym.concat(*left, x, *right, dim=axis) if left or right else x
    return x
