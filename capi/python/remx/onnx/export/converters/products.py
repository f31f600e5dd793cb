"""Matrix products, and attention."""

from __future__ import annotations

import math

from ..value import Value, product
from .registry import Call, converter


def _matmul(a: Value, b: Value, transpose_a: bool = False, transpose_b: bool = False) -> Value:
    a, b = (
        it.move_axis(-1, -2) if swaps else it for it, swaps in [(a, transpose_a), (b, transpose_b)]
    )
    return a.apply("MatMul", b) if a.is_float else a.widened().apply("MatMul", b.widened())


@converter("FullyConnected", ignores="num_hidden no_bias")
def dense(
    call: Call, data: Value, weight: Value, bias: Value | None = None, *, flatten: bool
) -> Value:
    if flatten and data.rank != 2:
        data = data.reshape([data.dim(0), weight.dim(1)])
    bias = None if bias is None else bias.flatten()
    if data.rank == 2 and data.is_float:
        return data.apply("Gemm", weight, bias, transB=1)
    products = _matmul(data, weight, transpose_b=True)
    return products if bias is None else products + bias


@converter("dot", ignores="forward_stype")
def dot(call: Call, lhs: Value, rhs: Value, *, transpose_a: bool, transpose_b: bool) -> Value:
    lhs = lhs.move_axis(0, -1) if transpose_a else lhs
    rhs = rhs.move_axis(-1, 0) if transpose_b else rhs
    if rhs.rank <= 2:
        return _matmul(lhs, rhs)
    columns = rhs.reshape([rhs.dim(0), product(rhs.dims[1:])])
    return _matmul(lhs, columns).reshape([*lhs.dims[:-1], *rhs.dims[1:]])


@converter("batch_dot", "_integer_batch_dot", ignores="forward_stype")
def batch_dot(call: Call, lhs: Value, rhs: Value, *, transpose_a: bool, transpose_b: bool) -> Value:
    return _matmul(lhs, rhs, transpose_a, transpose_b)


@converter("_npi_matmul")
def numpy_matmul(call: Call, a: Value, b: Value) -> Value:
    return _matmul(a.cast(call.dtype), b.cast(call.dtype))


@converter("_linalg_gemm2", "_linalg_gemm")
def gemm(
    call: Call,
    a: Value,
    b: Value,
    c: Value | None = None,
    *,
    transpose_a: bool,
    transpose_b: bool,
    alpha: float,
    axis: int,
    beta: float = 0,
) -> Value:
    products = _matmul(a.move_axis(axis, -2), b.move_axis(axis, -2), transpose_a, transpose_b)
    scaled = (products * alpha).move_axis(-2, axis)
    return scaled if c is None else scaled + c * beta


@converter("_contrib_div_sqrt_dim")
def divide_by_root_of_length(call: Call, data: Value) -> Value:
    length = data.dim(-1)
    if isinstance(length, Value):
        return data / length.cast(data.dtype).apply("Sqrt")
    return data / math.sqrt(length)


def _projections(interleaved: Value, heads: int, slots: int) -> list[Value]:
    """Queries, keys or values, each as (batch * heads, steps, size)."""
    steps, batch, width = interleaved.dims
    parts = interleaved.reshape([steps, batch * heads, slots, width // (heads * slots)])
    return [parts.take(slot, 2).transpose(1, 0, 2) for slot in range(slots)]


@converter("_contrib_interleaved_matmul_selfatt_qk", "_contrib_interleaved_matmul_encdec_qk")
def attention_scores(call: Call, first: Value, pairs: Value | None = None, *, heads: int) -> Value:
    if pairs is None:
        queries, keys, _ = _projections(first, heads, 3)
    else:
        queries, keys = _projections(first, heads, 1)[0], _projections(pairs, heads, 2)[0]
    return _matmul(divide_by_root_of_length(call, queries), keys, transpose_b=True)


@converter(
    "_contrib_interleaved_matmul_selfatt_valatt", "_contrib_interleaved_matmul_encdec_valatt"
)
def attention_mix(call: Call, interleaved: Value, attention: Value, *, heads: int) -> Value:
    slots = 3 if "selfatt" in call.operator else 2
    mixed = _matmul(attention, _projections(interleaved, heads, slots)[-1]).transpose(1, 0, 2)
    return mixed.reshape([mixed.dim(0), interleaved.dim(1), interleaved.dim(2) // slots])
