"""One ONNX node as a converter sees it. What the converter never reads is reported, not dropped."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import AttributeProto, helper, numpy_helper

from .sizes import Dim, Shape, Size, Symbol
from .tensor import Tensor, dtype_of
from .variables import Variables


def read_tensor(proto: Any) -> Any:
    dtype_of(proto.data_type)
    if proto.data_location == proto.EXTERNAL:
        raise ValueError(f"the data of {proto.name!r} is in another file; pass the model's path")
    return numpy_helper.to_array(proto)


def _attribute_value(proto: Any) -> Any:
    value = helper.get_attribute_value(proto)
    if proto.type == AttributeProto.TENSOR:
        return read_tensor(value)
    return value.decode() if isinstance(value, bytes) else value


class Node:
    def __init__(
        self, proto: Any, schema: Any, opset: int, inputs: list[Tensor | None], variables: Variables
    ) -> None:
        self.proto, self.opset, self.variables = proto, opset, variables
        self.op: str = proto.op_type
        self._inputs = inputs
        self._attributes = {attribute.name: attribute for attribute in proto.attribute}
        declared = schema.attributes.items() if schema else []
        self._defaults = {name: a.default_value for name, a in declared if a.default_value.type}
        # Opset 1's hint about memory changes no value.
        self._read: set[str | int] = {"consumed_inputs"}
        # The types and shapes of the outputs, as ONNX infers them. A converter may know better.
        self.outputs: list[Tensor] = []
        # Those of the outputs that something reads.
        self.needed: set[int] = set()

    def attribute(self, name: str, default: Any = None) -> Any:
        """The default of the node's own opset comes before `default`."""
        self._read.add(name)
        proto = self._attributes.get(name) or self._defaults.get(name)
        return default if proto is None else _attribute_value(proto)

    def choice(self, name: str, *supported: Any) -> Any:
        """The first is the default."""
        value = self.attribute(name, supported[0])
        if value not in supported:
            raise NotImplementedError(f"{name}={value!r} is not supported")
        return value

    def ignore(self, *names: str | int) -> None:
        """For attributes and inputs that cannot change the result."""
        self._read.update(names)

    def has(self, index: int) -> bool:
        return index < len(self._inputs) and self._inputs[index] is not None

    def input(self, index: int = 0) -> Tensor:
        self._read.add(index)
        tensor = self._inputs[index] if index < len(self._inputs) else None
        if tensor is None:
            raise ValueError(f"its input {index} is missing")
        return tensor

    @property
    def inputs(self) -> list[Tensor]:
        return [self.input(index) for index in range(len(self._inputs))]

    @property
    def output(self) -> Tensor:
        return self.outputs[0]

    def symbol(self, index: int = 0) -> Symbol:
        return self.variables.symbol(self.input(index))

    def constant(self, contents: Any, dtype: str) -> Symbol:
        return self.variables.new(f"{self.output.name}_constant", np.asarray(contents, dtype))

    def sizes(self, index: int, attribute: str | None = None, default: Any = None) -> Any:
        """An input's elements, as numbers and `Size`s. Older opsets have them in `attribute`."""
        if not self.has(index):
            value = self.attribute(attribute) if attribute else None
            return default if value is None else np.ravel(value).tolist()
        tensor = self.input(index)
        if tensor.contents is None and tensor.shape == (0,):
            return []
        if tensor.contents is None:
            raise NotImplementedError(
                f"its input {tensor.name!r} must be known at import, but is computed from data"
            )
        return tensor.contents.ravel().tolist()

    def numbers(self, index: int, attribute: str | None = None, default: Any = None) -> Any:
        values = self.sizes(index, attribute, default)
        if values and any(isinstance(value, Size) for value in values):
            raise NotImplementedError(
                f"its input {self.input(index).name!r} depends on a dynamic size; "
                "export the model with fixed sizes"
            )
        return values

    def axis(self, axis: int, rank: int | None = None) -> int:
        rank = self.input().rank if rank is None else rank
        if not -rank <= axis < rank:
            raise ValueError(f"axis {axis} is out of range for {rank} dimensions")
        return axis % rank

    def size(self, axis: int, index: int = 0) -> Size | int:
        """An input's size along an axis, for use in the symbol."""
        tensor = self.input(index)
        dim = tensor.dims[axis]
        if isinstance(dim, Dim):
            return Size.of(self.symbol(index), axis % tensor.rank, dim)
        self.variables.relies_on_sizes |= tensor.contents is None and not tensor.is_weight
        return dim

    def fixed_size(self, axis: int, index: int = 0) -> int:
        size = self.size(axis, index)
        if isinstance(size, Size):
            raise NotImplementedError(
                f"axis {axis} of {self.input(index).name!r} must have a fixed size"
            )
        return size

    def fixed_shape(self, index: int) -> tuple[int, ...]:
        """For a weight, whose shape the operator checks again."""
        tensor = self.input(index)
        shape = tuple(dim for dim in tensor.dims if isinstance(dim, int))
        if shape != tensor.dims:
            raise NotImplementedError(f"{tensor.name!r} must have a fixed shape")
        return shape

    def set_shape(self, shape: Shape | list[Any], index: int = 0) -> None:
        self.outputs[index].shape = tuple(shape)

    def check_all_is_read(self) -> None:
        for name, proto in self._attributes.items():
            default = self._defaults.get(name)
            if name not in self._read and (
                default is None or _attribute_value(default) != _attribute_value(proto)
            ):
                raise NotImplementedError(f"its attribute {name!r} is not supported")
        for index, tensor in enumerate(self._inputs):
            if tensor is not None and index not in self._read:
                raise NotImplementedError(f"its input {index}, {tensor.name!r}, is not supported")


# It gives a symbol for each output, or None to have the operator's ONNX function expanded.
Converter = Callable[[Node], Any]


class Table(dict[str, Converter]):
    def __call__(self, *ops: str) -> Callable[[Converter], Converter]:
        def register(function: Converter) -> Converter:
            self.update(dict.fromkeys(ops, function))
            return function

        return register
