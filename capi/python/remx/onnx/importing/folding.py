"""Computes at import what depends only on constants and shapes, as MXNet wants those as attributes.

An array here may hold `Size`s. A function gives None if it cannot tell the result.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from mxnet import symbol as sym

from .node import Node, Table
from .operators.indexing import slices_of
from .operators.shapes import squeezed_axes, unsqueezed_axes
from .sizes import Size
from .tensor import Tensor

FOLDS = Table()
# A larger result is left to the graph, so that a small file gives small parameters.
_MAX_ELEMENTS = 1 << 16
# A larger weight is no list of scales or limits.
_MAX_WEIGHT_ELEMENTS = 64


def fold(node: Node, inputs: list[Tensor | None]) -> bool:
    """Gives the output its contents if it can, and tells whether it then needs no operator."""
    if node.op not in FOLDS:
        return False
    # CastLike takes only the type of its second input.
    given = [t for t in (inputs[:1] if node.op == "CastLike" else inputs) if t is not None]
    weights = [tensor for tensor in given if tensor.is_weight]
    is_free = node.op in ("Constant", "Identity", "Shape", "Size")
    if not is_free and (
        any(tensor.contents is None for tensor in given)
        or any(tensor.contents.size > _MAX_WEIGHT_ELEMENTS for tensor in weights)
        or math.prod(d for d in node.output.shape or () if isinstance(d, int)) > _MAX_ELEMENTS
    ):
        return False
    with np.errstate(all="ignore"):
        contents = FOLDS[node.op](node)
    if contents is None:
        return False
    contents, output = np.asarray(contents), node.output
    if contents.dtype != object or not any(isinstance(item, Size) for item in contents.flat):
        contents = contents.astype(output.dtype, copy=False)
    output.contents, output.shape = contents, contents.shape
    # PyTorch stores equal weights once, and gives them their own names with Identity.
    output.is_weight = node.op == "Identity" and bool(weights)
    # What is made of a weight stays in the graph, so that the weight can be trained.
    return is_free or not weights or contents.size == 0


def _contents(node: Node, index: int = 0) -> Any:
    return node.input(index).contents


def _are_numbers(node: Node) -> bool:
    return all(tensor.is_constant for tensor in node.inputs)


@FOLDS("Constant")
def _constant(node: Node) -> Any:
    names = ("value", "value_float", "value_floats", "value_int", "value_ints")
    values = [value for value in map(node.attribute, names) if value is not None]
    if not values:
        raise NotImplementedError("only dense numbers are supported")
    value = np.asarray(values[0])
    node.output.dtype = value.dtype.name
    if not isinstance(values[0], np.ndarray) and node.output.is_float:
        node.output.dtype = "float32"
    return value


FOLDS["Identity"] = _contents


@FOLDS("Shape")
def _shape(node: Node) -> Any:
    if node.input().shape is None:
        return None
    axes = range(node.input().rank)[node.attribute("start", 0) : node.attribute("end")]
    if axes and node.input().contents is None:
        node.output.symbol = sym.slice_axis(
            sym.shape_array(node.symbol()), 0, axes[0], axes[-1] + 1
        )
    return np.array([node.size(axis) for axis in axes], object)


@FOLDS("Size")
def _size(node: Node) -> Any:
    if node.input().shape is None:
        return None
    return math.prod(node.size(axis) for axis in range(node.input().rank))


@FOLDS("Cast", "CastLike")
def _cast(node: Node) -> Any:
    # These two are for float8.
    node.ignore("to", "saturate", "round_mode", 1)
    keeps_sizes = node.output.dtype in ("int32", "int64")
    return (
        _contents(node) if node.opset >= 6 and (node.input().is_constant or keeps_sizes) else None
    )


def _divide(a: Any, b: Any) -> Any:
    if isinstance(a, Size) or isinstance(b, Size):
        return a // b
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


@FOLDS("Add", "Sub", "Mul", "Div")
def _arithmetic(node: Node) -> Any:
    if node.opset < 7:
        return None
    divide = np.divide if node.output.is_float else np.frompyfunc(_divide, 2, 1)
    function: Any = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": divide}[node.op]
    return function(_contents(node), _contents(node, 1))


_ON_NUMBERS: dict[str, Any] = {
    "Abs": np.abs,
    "And": np.logical_and,
    "Ceil": np.ceil,
    "Floor": np.floor,
    "Greater": np.greater,
    "Less": np.less,
    "Max": np.maximum,
    "Min": np.minimum,
    "Neg": np.negative,
    "Not": np.logical_not,
    "Or": np.logical_or,
    "Reciprocal": np.reciprocal,
    "Sqrt": np.sqrt,
}


@FOLDS(*_ON_NUMBERS)
def _on_numbers(node: Node) -> Any:
    function, operands = _ON_NUMBERS[node.op], [tensor.contents for tensor in node.inputs]
    is_plain = node.opset >= 7 and _are_numbers(node) and len(operands) == function.nin
    return function(*operands) if is_plain else None


@FOLDS("Mod")
def _mod(node: Node) -> Any:
    function = np.fmod if node.attribute("fmod") else np.mod
    return function(_contents(node), _contents(node, 1)) if _are_numbers(node) else None


@FOLDS("Equal")
def _equal(node: Node) -> Any:
    def equal(a: Any, b: Any) -> bool | None:
        size, other = (a, b) if isinstance(a, Size) else (b, a)
        if not isinstance(size, Size):
            return bool(a == b)
        # PyTorch's `expand` asks whether a size is -1.
        return False if size.ruler is not None and isinstance(other, int) and other < 0 else None

    if node.opset < 7:
        return None
    result = np.asarray(np.frompyfunc(equal, 2, 1)(_contents(node), _contents(node, 1)))
    return None if None in result.ravel().tolist() else result


@FOLDS("Where")
def _where(node: Node) -> Any:
    return np.where(*(tensor.contents for tensor in node.inputs))


@FOLDS("Concat")
def _concat(node: Node) -> Any:
    return np.concatenate([tensor.contents for tensor in node.inputs], node.attribute("axis", 1))


@FOLDS("Gather")
def _gather(node: Node) -> Any:
    if not node.input(1).is_constant:
        return None
    return np.take(_contents(node), _contents(node, 1), node.attribute("axis"))


@FOLDS("Slice")
def _slice(node: Node) -> Any:
    slices = slices_of(node)
    if any(isinstance(limit, Size) for part in slices for limit in (part.start, part.stop)):
        return None
    return _contents(node)[tuple(slices)]


@FOLDS("Squeeze")
def _squeeze(node: Node) -> Any:
    return np.squeeze(_contents(node), squeezed_axes(node))


@FOLDS("Unsqueeze")
def _unsqueeze(node: Node) -> Any:
    return np.expand_dims(_contents(node), unsqueezed_axes(node))


@FOLDS("Transpose")
def _transpose(node: Node) -> Any:
    return np.transpose(_contents(node), node.attribute("perm"))


@FOLDS("Reshape")
def _reshape(node: Node) -> Any:
    if node.has(1) and not node.input(1).is_constant:
        return None
    data, copies = _contents(node), not node.attribute("allowzero")
    sizes = enumerate(node.numbers(1, "shape"))
    return data.reshape([data.shape[axis] if copies and not size else size for axis, size in sizes])


@FOLDS("ReduceProd")
def _product(node: Node) -> Any:
    if node.input().rank != 1 or node.attribute("noop_with_empty_axes"):
        return None
    node.ignore("axes", 1)
    product = np.prod(_contents(node), keepdims=True)
    return product if node.attribute("keepdims") else product[0]


@FOLDS("ConstantOfShape")
def _constant_of_shape(node: Node) -> Any:
    if not _are_numbers(node):
        return None
    return np.full(node.numbers(0), node.attribute("value", np.zeros(1)).ravel()[0])


@FOLDS("Expand")
def _expand(node: Node) -> Any:
    if not node.input(1).is_constant:
        return None
    data = _contents(node)
    return np.broadcast_to(data, np.broadcast_shapes(data.shape, tuple(node.numbers(1))))


@FOLDS("Range")
def _range(node: Node) -> Any:
    if not _are_numbers(node):
        return None
    start, limit, step = (node.numbers(index)[0] for index in range(3))
    count = max(math.ceil((limit - start) / step), 0)
    return start + np.arange(count) * step if count <= _MAX_ELEMENTS else None
