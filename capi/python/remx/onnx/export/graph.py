"""Records ONNX nodes, and knows the type and what it can of the shape of each result."""

from __future__ import annotations

import contextlib
from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from .errors import Unsupported
from .value import Length, Shape, Value, known

OPSET = 17
# Constants up to this many elements are shared, and shown to ONNX's shape inference.
SMALL = 64
# ONNX Runtime has no kernel for these in float64, so they get float32.
NO_FLOAT64 = {
    "Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "AveragePool", "Conv", "ConvTranspose",
    "Cosh", "Elu", "Erf", "GRU", "GlobalAveragePool", "GlobalMaxPool", "GridSample",
    "InstanceNormalization", "LRN", "LSTM", "LeakyRelu", "MaxRoiPool", "Multinomial", "PRelu",
    "RNN", "Resize", "Selu", "Sinh", "Tan",
}  # fmt: skip


@dataclass
class Node:
    kind: str
    inputs: Sequence[Value | None]
    outputs: Sequence[Value | None]
    attributes: dict[str, Any]
    domain: str = ""
    # What a user's node may read from inside its own subgraphs.
    captured: Sequence[Value] = ()


@dataclass
class Subgraph:
    inputs: Sequence[Value]
    nodes: list[Node] = field(default_factory=list)
    outputs: Sequence[Value] = ()


def element_type(dtype: Any) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


def make_attribute(name: str, value: Any) -> Any:
    if isinstance(value, onnx.AttributeProto):
        return value
    if isinstance(value, np.dtype):
        value = element_type(value)
    if any(
        isinstance(item, Value) for item in (value if isinstance(value, (list, tuple)) else [value])
    ):
        raise Unsupported(f"its {name} follows a dynamic length: export it with fixed shapes")
    return helper.make_attribute(name, int(value) if isinstance(value, bool) else value)


