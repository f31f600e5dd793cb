"""Operators that change a tensor's shape, or make one of a given shape."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from mxnet import symbol as sym

from ..node import Node, Table
from ..sizes import Dim, Size, Symbol, dim_of, positions, product, quotient, ruler_of, template

CONVERTERS = Table()


def with_rank(x: Symbol, rank: int, wanted: int) -> Symbol:
    """Adds leading axes."""
    for _ in range(max(rank, 1), wanted):
        x = sym.expand_dims(x, axis=0)
    return x


def without_axes(x: Symbol, axes: Sequence[int], rank: int) -> Symbol:
    if len(axes) == rank:
        return sym.reshape(x, shape=(1,))
    return sym.squeeze(x, axis=tuple(axes)) if axes else x


def along(vector: Symbol, axis: int, rank: int) -> Symbol:
    return sym.reshape(vector, shape=tuple(-1 if other == axis else 1 for other in range(rank)))


@CONVERTERS("Shape", "Size")
def _shape_of_unknown_rank(node: Node) -> Symbol:
    return (sym.shape_array if node.op == "Shape" else sym.size_array)(node.symbol())


def _size_of_rest(node: Node, rest: int | Dim) -> Size | int:
    """What -1 stands for, from the input's own axes."""
    dims = node.input().dims
    if isinstance(rest, int):
        node.variables.relies_on_sizes = True
        return rest
    unknowns = [Dim(1, (unknown,)) for unknown in rest.unknowns]
    if not all(unknown in dims for unknown in unknowns):
        raise NotImplementedError("MXNet cannot follow its dynamic sizes; export with fixed ones")
    node.variables.relies_on_sizes = True
    sizes: list[Any] = [node.size(dims.index(unknown)) for unknown in unknowns]
    return math.prod(sizes, start=rest.factor)


@CONVERTERS("Reshape")
def _reshape(node: Node) -> Symbol:
    x, sizes, source = node.symbol(), node.sizes(1, "shape"), node.input().shape
    if node.attribute("allowzero") and 0 in sizes:
        raise NotImplementedError("its result is empty, and MXNet's symbols cannot be")
    if any(isinstance(size, int) and size < -1 for size in sizes) or sizes.count(-1) > 1:
        raise ValueError(f"{sizes} is not a shape")

    def source_dim(axis: int) -> int | Dim:
        return source[axis] if source and axis < len(source) else Dim.unknown()

    shape = [source_dim(axis) if size == 0 else dim_of(size) for axis, size in enumerate(sizes)]
    if -1 in sizes:
        whole = Dim.unknown() if source is None else product(source)
        shape[sizes.index(-1)] = quotient(whole, product(dim for dim in shape if dim != -1))
    node.set_shape(shape)
    # To MXNet too, 0 copies a size and -1 stands for the rest.
    codes = [
        size if isinstance(size, int) else 0 if size.dim == source_dim(axis) else -1
        for axis, size in enumerate(sizes)
    ]
    if codes.count(-1) <= 1:
        return sym.reshape(x, shape=tuple(codes) or (1,))
    first, last = codes.index(-1), max(axis for axis, code in enumerate(codes) if code <= 0)

    def size_at(axis: int) -> Any:
        size = sizes[axis]
        return (
            node.size(axis)
            if size == 0
            else _size_of_rest(node, shape[axis])
            if size == -1
            else size
        )

    merged = sym.reshape(x, shape=(*codes[:first], -1, *codes[last + 1 :]))
    like = template([size_at(axis) for axis in range(first, last + 1)])
    return sym.reshape_like(merged, like, lhs_begin=first, lhs_end=first + 1)


def flattened(x: Symbol, axis: int, rank: int) -> Symbol:
    """A matrix whose rows are the axes before `axis`."""
    if axis in (0, rank):
        return sym.reshape(x, shape=(-1, 1) if axis else (1, -1))
    for _ in range(axis - 1):
        x = sym.reshape(x, shape=(-3, -2))
    return sym.flatten(x)


@CONVERTERS("Flatten")
def _flatten(node: Node) -> Symbol:
    axis, dims = node.attribute("axis"), node.input().shape
    if dims is None and axis == 1:
        node.set_shape([Dim.unknown(), Dim.unknown()])
        return sym.flatten(node.symbol())
    dims = node.input().dims
    axis = axis if axis == len(dims) else node.axis(axis)
    node.set_shape([product(dims[:axis]), product(dims[axis:])])
    return flattened(node.symbol(), axis, len(dims))


def squeezed_axes(node: Node) -> tuple[int, ...]:
    if axes := node.numbers(1, "axes"):
        return tuple(map(node.axis, axes))
    return tuple(axis for axis in range(node.input().rank) if node.fixed_size(axis) == 1)


@CONVERTERS("Squeeze")
def _squeeze(node: Node) -> Symbol:
    axes, dims = squeezed_axes(node), node.input().dims
    node.set_shape([dim for axis, dim in enumerate(dims) if axis not in axes])
    return without_axes(node.symbol(), axes, len(dims))


def unsqueezed_axes(node: Node) -> tuple[int, ...]:
    axes = node.numbers(1, "axes")
    return tuple(sorted(node.axis(axis, node.input().rank + len(axes)) for axis in axes))


