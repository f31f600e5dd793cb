"""Asks onnx for the types and shapes of a node's outputs, which also checks the node."""

from __future__ import annotations

from typing import Any

import onnx
from onnx import helper, numpy_helper

from .sizes import Dim, Shape
from .tensor import TYPE_CODES, Tensor, dtype_of

# Only shapes, axes and scales matter to inference.
_MAX_CONTENTS = 64


def type_proto(tensor: Tensor) -> Any:
    dims = tensor.shape and [repr(dim) if isinstance(dim, Dim) else dim for dim in tensor.shape]
    return helper.make_tensor_type_proto(TYPE_CODES[tensor.dtype], dims)


def _shape(proto: Any, named: dict[str, Dim]) -> Shape | None:
    if not proto.HasField("shape"):
        return None
    return tuple(
        dim.dim_value if dim.HasField("dim_value") else named.get(dim.dim_param) or Dim.unknown()
        for dim in proto.shape.dim
    )


def infer(proto: Any, schema: Any, opset: int, inputs: list[Tensor | None]) -> list[Tensor]:
    given = {name: tensor for name, tensor in zip(proto.input, inputs) if tensor is not None}
    inferred = {}
    # Old exporters wrote constants of types that their opset lacks.
    if schema is not None and proto.op_type != "Constant":
        # MXNet's old exporter wrote attributes that their opset lacks. The converters check those.
        strict = helper.make_node(proto.op_type, proto.input, proto.output)
        declared = schema.attributes
        strict.attribute.extend(a for a in proto.attribute if a.name in declared)
        contents = {
            name: numpy_helper.from_array(tensor.contents)
            for name, tensor in given.items()
            if tensor.is_constant
            and tensor.contents.size <= _MAX_CONTENTS
            # Its inference takes no axes of int32, which the operator allows.
            and proto.op_type != "Pad"
        }
        types = {name: type_proto(tensor) for name, tensor in given.items()}
        opsets = [helper.make_opsetid("", opset)]
        try:
            inferred = onnx.shape_inference.infer_node_outputs(
                schema, strict, types, contents, opset_imports=opsets
            )
        except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
            raise ValueError(str(error).strip()) from None
    dims = (dim for tensor in given.values() for dim in tensor.shape or ())
    named = {repr(dim): dim for dim in dims if isinstance(dim, Dim)}

    def output(name: str) -> Tensor:
        result = inferred.get(name, onnx.TypeProto()).tensor_type
        # The oldest versions of some operators have no inference.
        dtype = next((tensor.dtype for tensor in given.values()), "float32")
        return Tensor(
            name, dtype_of(result.elem_type) if result.elem_type else dtype, _shape(result, named)
        )

    return [output(name) for name in proto.output]
