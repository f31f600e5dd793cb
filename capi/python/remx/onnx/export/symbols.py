"""Walks a symbol's nodes, and collects all that cannot be exported."""

from __future__ import annotations

import contextlib
import functools
import json
import logging
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import mxnet as mx
import numpy as np

from ...errors import last_line
from .calls import StatedDims, export_call
from .errors import Unsupported
from .graph import Graph
from .host import Description, Spec, describe, refusals
from .lengths import Operand, Traces
from .user_converters import UserConverters
from .value import Length

Json = dict[str, Any]
# In prediction these do not read their second input.
WITH_LABEL = {
    "SoftmaxOutput", "LinearRegressionOutput", "LogisticRegressionOutput", "MAERegressionOutput",
    "SVMOutput",
}  # fmt: skip


class Failure(NamedTuple):
    layer: str
    operator: str
    reason: str


class Failures(Unsupported):
    def __init__(self, failures: list[Failure]) -> None:
        super().__init__("; ".join("{} ({}): {}".format(*failure) for failure in failures))
        self.failures = failures


def read_entries(node: Json) -> list[tuple[int, int]]:
    """The node and the output that each input comes from. The data stands in for a label."""
    entries = [(source, output) for source, output, *_ in node["inputs"]]
    return entries[:1] * 2 if node["op"] in WITH_LABEL else entries


def needed_nodes(symbol: Json) -> set[int]:
    """All but those that only lead to a label."""
    needed = {head[0] for head in symbol["heads"]}
    for index, node in reversed(list(enumerate(symbol["nodes"]))):
        if index in needed:
            needed.update(source for source, _ in read_entries(node))
    return needed


def export_subgraph(graph: Graph, symbol: Json, operands: Sequence[Operand]) -> list[Operand]:
    indices = [index for index, node in enumerate(symbol["nodes"]) if node["op"] == "null"]
    outer = graph.layer
    try:
        return Walk(graph, symbol, dict(zip(indices, operands))).run()
    finally:
        graph.layer = outer


class Walk:
    def __init__(self, graph: Graph, symbol: Json, variables: dict[int, Operand]) -> None:
        """`variables` is by the index of the node, and may lack those that are not needed."""
        self._graph, self._symbol, self._variables = graph, symbol, variables
        self._results = {index: [operand] for index, operand in variables.items()}
        self._users = UserConverters(graph, symbol["nodes"], self._results)
        self._failures: list[Failure] = []

    def run(self, verbose: bool = False) -> list[Operand]:
        for index in sorted(needed_nodes(self._symbol) - set(self._variables)):
            node = self._symbol["nodes"][index]
            if verbose:
                logging.info(
                    "Converting idx: %d, op: %s, name: %s", index, node["op"], node["name"]
                )
            # Nothing can be said about what follows a failed operator whose shapes depend on data.
            if all(self._results.get(source) for source, _ in read_entries(node)):
                self._results[index] = self._export(index, node)
        if self._failures:
            raise Failures(self._failures)
        return [self._results[source][output] for source, output, *_ in self._symbol["heads"]]

    def _export(self, index: int, node: Json) -> list[Operand]:
        graph, name = self._graph, node["name"]
        operands = [self._results[source][output] for source, output in read_entries(node)]
        graph.layer, first_node, call = name, len(graph.nodes), None
        try:
            call, stated = self._describe(index, node, operands)
            if self._users.has(node["op"]):
                return self._users.convert(index, call, operands)
            results = export_call(graph, call, operands[: len(call.inputs)], stated)[: call.visible]
        except Failures as inner:
            self._failures += [it._replace(layer=f"{name}/{it.layer}") for it in inner.failures]
        except Unsupported as reason:
            self._failures.append(Failure(name, node["op"], str(reason)))
        else:
            made = {value for new in graph.nodes[first_node:] for value in new.outputs}
            for number, (value, _) in enumerate(results):
                if value in made:
                    value.name = name if len(results) == 1 else f"{name}{number}"
            return results
        # Stand-ins let the walk go on, to find the other failures.
        specs = (
            [it._replace(dtype=it.dtype.replace("bfloat16", "float32")) for it in call.outputs]
            if call
            else []
        )
        return [Operand(graph.variable(name, it.dtype, it.shape), it) for it in specs]

    def _describe(
        self, index: int, node: Json, operands: Sequence[Operand]
    ) -> tuple[Description, StatedDims | None]:
        operator, attrs = node["op"], node.get("attrs", {})
        specs = [operand.example for operand in operands]
        if operator == "SVMOutput":
            operator, attrs, specs = "_copy", {}, specs[:1]
        if "subgraphs" in node:
            attrs = attrs | {"__subgraphs__": json.dumps(node["subgraphs"])}
        # The shape of a recurrent layer's first state, for one, follows only from its use.
        is_open = operator == "Reshape" and "shape" not in attrs and "target_shape" not in attrs
        try:
            if not (is_open or operator == "_zeros_without_dtype"):
                with contextlib.suppress(*([] if operands else [mx.MXNetError])):
                    return describe(operator, attrs, specs), None
            call = describe(operator, attrs, specs, self._inferred(index))
        except mx.MXNetError as error:
            if self._failures:
                raise Unsupported(last_line(error)) from None
            raise mx.MXNetError(
                f"cannot export the layer {node['name']}: {last_line(error)}"
            ) from None
        return call, functools.partial(self._inferred_dims, index)

    @functools.cached_property
    def _every_node(self) -> Any:
        """A symbol with the first output of each node. Nodes are named by their indices."""
        nodes = [node | {"name": str(index)} for index, node in enumerate(self._symbol["nodes"])]
        heads = [[index, 0, 0] for index in range(len(nodes))]
        return mx.sym.load_json(json.dumps(self._symbol | {"nodes": nodes, "heads": heads}))

    def _infer_shapes(self, specs: Sequence[Spec]) -> list[Any]:
        shapes = {str(index): spec.shape for index, spec in zip(self._variables, specs)}
        with refusals(), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return list(self._every_node.infer_shape_partial(**shapes)[1])

    @functools.cached_property
    def _examples(self) -> list[tuple[Any, Any]]:
        specs = {str(index): operand.example for index, operand in self._variables.items()}
        types = {name: np.dtype(spec.dtype) for name, spec in specs.items()}
        found = self._every_node.infer_type_partial(**types)[1]
        return list(zip(self._infer_shapes(list(specs.values())), found))

    def _inferred(self, index: int) -> list[Spec]:
        """Of a node's first output, if the whole symbol decides that."""
        shape, dtype = self._examples[index]
        unknown = -1 if mx.is_np_shape() else 0
        if shape is None or unknown in shape or (shape == () and not mx.is_np_shape()):
            return []
        return [Spec(tuple(shape), np.dtype(dtype or "float32").name)]

    @functools.cached_property
    def _traces(self) -> Traces[list[Any]]:
        return Traces(list(self._variables.values()), self._infer_shapes)

    def _inferred_dims(self, index: int, output: int) -> Sequence[Length]:
        dims: Sequence[Length] = self._traces.fit([it[index] for it in self._traces.traces])
        return dims
