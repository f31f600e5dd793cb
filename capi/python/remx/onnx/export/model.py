"""A symbol and its parameters as an ONNX model: the inputs, the outputs and their names."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Union

import numpy as np
from onnx import helper

from .errors import ExportError
from .graph import OPSET, Graph, Subgraph
from .host import Spec, symbol_json
from .lengths import Operand
from .protobuf import Writer
from .symbols import Failure, Failures, Json, Walk, needed_nodes

# That of opset 17. A runtime refuses a version newer than its own, which `onnx` would write.
IR_VERSION = 8
# A length, or for a dynamic axis None or a name.
Declared = Sequence[Union[int, str, None]]


class Input(NamedTuple):
    example: Sequence[int]
    dtype: Any
    declared: Declared


class Exported(NamedTuple):
    """The constants are kept apart, since a message cannot be larger than 2 GiB."""

    model: Any
    constants: dict[str, Any]


def input_names(symbol: Any, params: Mapping[str, Any], count: int | None = None) -> list[str]:
    """The variables without a value. Labels are among them only as far as `count` asks for that."""
    description = json.loads(symbol_json(symbol))
    needed = {description["nodes"][index]["name"] for index in needed_nodes(description)}
    free = [name for name in dict.fromkeys(symbol.list_inputs()) if name not in params]
    data = [name for name in free if name in needed]
    last_label = description["nodes"][-1]["name"] + "_label"
    for names in (data, [name for name in free if name in needed or name != last_label], free):
        if count in (None, len(names)):
            return names
    raise ValueError(
        f"got {count} shapes, but the model's inputs, which have no saved value, are {data}"
    )


def output_names(symbol: Any) -> list[str]:
    """As the frontend's exporter has them: `fc_output` is `fc`, and `split_output1` is `split1`."""
    endings = {"_state_output": "1", "_statecell_output": "2"}
    pattern = re.compile(r"(_state_output|_statecell_output|_output(\d*))$")
    return [
        pattern.sub(lambda it: endings.get(it[1], it[2]), name) or name
        for name in symbol.list_outputs()
    ]


def export(
    symbol: Any, params: Mapping[str, Any], inputs: Mapping[str, Input], verbose: bool = False
) -> Exported:
    description, graph = json.loads(symbol_json(symbol)), Graph()
    operands = {name: _input(graph, name, given) for name, given in inputs.items()}
    try:
        results = Walk(graph, description, _variables(graph, description, params, operands)).run(
            verbose
        )
    except Failures as error:
        raise ExportError(_report(error.failures)) from None
    writer = Writer()
    whole = Subgraph(
        [it.value for it in operands.values()], graph.nodes, [it.value for it in results]
    )
    proto = writer.graph(whole, output_names(symbol))
    for info, given in zip(proto.input, inputs.values()):
        for dim, length in zip(info.type.tensor_type.shape.dim, given.declared):
            if isinstance(length, str):
                dim.dim_param = length
    domains = sorted({node.domain for node in graph.nodes} - {""})
    opsets = [helper.make_opsetid("", OPSET), *(helper.make_opsetid(it, 1) for it in domains)]
    model = helper.make_model(
        proto, opset_imports=opsets, ir_version=IR_VERSION, producer_name="remx"
    )
    return Exported(model, writer.constants)


def _input(graph: Graph, name: str, given: Input) -> Operand:
    if len(given.declared) != len(given.example):
        raise ValueError(
            f"the shapes {given.example} and {given.declared} of {name} differ in rank"
        )
    if not all(isinstance(length, (int, np.integer)) and length >= 0 for length in given.example):
        raise ValueError(
            f"the shape {given.example} of {name} needs a number for each axis; "
            "dynamic_input_shapes says which may change"
        )
    shape = [
        None if it is None or isinstance(it, str) or it < 0 else int(it) for it in given.declared
    ]
    example = tuple(int(own if it is None else it) for it, own in zip(shape, given.example))
    return Operand(
        graph.variable(name, given.dtype, shape), Spec(example, np.dtype(given.dtype).name)
    )


def _variables(
    graph: Graph, symbol: Json, params: Mapping[str, Any], inputs: dict[str, Operand]
) -> dict[int, Operand]:
    by_name, found = dict(inputs), {}
    for index in sorted(needed_nodes(symbol)):
        name = symbol["nodes"][index]["name"]
        if symbol["nodes"][index]["op"] != "null":
            continue
        if name not in by_name:
            array = params[name]
            if np.dtype(array.dtype).names:
                raise Failures([Failure(name, "parameter", "bfloat16 is not exported")])
            value = graph.constant(
                array.asnumpy() if hasattr(array, "asnumpy") else array, name=name
            )
            by_name[name] = Operand(value, Spec(value.constant.shape, value.dtype.name))
        found[index] = by_name[name]
    return found


def _report(failures: Sequence[Failure]) -> str:
    layers = defaultdict(list)
    for layer, operator, reason in dict.fromkeys(failures):
        layers[operator, reason].append(layer)
    lines = [
        f"  {operator} in {', '.join(names)}: {reason}"
        for (operator, reason), names in layers.items()
    ]
    return "\n".join(["these layers cannot be exported to ONNX:", *lines])
