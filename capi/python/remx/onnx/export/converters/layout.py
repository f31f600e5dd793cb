"""Operators that rearrange elements."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..graph import Graph
from ..value import Length, Value, known, product
from .registry import Call, Ints, converter


@converter("_copy", "_copyto", "BlockGrad", "make_loss", "Cast", "amp_cast", "_whole_exponents")
@converter("MakeLoss", ignores="grad_scale valid_thresh normalization")
@converter("cast_storage", ignores="stype")
def identity(call: Call, data: Value) -> Value:
    return data


@converter("_reinterpret")
def reinterpret(call: Call, data: Value) -> Value:
    return data.reshape(call.stated_dims)


# What the codes in a new shape mean.
_CODES = {0: "keep", -2: "rest", -3: "merge", -4: "split"}
_NUMPY_CODES = {-2: "keep", -3: "drop", -4: "rest", -5: "merge", -6: "split"}


def _decode(codes: Sequence[Length], data: Value, meanings: dict[int, str], reverse: bool) -> Value:
    order = -1 if reverse else 1
    items, old = iter(codes[::order]), iter(data.dims[::order])
    new: list[Length] = []
    for code in items:
        meaning = meanings.get(code)
        if meaning == "rest":
            new.extend(old)
        elif meaning == "merge":
            new.append(next(old) * next(old))
        elif meaning == "split":
            whole, first, second = next(old), next(items), next(items)
            new += [
                whole // second if first == -1 else first,
                whole // first if second == -1 else second,
            ]
        elif meaning == "keep":
            new.append(next(old))
        else:
            next(old, None)
            new += [] if meaning == "drop" else [code]
    return data.reshape(new[::order])


@converter("Reshape")
def reshape(
    call: Call, data: Value, *, shape: Ints, reverse: bool, target_shape: Ints, keep_highest: bool
) -> Value:
    if shape:
        return _decode(shape, data, _CODES, reverse)
    if not target_shape:
        return data.reshape(call.stated_dims)
    dims = [length or -1 for length in target_shape]
    return data.reshape([data.dim(0), *dims[1:]] if keep_highest else dims)


@converter("_np_reshape")
def numpy_reshape(call: Call, data: Value, *, newshape: Ints) -> Value:
    return _decode(newshape, data, _NUMPY_CODES, False)


@converter("_npx_reshape")
def coded_numpy_reshape(call: Call, data: Value, *, newshape: Ints, reverse: bool) -> Value:
    return _decode(newshape, data, _NUMPY_CODES, reverse)


@converter("reshape_like")
def reshape_like(
    call: Call,
    lhs: Value,
    rhs: Value,
    *,
    lhs_begin: int | None,
    lhs_end: int | None,
    rhs_begin: int | None,
    rhs_end: int | None,
) -> Value:
    dims = lhs.dims
    dims[lhs_begin:lhs_end] = rhs.dims[rhs_begin:rhs_end]
    return lhs.reshape(dims)


@converter("Flatten")
def flatten(call: Call, data: Value) -> Value:
    if data.rank < 2:
        return data.reshape([data.size, 1])
    return data if data.rank == 2 else data.apply("Flatten", axis=1)


@converter("expand_dims")
def expand_dims(call: Call, data: Value, *, axis: int) -> Value:
    return data.unsqueeze(axis)


@converter("squeeze", "_np_squeeze")
def squeeze(call: Call, data: Value, *, axis: Ints | None) -> Value:
    if axis is None:
        # The rank is fixed, so a dynamic axis goes if it has length 1 in the example.
        axis = tuple(i for i, length in enumerate(call.operands[0].example.shape) if length == 1)
    return data.squeeze(*axis)


@converter("transpose")
def transpose(call: Call, data: Value, *, axes: Ints) -> Value:
    return data.transpose(*(axes or reversed(range(data.rank))))


@converter("SwapAxis")
def swap_axes(call: Call, data: Value, *, dim1: int, dim2: int) -> Value:
    order = list(range(data.rank))
    order[dim1], order[dim2] = order[dim2], order[dim1]
    return data.transpose(*order)


@converter("depth_to_space")
def depth_to_space(call: Call, data: Value, *, block_size: int) -> Value:
    batch, channels, height, width = data.dims
    left = channels // block_size**2
    blocks = data.reshape([batch, block_size, block_size, left, height, width])
    dims = [batch, left, height * block_size, width * block_size]
    return blocks.transpose(0, 3, 4, 1, 5, 2).reshape(dims)


@converter("space_to_depth")
def space_to_depth(call: Call, data: Value, *, block_size: int) -> Value:
    batch, channels, height, width = data.dims
    rows, columns = height // block_size, width // block_size
    blocks = data.reshape([batch, channels, rows, block_size, columns, block_size])
    dims = [batch, channels * block_size**2, rows, columns]
    return blocks.transpose(0, 3, 5, 1, 2, 4).reshape(dims)


@converter("Concat", "_rnn_param_concat")
def concat(call: Call, *parts: Value, dim: int) -> Value:
    return call.graph.concat(parts, dim)


@converter("stack")
def stack(call: Call, *parts: Value, axis: int) -> Value:
    return call.graph.stack(parts, axis)


@converter("SliceChannel")
def split(
    call: Call, data: Value, *, num_outputs: int, axis: int, squeeze_axis: bool
) -> list[Value]:
    parts = call.graph.ops("Split", [data], num_outputs, {"axis": axis})
    return [part.squeeze(axis) if squeeze_axis else part for part in parts]


@converter("_split_v2")
def split_at(
    call: Call, data: Value, *, indices: Ints, axis: int, squeeze_axis: bool, sections: int
) -> list[Value]:
    if sections:
        share, rest = data.dim(axis) // sections, data.dim(axis) % sections
        indices = tuple(share * i + call.graph.minimum(rest, i) for i in range(sections))
    parts = [data.slice(axis, start, stop) for start, stop in zip(indices, [*indices[1:], None])]
    return [part.squeeze(axis) if squeeze_axis else part for part in parts]


def _sliced(data: Value, begin: Ints, end: Ints, step: Ints) -> Value:
    steps = [*step, *[None] * len(begin)]
    for axis, (start, stop) in enumerate(zip(begin, end)):
        data = data.slice(axis, start, stop, steps[axis] or 1)
    return data


@converter("slice")
def slice_leading_axes(call: Call, data: Value, *, begin: Ints, end: Ints, step: Ints) -> Value:
    return _sliced(data, begin, end, step)


@converter("slice_axis")
def slice_axis(call: Call, data: Value, *, axis: int, begin: int, end: int | None) -> Value:
    return data.slice(axis, begin, end)


@converter("slice_like")
def slice_like(call: Call, data: Value, like: Value, *, axes: Ints) -> Value:
    for axis in axes or range(data.rank):
        data = data.slice(axis, 0, like.dim(axis % data.rank))
    return data


@converter("Crop")
def crop(
    call: Call,
    data: Value,
    like: Value | None = None,
    *,
    offset: Ints,
    h_w: Ints,
    center_crop: bool,
) -> Value:
    for axis, start, length in zip((2, 3), offset, h_w if like is None else like.dims[2:]):
        start = (data.dim(axis) - length) // 2 if center_crop else start
        data = data.slice(axis, start, start + length)
    return data


@converter("_slice_assign", "_slice_assign_scalar")
def assign_slice(
    call: Call,
    data: Value,
    new: Value | None = None,
    *,
    begin: Ints,
    end: Ints,
    step: Ints,
    scalar: float = 0,
) -> Value:
    places = _sliced(call.graph.arange(data.size).reshape(data.dims), begin, end, step)
    values = call.graph.full(places.dims, scalar, data.dtype) if new is None else new
    flat = data.flatten().apply("ScatterElements", places.flatten(), values.flatten())
    return flat.reshape(data.dims)


@converter("reverse", "_npi_flip")
def reverse(call: Call, data: Value, *, axis: Ints | None) -> Value:
    for each in range(data.rank) if axis is None else axis:
        data = data.slice(each, None, None, -1)
    return data


@converter("broadcast_to")
def broadcast_to(call: Call, data: Value, *, shape: Ints) -> Value:
    return data.expand([1 if length == 0 else length for length in shape])


@converter("broadcast_axis")
def broadcast_axes(call: Call, data: Value, *, axis: Ints, size: Ints) -> Value:
    lengths = {each % data.rank: length for each, length in zip(axis, size)}
    return data.expand([lengths.get(each, 1) for each in range(data.rank)])


@converter("broadcast_like")
def broadcast_like(
    call: Call, lhs: Value, rhs: Value, *, lhs_axes: Ints | None, rhs_axes: Ints | None
) -> Value:
    if lhs_axes is None or rhs_axes is None:
        return lhs.expand(rhs.dims)
    return broadcast_axes(call, lhs, axis=lhs_axes, size=tuple(map(rhs.dim, rhs_axes)))


@converter("tile")
def tile(call: Call, data: Value, *, reps: Ints) -> Value:
    data = data.unsqueeze(*range(len(reps) - data.rank))
    counts = [1] * (data.rank - len(reps)) + list(reps)
    shape = known(length * count for length, count in zip(data.dims, counts))
    return data.apply("Tile", call.graph.vector(counts), shape=shape)


def repeated(data: Value, axis: int, count: Length) -> Value:
    axis, dims = axis % data.rank, data.dims
    copies = data.unsqueeze(axis + 1).expand([count] + [1] * (data.rank - axis - 1))
    return copies.reshape([*dims[:axis], dims[axis] * count, *dims[axis + 1 :]])


@converter("repeat")
def repeat(call: Call, data: Value, *, repeats: Ints | int, axis: int | None) -> Value:
    data, axis = (data.flatten(), 0) if axis is None else (data, axis)
    counts = repeats if isinstance(repeats, tuple) else (repeats,)
    if len(counts) == 1:
        return repeated(data, axis, counts[0])
    return data.take(np.repeat(np.arange(len(counts)), counts), axis)


@converter("Pad")
def pad(call: Call, data: Value, *, mode: str, pad_width: Ints, constant_value: float) -> Value:
    return data.pad(list(zip(pad_width[::2], pad_width[1::2])), constant_value, mode)


def _strided_places(graph: Graph, offset: Length, dims: Ints, strides: Ints) -> Value:
    places = graph.value(offset, "int64")
    for axis, (length, stride) in enumerate(zip(dims, strides)):
        places = places + (graph.arange(length) * stride).along(axis, len(dims))
    return places


@converter("_strided")
def strided(call: Call, data: Value, *, offset: int, dims: Ints, strides: Ints) -> Value:
    # Repeating the elements is cheaper than repeating their indices.
    distinct = tuple(1 if stride == 0 else length for length, stride in zip(dims, strides))
    taken = data.flatten().take(_strided_places(call.graph, offset, distinct, strides))
    return taken.expand(dims).reshape(call.stated_dims)


@converter("_spread")
def spread(call: Call, data: Value, *, offset: int, dims: Ints, strides: Ints) -> Value:
    zeros = call.graph.full([product(call.stated_dims)], 0, data.dtype)
    places = _strided_places(call.graph, offset, dims, strides).flatten()
    return zeros.apply("ScatterElements", places, data.flatten()).reshape(call.stated_dims)
