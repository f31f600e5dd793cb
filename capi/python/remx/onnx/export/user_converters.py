"""Calls the converters that a user has added with the frontend's `MXNetGraph.register`."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator, Sequence
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from .errors import Unsupported
from .frontend import GRAPH_MODULES
from .graph import OPSET, Graph, Node, element_type
from .host import Description
from .lengths import Operand
from .value import Value

Registered = tuple[Callable[..., Any], int]


def registered() -> dict[str, Registered]:
    """The frontend's converters and the user's, each with the opset that it was written for."""
    found: dict[str, Registered] = {}
    for module in filter(None, map(sys.modules.get, GRAPH_MODULES)):
        registry = module.MXNetGraph.registry_
        # Before MXNet 1.9 the registry had no opsets.
        by_opset = registry if all(isinstance(key, int) for key in registry) else {12: registry}
        for opset in sorted(by_opset):
            for operator, function in by_opset[opset].items():
                is_kept = operator in found and _is_users(found[operator][0])
                if not is_kept or (_is_users(function) and opset <= OPSET):
                    found[operator] = (function, opset)
    return found


def _is_users(function: Callable[..., Any]) -> bool:
    return not getattr(function, "__module__", "").startswith("mxnet.")


class UserConverters:
    def __init__(self, graph: Graph, nodes: list[Any], results: dict[int, list[Operand]]) -> None:
        self._graph, self._nodes, self._results = graph, nodes, results
        self._converters = {name: it for name, it in registered().items() if _is_users(it[0])}

    def has(self, operator: str) -> bool:
        return operator in self._converters

    def convert(self, index: int, call: Description, operands: Sequence[Operand]) -> list[Operand]:
        node, graph = self._nodes[index], self._graph
        function, opset = self._converters[node["op"]]
        if not call.outputs:
            raise Unsupported("the shapes of its outputs depend on data")
        values = self._named_results(node, operands)
        initializers: list[Any] = []
        names = {value: name for name, value in values.items()}
        with _old_type_tables():
            protos = function(
                node, **self._arguments(index, names, operands), initializer=initializers
            )
        protos = protos if isinstance(protos, list) else protos[0]
        # A converter may describe its constants as inputs too.
        protos = [proto for proto in protos if isinstance(proto, onnx.NodeProto)]
        made = [name for proto in protos for name in proto.output]
        made += [tensor.name for tensor in initializers]
        outputs = _output_names(node["name"], made, protos, call.visible)
        protos = _in_our_opset(
            protos, initializers, opset, values, dict(zip(outputs, call.outputs))
        )
        for tensor in initializers:
            values[tensor.name] = graph.constant(numpy_helper.to_array(tensor), name=tensor.name)
        for proto in protos:
            self._record(proto, values)
        is_static = not any(None in operand.value.shape for operand in operands)
        for name, spec in zip(outputs, call.outputs):
            values[name].dtype = np.dtype(spec.dtype)
            values[name].shape = spec.shape if is_static else (None,) * len(spec.shape)
        return [Operand(values[name], spec) for name, spec in zip(outputs, call.outputs)]

    def _named_results(self, node: Any, operands: Sequence[Operand]) -> dict[str, Value]:
        """The variables and the node's inputs, by unique names other than the node's."""
        variables = [self._results[i][0] for i in self._results if self._nodes[i]["op"] == "null"]
        values: dict[str, Value] = {}
        for value in dict.fromkeys(operand.value for operand in (*variables, *operands)):
            name = value.name
            while name in values or name == node["name"]:
                name += "_"
            values[name] = value
        return values

    def _arguments(
        self, index: int, names: dict[Value, str], operands: Sequence[Operand]
    ) -> dict[str, Any]:
        # A label has no value, and gets the data's.
        outputs = [
            [
                SimpleNamespace(name=names.get(value, value.name), dtype=value.dtype)
                for value, _ in self._results.get(source) or operands[:1]
            ]
            for source in range(index)
        ]
        # Before MXNet 1.9 an input's name was that of `proc_nodes[index_lookup[source]]`.
        read = {source: output for source, output, *_ in self._nodes[index]["inputs"]}
        sources = [
            own[min(read.get(source, 0), len(own) - 1)] if own else None
            for source, own in enumerate(outputs)
        ]
        return {
            "is_input": False,
            "mx_graph": self._nodes,
            "weights": {name: it.constant for it, name in names.items() if it.constant is not None},
            "outputs_lookup": outputs,
            "proc_nodes": sources,
            "index_lookup": list(range(index)),
            "idx": index,
            "opset_version": OPSET,
        }

    def _record(self, proto: Any, values: dict[str, Value]) -> None:
        if unknown := [name for name in proto.input if name and name not in values]:
            raise Unsupported(f"its converter reads {unknown[0]}, which nothing makes")
        inputs = [values.get(name) for name in proto.input]
        inner = [it.g for it in proto.attribute if it.HasField("g")]
        captured = [values[name] for name in _names_read(inner) if name in values]
        values.update({it: self._graph.variable(it, "float32", ()) for it in proto.output if it})
        outputs = [values.get(name) for name in proto.output]
        attributes = {attribute.name: attribute for attribute in proto.attribute}
        self._graph.nodes.append(
            Node(proto.op_type, inputs, outputs, attributes, proto.domain, captured)
        )


def _names_read(graphs: Sequence[Any]) -> Iterator[str]:
    for node in (node for graph in graphs for node in graph.node):
        yield from node.input
        yield from _names_read([it.g for it in node.attribute if it.HasField("g")])


def _output_names(layer: str, made: Sequence[str], protos: Sequence[Any], count: int) -> list[str]:
    """The layer's name, bare or with a number; or else the last node's outputs."""
    named = [name for name in [layer, *(f"{layer}{it}" for it in range(count + 1))] if name in made]
    names = named or list(protos[-1].output if protos else [])
    if len(names) < count:
        raise Unsupported(f"its converter makes {len(names)} of its {count} outputs")
    return names[:count]


def _in_our_opset(
    protos: list[Any],
    initializers: list[Any],
    opset: int,
    inputs: dict[str, Value],
    outputs: dict[str, Any],
) -> list[Any]:
    """A converter may follow `opset_version`, or know only the opset that it is registered for."""
    context = onnx.checker.C.CheckerContext()
    context.ir_version, context.opset_imports = onnx.IR_VERSION, {"": OPSET}
    try:
        for proto in protos:
            if not proto.domain and not any(it.HasField("g") for it in proto.attribute):
                onnx.checker.check_node(proto, context)
        return protos
    except onnx.checker.ValidationError as error:
        refusal = str(error).splitlines()[0]
    sides = [
        [
            helper.make_tensor_value_info(name, element_type(it.dtype), it.shape)
            for name, it in side.items()
        ]
        for side in (inputs, outputs)
    ]
    graph = helper.make_graph(protos, "layer", *sides, initializers)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])
    try:
        onnx.checker.check_model(model)
        converted = onnx.version_converter.convert_version(model, OPSET).graph
    except (onnx.checker.ValidationError, RuntimeError):
        raise Unsupported(f"its converter's nodes do not fit opset {OPSET}: {refusal}") from None
    initializers[:] = converted.initializer
    return list(converted.node)


@contextlib.contextmanager
def _old_type_tables() -> Iterator[None]:
    """`onnx.mapping` is gone, but converters use it, and so do the frontend's helpers for them."""
    if hasattr(onnx, "mapping"):
        yield
        return
    mapping: Any = ModuleType("onnx.mapping")
    codes = {np.dtype(letter): element_type(letter) for letter in "?bhiqBHIQefd"}
    mapping.NP_TYPE_TO_TENSOR_TYPE = codes
    mapping.TENSOR_TYPE_TO_NP_TYPE = {code: dtype for dtype, code in codes.items()}
    onnx.mapping = sys.modules["onnx.mapping"] = mapping
    try:
        yield
    finally:
        del onnx.mapping, sys.modules["onnx.mapping"]
