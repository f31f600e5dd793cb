"""Turns the recorded nodes into ONNX's messages, without what no output needs."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from onnx import helper

from .graph import Node, Subgraph, element_type
from .value import Value


def prune(nodes: Sequence[Node], outputs: Sequence[Value]) -> tuple[list[Node], set[Value]]:
    """The nodes that the outputs need, and all values that those read."""
    read, kept = set(outputs), []
    for node in reversed(nodes):
        if read.isdisjoint(node.outputs):
            continue
        kept.append(node)
        read.update(value for value in (*node.inputs, *node.captured) if value is not None)
        for inner in node.attributes.values():
            if isinstance(inner, Subgraph):
                read |= prune(inner.nodes, inner.outputs)[1]
    return kept[::-1], read


class Writer:
    def __init__(self) -> None:
        self.constants: dict[str, Any] = {}
        self._names: dict[Value, str] = {}
        self._taken = {""}
        self._suffixes: dict[str, Iterator[int]] = defaultdict(lambda: itertools.count(1))

    def unique(self, wish: str) -> str:
        name = wish
        while name in self._taken:
            name = f"{wish}_{next(self._suffixes[wish])}"
        self._taken.add(name)
        return name

    def name(self, value: Value | None) -> str:
        if value is None:
            return ""
        if value not in self._names:
            self._names[value] = self.unique(value.name)
            if value.constant is not None:
                self.constants[self._names[value]] = value.constant
        return self._names[value]

    def graph(self, graph: Subgraph, output_names: Sequence[str] | None = None) -> Any:
        """Without initializers. Inputs and outputs have the first choice of names."""
        inputs = [_value_info(self.name(value), value) for value in graph.inputs]
        nodes = prune(graph.nodes, graph.outputs)[0]
        made = {value for node in nodes for value in node.outputs}
        wishes = output_names or [value.name for value in graph.outputs]
        outputs, copies = [], []
        for value, wish in zip(graph.outputs, wishes):
            name = self.unique(wish)
            if value in made and value not in self._names:
                self._names[value] = name
            else:
                copies.append((value, name))
            outputs.append(_value_info(name, value))
        protos = [self._node(node) for node in nodes]
        protos += [
            helper.make_node("Identity", [self.name(value)], [name], name) for value, name in copies
        ]
        title = "mxnet_converted_model" if output_names else self.unique("subgraph")
        return helper.make_graph(protos, title, inputs, outputs)

    def _node(self, node: Node) -> Any:
        for value in node.captured:
            self.name(value)
        inputs, outputs = (list(map(self.name, side)) for side in (node.inputs, node.outputs))
        name = next(filter(None, outputs))
        proto = helper.make_node(node.kind, inputs, outputs, name, domain=node.domain or None)
        proto.attribute.extend(
            helper.make_attribute(key, self.graph(item)) if isinstance(item, Subgraph) else item
            for key, item in node.attributes.items()
        )
        return proto


def _value_info(name: str, value: Value) -> Any:
    return helper.make_tensor_value_info(name, element_type(value.dtype), value.shape)
