"""Reading and writing at indices, and sorting."""

from __future__ import annotations

import math

from ..host import Spec
from ..lengths import Operand
from ..value import Length, Value, product
from .registry import Call, Ints, converter


def _resolved(indices: Value, length: Length, mode: str) -> Value:
    """With `raise`, an index out of range is the runtime's to report."""
    indices = indices.cast("int64")
    if mode == "clip":
        return indices.clip(0, length - 1)
    return indices % length if mode == "wrap" else indices


@converter("take")
def take(call: Call, data: Value, indices: Value, *, axis: int, mode: str) -> Value:
    return data.take(_resolved(indices, data.dim(axis), mode), axis)


@converter("Embedding", ignores="input_dim output_dim sparse_grad")
def embedding(call: Call, data: Value, weight: Value) -> Value:
    return take(call, weight, data, axis=0, mode="clip")


@converter("pick")
def pick(call: Call, data: Value, index: Value, *, axis: int, keepdims: bool, mode: str) -> Value:
    dims = data.dims
    dims[axis] = 1
    picked = data.take_along(_resolved(index, data.dim(axis), mode).reshape(dims), axis)
    return picked if keepdims else picked.squeeze(axis)


@converter("batch_take")
def batch_take(call: Call, data: Value, indices: Value) -> Value:
    return pick(call, data, indices, axis=-1, keepdims=True, mode="clip").reshape(indices.dims)


def _coordinates(call: Call, indices: Value) -> Value:
    """ONNX has each place's coordinates on the last axis, whose length decides a rank."""
    count = call.operands[-1].example.shape[0]
    return indices.cast("int64").reshape([count, *indices.dims[1:]]).move_axis(0, -1)


@converter("gather_nd")
def gather_nd(call: Call, data: Value, indices: Value) -> Value:
    return data.apply("GatherND", _coordinates(call, indices))


@converter("_scatter_set_nd", ignores="shape")
def set_nd(call: Call, data: Value, new: Value, indices: Value) -> Value:
    return data.apply("ScatterND", _coordinates(call, indices), new)


@converter("scatter_nd")
def scatter_nd(call: Call, data: Value, indices: Value, *, shape: Ints) -> Value:
    return set_nd(call, call.graph.full(shape, 0, data.dtype), data, indices)


@converter("_contrib_index_copy")
def index_copy(call: Call, data: Value, indices: Value, new: Value) -> Value:
    return data.apply("ScatterND", indices.cast("int64").unsqueeze(1), new)


@converter("_lookup")
def lookup(
    call: Call, data: Value, indices: Value, *, kind: str, axis: int | None, mode: str
) -> Value:
    if kind == "coordinates":
        return gather_nd(call, data, indices).reshape(call.stated_dims)
    data, axis = (data.flatten(), 0) if axis is None else (data, axis)
    places = _resolved(indices, data.dim(axis), mode)
    if kind == "slices":
        return data.take(places, axis).reshape(call.stated_dims)
    dims = data.dims
    dims[axis] = -1
    return data.take_along(places.reshape(dims), axis).reshape(call.stated_dims)


@converter("_masked_assign")
def assign_where(call: Call, data: Value, mask: Value, new: Value, *, start_axis: int) -> Value:
    """`new` has one slice for each place that the mask selects, or one for all."""
    dims, flags = data.dims, mask.flatten()
    dims[start_axis : start_axis + mask.rank] = [mask.size]
    counts = flags.cast("int64").apply("CumSum", call.graph.constant(0, "int64"))
    slices = take(call, new, counts - 1, axis=start_axis, mode="clip").widened()
    chosen = flags.along(start_axis, len(dims)).select(slices, data.widened().reshape(dims))
    return chosen.reshape(data.dims)


def _strides(shape: Ints) -> list[Length]:
    return [product(shape[axis + 1 :]) for axis in range(len(shape))]


@converter("_ravel_multi_index")
def ravel(call: Call, data: Value, *, shape: Ints) -> Value:
    strides = call.graph.vector(_strides(shape)).along(0, data.rank)
    return (data.cast("int64") * strides).reduce("Sum", [0])


@converter("_unravel_index")
def unravel(call: Call, data: Value, *, shape: Ints) -> Value:
    first, *others = (data.cast("int64") // stride for stride in _strides(shape))
    return call.graph.stack([first, *(it % length for it, length in zip(others, shape[1:]))], 0)


@converter("one_hot")
def one_hot(call: Call, indices: Value, *, depth: int, on_value: float, off_value: float) -> Value:
    is_marked = indices.cast("int64").unsqueeze(-1).equals(call.graph.arange(depth))
    return is_marked.select(call.graph.constant(on_value, call.dtype).widened(), off_value)


@converter("where")
def where(call: Call, condition: Value, x: Value, y: Value) -> Value:
    condition = condition.cast("bool").unsqueeze(*range(condition.rank, x.rank))
    return condition.select(x.widened(), y.widened())


@converter("_contrib_boolean_mask")
def boolean_mask(call: Call, data: Value, index: Value, *, axis: int) -> list[Operand]:
    axis %= data.rank
    shape = (*data.shape[:axis], None, *data.shape[axis + 1 :])
    kept = data.apply("Compress", index.cast("bool"), axis=axis, shape=shape)
    # In the example, all of the mask is set.
    return [Operand(kept, call.operands[0].example)]


@converter("_npx_nonzero")
def nonzero(call: Call, data: Value) -> list[Operand]:
    flags = data.cast("bool") if data.rank else data.cast("bool").unsqueeze(0)
    rows = flags.apply("NonZero", shape=(flags.rank, None)).transpose(1, 0)
    return [Operand(rows, Spec((math.prod(call.operands[0].example.shape), flags.rank), "int64"))]


@converter("topk")
def topk(
    call: Call, data: Value, *, axis: int | None, k: int, ret_typ: str, is_ascend: bool
) -> list[Value]:
    lanes, axis = (data.flatten(), 0) if axis is None else (data, axis)
    count = k if isinstance(k, Value) or k > 0 else lanes.dim(axis)
    values, indices = lanes.widened().top(count, axis, not is_ascend)
    if ret_typ != "mask":
        return [indices] if ret_typ == "indices" else [values, indices]
    zeros, ones = (
        call.graph.full(it.dims, fill, data.dtype) for fill, it in enumerate([lanes, values])
    )
    return [zeros.apply("ScatterElements", indices, ones, axis=axis).reshape(data.dims)]


@converter("sort", "argsort")
def sort(call: Call, data: Value, *, axis: int | None, is_ascend: bool) -> list[Value]:
    wanted = "value" if call.operator == "sort" else "indices"
    return topk(call, data, axis=axis, k=0, ret_typ=wanted, is_ascend=is_ascend)
