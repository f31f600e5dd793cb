"""The nodes that stand for a call of a function: a model's own, or an operator's definition."""

from __future__ import annotations

import copy
from typing import Any

import onnx

from .inference import type_proto
from .tensor import Tensor


def has_definition(schema: Any) -> bool:
    return schema is not None and bool(schema.has_function or schema.has_context_dependent_function)


def definition(proto: Any, schema: Any, opset: int, inputs: list[Tensor | None]) -> Any:
    def nearest(versions: list[int]) -> int:
        return max((version for version in versions if version <= opset), default=min(versions))

    if schema.has_context_dependent_function:
        types = [b"" if t is None else type_proto(t).SerializeToString() for t in inputs]
        version = nearest(schema.context_dependent_function_opset_versions)
        body = schema.get_context_dependent_function_with_opset_version(
            version, proto.SerializeToString(), types
        )
    else:
        body = schema.get_function_with_opset_version(nearest(schema.function_opset_versions))
    function = onnx.FunctionProto.FromString(body)
    if not function.node:
        raise NotImplementedError("ONNX has no definition of it for these inputs")
    for name, attribute in schema.attributes.items():
        if attribute.default_value.type:
            function.attribute_proto.append(attribute.default_value)
            function.attribute_proto[-1].name = name
    return function


def _bind(node: Any, given: dict[str, Any]) -> None:
    for attribute in list(node.attribute):
        name, reference = attribute.name, attribute.ref_attr_name
        if reference in given:
            attribute.CopyFrom(given[reference])
            attribute.name = name
        elif reference:
            node.attribute.remove(attribute)
        else:
            for inner in attribute.g.node:
                _bind(inner, given)


def body_of(function: Any, call: Any, prefix: str) -> list[Any]:
    """With the call's attributes in place of the references to them."""
    given = {
        attribute.name: attribute for attribute in [*function.attribute_proto, *call.attribute]
    }
    nodes = [copy.deepcopy(node) for node in function.node]
    for index, node in enumerate(nodes):
        node.name = f"{prefix}/{node.name or index}"
        _bind(node, given)
    return nodes
