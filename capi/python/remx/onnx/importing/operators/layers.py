"""Matrix products, normalizations and dropout."""

from __future__ import annotations

from typing import Any

from mxnet import symbol as sym

from ..node import Node, Table
from ..sizes import Symbol, product
from .random import refuse_seed
from .shapes import along, flattened, with_rank, without_axes

CONVERTERS = Table()


def require_floats(node: Node) -> None:
    if not node.input().is_float:
        raise NotImplementedError(f"it is not supported for {node.input().dtype}")


@CONVERTERS("MatMul")
def _matmul(node: Node) -> Symbol:
    require_floats(node)
    a, b, left, right = node.symbol(0), node.symbol(1), node.input(0).dims, node.input(1).dims
    if len(right) == 2:
        return sym.dot(a, b)
    rank = max(len(left), len(right), 2)
    a = with_rank(a, len(left), rank)
    b = with_rank(sym.expand_dims(b, axis=1) if len(right) == 1 else b, max(len(right), 2), rank)
    if left[:-2] != right[:-2]:
        batch, corner = tuple(range(rank - 2)), (*[None] * (rank - 2), 1, 1)
        both = sym.broadcast_add(*(sym.slice(x, begin=(None,) * rank, end=corner) for x in (a, b)))
        both = sym.BlockGrad(both)
        a, b = (sym.broadcast_like(x, both, lhs_axes=batch, rhs_axes=batch) for x in (a, b))
    added = [axis for axis, dims in ((rank - 2, left), (rank - 1, right)) if len(dims) == 1]
    return without_axes((sym.batch_dot if rank > 2 else sym.dot)(a, b), added, rank)


@CONVERTERS("Gemm")
def _gemm(node: Node) -> Symbol:
    require_floats(node)
    # Before opset 7 this only allowed what is now always allowed.
    node.ignore("broadcast")
    a, b, alpha, beta = (
        node.symbol(0),
        node.symbol(1),
        node.attribute("alpha"),
        node.attribute("beta"),
    )
    flips_a, flips_b = bool(node.attribute("transA")), bool(node.attribute("transB"))
    rows, columns = list(node.input(0).dims), node.input(1).dims[not flips_b]
    if flips_a and len(rows) > 1:
        a, rows[-2:] = sym.swapaxes(a, len(rows) - 2, len(rows) - 1), (rows[-1], rows[-2])
    node.set_shape([*rows[:-1], columns])
    is_layer = len(rows) > 1 and flips_b and alpha == beta == 1 and isinstance(columns, int)
    if is_layer and node.has(2) and node.input(2).shape == (columns,):
        return sym.FullyConnected(a, b, node.symbol(2), num_hidden=columns, flatten=False)
    result = sym.dot(a, b, transpose_b=flips_b)
    result = result if alpha == 1 else result * alpha
    if not node.has(2) or beta == 0:
        return result
    return sym.broadcast_add(result, node.symbol(2) if beta == 1 else node.symbol(2) * beta)


@CONVERTERS("FC")
def _fully_connected(node: Node) -> Symbol:
    """An experimental operator of the first opsets."""
    node.choice("axis_w", 1)
    dims, axis, units = (
        node.input().dims,
        node.axis(node.attribute("axis", 1)),
        node.fixed_shape(1)[0],
    )
    node.set_shape([product(dims[:axis]), units])
    x, weight = flattened(node.symbol(), axis, len(dims)), sym.flatten(node.symbol(1))
    return sym.FullyConnected(x, weight, node.symbol(2), num_hidden=units)


@CONVERTERS("BatchNormalization", "SpatialBN")
def _batch_norm(node: Node) -> Symbol:
    # As with any of MXNet's layers, the caller chooses between training and prediction.
    node.choice("training_mode", 0)
    # Statistics for each element show in the parameters' rank.
    node.ignore("is_test", "spatial")
    x, (data, *parameters) = node.symbol(), node.inputs
    node.output.shape = data.shape
    epsilon, momentum = node.attribute("epsilon", 1e-5), node.attribute("momentum", 0.9)
    is_plain = data.rank > 1 and all(p.rank == 1 and p.dtype == data.dtype for p in parameters)
    if is_plain and data.dtype != "float16" and all(p.is_constant for p in parameters[2:]):
        scale, bias = node.symbol(1), node.symbol(2)
        # Training overwrites them, so they are not shared with other nodes.
        states = [node.variables.new(p.name, p.contents) for p in parameters[2:]]
        options = {"eps": epsilon, "momentum": momentum, "fix_gamma": False}
        return sym.BatchNorm(x, scale, bias, *states, **options)
    dtype = "float64" if data.dtype == "float64" else "float32"

    def statistic(index: int) -> Symbol:
        value = sym.cast(node.symbol(index), dtype)
        is_for_channels = node.input(index).rank == 1 and data.rank > 1
        return along(value, 1, data.rank) if is_for_channels else value

    scale, bias, mean, variance = map(statistic, range(1, 5))
    centered = sym.broadcast_sub(sym.cast(x, dtype), mean)
    scaled = sym.broadcast_mul(centered, scale / sym.sqrt(variance + epsilon))
    return sym.cast(sym.broadcast_add(scaled, bias), data.dtype)


@CONVERTERS("InstanceNormalization")
def _instance_norm(node: Node) -> Symbol:
    node.output.shape = node.input().shape
    return sym.InstanceNorm(*map(node.symbol, range(3)), eps=node.attribute("epsilon"))


@CONVERTERS("LayerNormalization")
def _layer_norm(node: Node) -> Any:
    data, *parameters = node.inputs[: 2 + node.has(2)]
    is_last = node.axis(node.attribute("axis")) == data.rank - 1
    if not is_last or node.needed != {0} or any(p.shape != data.dims[-1:] for p in parameters):
        return None
    # MXNet's sums are in float32 or wider.
    node.choice("stash_type", 1)
    bias = node.symbol(2) if node.has(2) else sym.zeros_like(node.symbol(1))
    return sym.LayerNorm(node.symbol(), node.symbol(1), bias, eps=node.attribute("epsilon"))


@CONVERTERS("LRN")
def _local_response_norm(node: Node) -> Symbol:
    x, size, rank = node.symbol(), node.attribute("size"), node.input().rank
    if size % 2 == 0:
        raise NotImplementedError("its size must be odd")
    image = x if rank == 4 else sym.reshape(x, shape=(0, 0, -1, 1))
    options = {name: node.attribute(name) for name in ("alpha", "beta")}
    result = sym.LRN(image, nsize=size, knorm=node.attribute("bias"), **options)
    return result if rank == 4 else sym.reshape_like(result, x)


@CONVERTERS("Dropout")
def _dropout(node: Node) -> list[Symbol]:
    """It drops nothing unless the caller trains, or the node says that it always does."""
    node.ignore("is_test")
    node.output.shape = node.input().shape
    x, [ratio] = node.symbol(), node.numbers(1, "ratio", [0.5])
    if node.numbers(2, default=[False])[0] and ratio:
        refuse_seed(node)
        return [sym.Dropout(x, p=ratio, mode="always")]
    node.ignore("seed")
    if 1 not in node.needed:
        return [sym.Dropout(x, p=ratio)]
    node.outputs[1].shape = node.input().shape
    kept = sym.Dropout(sym.ones_like(x), p=ratio)
    return [x * kept, sym.cast(kept > 0, node.outputs[1].dtype)]