@CONVERTERS("Unsqueeze")
def _unsqueeze(node: Node) -> Symbol:
    x, axes = node.symbol(), unsqueezed_axes(node)
    # A scalar has one axis already.
    for axis in axes if node.input().rank else axes[1:]:
        x = sym.expand_dims(x, axis=axis)
    return x


@CONVERTERS("Transpose")
def _transpose(node: Node) -> Symbol:
    return sym.transpose(node.symbol(), axes=tuple(node.attribute("perm", ())))


@CONVERTERS("Concat")
def _concat(node: Node) -> Symbol:
    axis = node.attribute("axis", 1)
    parts = [index for index, tensor in enumerate(node.inputs) if 0 not in (tensor.shape or ())]
    return sym.concat(*map(node.symbol, parts or [0]), dim=axis)


@CONVERTERS("Split")
def _split(node: Node) -> list[Symbol]:
    x, axis, count = node.symbol(), node.axis(node.attribute("axis", 0)), len(node.outputs)
    node.choice("num_outputs", count)
    dims, sizes = list(node.input().dims), node.numbers(1, "split")
    whole = dims[axis]
    if not sizes and (isinstance(whole, Dim) or whole % count == 0):
        sizes = [quotient(whole, count)] * count
        parts = list(sym.split(x, num_outputs=count, axis=axis))
    else:
        if not sizes:
            size = -(-node.fixed_size(axis) // count)
            sizes = [size] * (count - 1) + [node.fixed_size(axis) - size * (count - 1)]
        ends = np.cumsum(sizes).tolist()
        parts = [sym.slice_axis(x, axis, end - size, end) for end, size in zip(ends, sizes)]
    for index, size in enumerate(sizes):
        node.set_shape([*dims[:axis], size, *dims[axis + 1 :]], index)
    return parts


def _expanded(node: Node, x: Symbol, dims: Sequence[Any], sizes: list[Any]) -> Symbol:
    rank = max(len(dims), len(sizes))
    x = with_rank(x, len(dims), rank)
    shape, sizes = [*[1] * (rank - len(dims)), *dims], [*[1] * (rank - len(sizes)), *sizes]
    for axis, (dim, size) in enumerate(zip(shape, sizes)):
        if dim_of(size) in (1, dim):
            continue
        if dim == 1:
            x = sym.broadcast_like(x, template([size]), lhs_axes=(axis,), rhs_axes=(0,))
            shape[axis] = dim_of(size)
        else:
            # Either may turn out to be 1.
            both = along(template([size]), axis, rank), sym.zeros_like(sym.BlockGrad(x))
            x = sym.broadcast_like(x, sym.broadcast_add(both[0], sym.cast(both[1], "int64")))
            known = [length for length in (dim, size) if isinstance(length, int)]
            shape[axis] = known[0] if known else Dim.unknown()
    node.set_shape(shape)
    return x


@CONVERTERS("Expand")
def _expand(node: Node) -> Symbol:
    return _expanded(node, node.symbol(), node.input().dims, node.sizes(1))


@CONVERTERS("ConstantOfShape")
def _constant_of_shape(node: Node) -> Symbol:
    value = node.constant(node.attribute("value", np.zeros(1)).ravel(), node.output.dtype)
    return _expanded(node, value, (), node.sizes(0))


@CONVERTERS("Tile")
def _tile(node: Node) -> Symbol:
    x, shape = node.symbol(), list(node.input().dims)
    for axis, count in enumerate(node.sizes(1)):
        if count != 1:
            copies = sym.broadcast_like(
                sym.expand_dims(x, axis=axis), template([count]), lhs_axes=(axis,), rhs_axes=(0,)
            )
            x = sym.reshape(copies, shape=(*[0] * axis, -3, -2))
            shape[axis] = product([shape[axis], dim_of(count)])
    node.set_shape(shape)
    return x


@CONVERTERS("Range")
def _range(node: Node) -> Symbol:
    [start], [limit], [step] = node.sizes(0), node.sizes(1), node.numbers(2)
    length = limit - start
    if not isinstance(length, Size):
        count = math.ceil(length / step)
    elif step > 0:
        count = (length + (step - 1)) // step
        ruler_of(count)
    else:
        raise NotImplementedError("a dynamic range must rise")
    node.set_shape([dim_of(count)])
    steps = sym.broadcast_mul(sym.cast(positions(count), node.output.dtype), node.symbol(2))
    return sym.broadcast_add(steps, node.symbol(0))


@CONVERTERS("DepthToSpace")
def _depth_to_space(node: Node) -> Symbol:
    x, block = node.symbol(), node.attribute("blocksize")
    if node.choice("mode", "DCR", "CRD") == "CRD":
        x = sym.swapaxes(sym.reshape(x, shape=(0, -4, -1, block * block, 0, 0)), 1, 2)
        x = sym.reshape(x, shape=(0, -3, 0, 0))
    return sym.depth_to_space(x, block_size=block)


@CONVERTERS("SpaceToDepth")
def _space_to_depth(node: Node) -> Symbol:
    block = node.attribute("blocksize")
    x = sym.space_to_depth(node.symbol(), block_size=block)
    if node.choice("mode", "DCR", "CRD") == "CRD":
        x = sym.swapaxes(sym.reshape(x, shape=(0, -4, block * block, -1, 0, 0)), 1, 2)
        x = sym.reshape(x, shape=(0, -3, 0, 0))
    return x