class Graph:
    def __init__(self) -> None:
        self.nodes: list[Node] = []
        # New values are named after it.
        self.layer = ""
        self._results: ChainMap[Any, list[Value]] = ChainMap()
        self._constants: dict[Any, Value] = {}

    def variable(self, name: str, dtype: Any, shape: Sequence[int | None]) -> Value:
        return Value(self, name, np.dtype(dtype), tuple(shape))

    def constant(self, array: Any, dtype: Any = None, name: str = "") -> Value:
        with np.errstate(all="ignore"):
            array = np.asarray(array).astype(dtype) if dtype else np.asarray(array)
        value = Value(self, name or "constant", array.dtype, array.shape, array)
        if name or array.size > SMALL:
            return value
        return self._constants.setdefault((array.dtype, array.shape, array.tobytes()), value)

    def value(self, item: Any, dtype: Any) -> Value:
        return item.cast(dtype) if isinstance(item, Value) else self.constant(item, dtype)

    def vector(self, lengths: Sequence[Length]) -> Value:
        if None not in known(lengths):
            return self.constant(known(lengths), "int64")
        return self.concat([self.value(length, "int64").unsqueeze(0) for length in lengths], 0)

    def full(self, dims: Sequence[Length], fill: Any, dtype: Any) -> Value:
        return self.value(fill, dtype).expand(dims)

    def arange(self, count: Length, dtype: Any = "int64") -> Value:
        limits = [self.value(item, "int64") for item in (0, count, 1)]
        return self.op("Range", *limits, shape=known([count])).cast(dtype)

    def minimum(self, first: Length, second: Length) -> Length:
        if None in known([first, second]):
            return self.value(first, "int64").minimum(second)
        return min(first, second)

    def concat(self, parts: Sequence[Value], axis: int) -> Value:
        if len(parts) == 1:
            return parts[0]
        if all(part.constant is not None for part in parts):
            joined = np.concatenate([part.constant for part in parts], axis)
            return self.constant(joined, name=f"{self.layer}/joined")
        return self.op("Concat", *parts, axis=axis)

    def stack(self, parts: Sequence[Value], axis: int) -> Value:
        return self.concat([part.unsqueeze(axis) for part in parts], axis)

    def op(
        self, kind: str, *inputs: Value | None, shape: Shape | None = None, **attributes: Any
    ) -> Value:
        """`shape` is the result's, for where ONNX cannot infer it."""
        return self.ops(kind, inputs, 1, attributes, shape)[0]

    def ops(
        self,
        kind: str,
        inputs: Sequence[Value | None],
        count: int,
        attributes: dict[str, Any],
        shape: Shape | None = None,
    ) -> list[Value]:
        inputs = list(inputs)
        while inputs and inputs[-1] is None:
            inputs.pop()
        if kind in NO_FLOAT64 and any(map(_is_float64, inputs)):
            narrow = [self.value(it, "float32") if _is_float64(it) else it for it in inputs]
            results = self.ops(kind, narrow, count, attributes, shape)
            return [it.cast("float64") if it.is_float else it for it in results]
        protos = {name: make_attribute(name, value) for name, value in attributes.items()}
        key = (kind, count, *inputs, *(proto.SerializeToString() for proto in protos.values()))
        if key in self._results and not kind.startswith(("Random", "Multinomial")):
            return self._results[key]
        outputs = [
            self.variable(f"{self.layer}/{kind}", dtype, inferred if shape is None else shape)
            for dtype, inferred in _infer(kind, inputs, count, protos)
        ]
        self.nodes.append(Node(kind, inputs, outputs, protos))
        self._results[key] = outputs
        return outputs

    @contextlib.contextmanager
    def subgraph(self, inputs: Sequence[Value] = ()) -> Iterator[Subgraph]:
        """Records into a branch or a loop's body, which may read the values outside."""
        inner, outer = Subgraph(inputs), (self.nodes, self._results, self.layer)
        self.nodes, self._results = inner.nodes, self._results.new_child()
        try:
            yield inner
        finally:
            self.nodes, self._results, self.layer = outer

    def loop(
        self,
        count: Length,
        states: Sequence[Value],
        step: Callable[[Value, list[Value]], tuple[Sequence[Value], Sequence[Value]]],
        holds: Callable[[Sequence[Value]], Value] | None = None,
    ) -> tuple[list[Value], list[Value]]:
        """Calls `step(index, states)` for the next states and a row of each output.

        Returns the last states and the stacked rows. It stops early once `holds(states)` is false.
        """
        name = f"{self.layer}/Loop"
        index, goes_on = self.variable(name, "int64", ()), self.variable(name, "bool", ())
        current = [self.variable(name, state.dtype, state.shape) for state in states]
        with self.subgraph([index, goes_on, *current]) as body:
            following, rows = step(index, current)
            body.outputs = [holds(following) if holds else goes_on, *following, *rows]
        length = None if holds else known([count])[0]
        last = [self.variable(name, state.dtype, state.shape) for state in states]
        stacked = [self.variable(name, row.dtype, (length, *row.shape)) for row in rows]
        operands = [self.value(count, "int64"), holds(states) if holds else self.constant(True)]
        self.nodes.append(Node("Loop", [*operands, *states], last + stacked, {"body": body}))
        return last, stacked


def _is_float64(value: Value | None) -> bool:
    return value is not None and value.dtype == "float64"


def _infer(
    kind: str, inputs: Sequence[Value | None], count: int, attributes: dict[str, Any]
) -> list[tuple[Any, Shape]]:
    # Older releases of `onnx` cannot infer these alone. The caller states the shape of a `Resize`.
    if kind == "Resize":
        kind, inputs, attributes = "Identity", inputs[:1], {}
    kind = kind.removesuffix("OrEqual")
    names = ["" if item is None else f"in{index}" for index, item in enumerate(inputs)]
    node = helper.make_node(kind, names, [f"out{index}" for index in range(count)])
    node.attribute.extend(attributes.values())
    given = {name: item for name, item in zip(names, inputs) if item is not None}
    types = {
        name: helper.make_tensor_type_proto(element_type(item.dtype), item.shape)
        for name, item in given.items()
    }
    data = {
        name: numpy_helper.from_array(item.constant)
        for name, item in given.items()
        if item.constant is not None and item.constant.size <= SMALL
    }
    schema, opsets = onnx.defs.get_schema(kind, OPSET), [helper.make_opsetid("", OPSET)]
    try:
        found = onnx.shape_inference.infer_node_outputs(
            schema, node, {"": onnx.TypeProto(), **types}, data, opset_imports=opsets
        )
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise Unsupported(f"ONNX's {kind} refuses its operands: {error}") from None
    tensors = [found[name].tensor_type for name in node.output]
    return [
        (
            helper.tensor_dtype_to_np_dtype(tensor.elem_type),
            tuple(dim.dim_value if dim.HasField("dim_value") else None for dim in tensor.shape.dim),
        )
        for tensor in tensors
    ]
