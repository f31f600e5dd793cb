"""Converts nodes one after another: each is folded, converted or expanded."""

from __future__ import annotations

import dataclasses
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import mxnet as mx
import onnx

from . import functions
from .folding import FOLDS, fold
from .inference import infer
from .node import Node, read_tensor
from .operators import CONVERTERS
from .tensor import Tensor
from .variables import Variables

ONNX_DOMAINS = ("", "ai.onnx")
_OPERATORS = {*CONVERTERS, *FOLDS, "If"}
_MAX_CALL_DEPTH = 32


@contextmanager
def naming(what: str) -> Iterator[None]:
    try:
        yield
    except NotImplementedError as error:
        raise NotImplementedError(f"cannot import {what}: {error}") from None
    except (ValueError, LookupError, TypeError, ArithmeticError, mx.base.MXNetError) as error:
        raise ValueError(f"cannot import {what}: {error}") from error


def initializers(graph: Any) -> dict[str, Tensor]:
    if graph.sparse_initializer:
        raise NotImplementedError("sparse initializers cannot be imported")
    tensors = {}
    for proto in graph.initializer:
        with naming(f"initializer {proto.name!r}"):
            tensor = tensors[proto.name] = Tensor.known(proto.name, read_tensor(proto))
        tensor.is_weight = tensor.is_float and tensor.rank > 0
    return tensors


def _label(proto: Any) -> str:
    return str(proto.name.strip() or next(iter(proto.output), ""))


def opset_of(imports: Iterable[Any], default: int = 1) -> int:
    return next((entry.version for entry in imports if entry.domain in ONNX_DOMAINS), default)


def _schema(proto: Any, opset: int) -> Any:
    try:
        return onnx.defs.get_schema(proto.op_type, opset) if proto.domain in ONNX_DOMAINS else None
    except onnx.defs.SchemaError:
        return None


def _names_read(node: Any) -> Iterator[str]:
    """A branch may read any name around it."""
    yield from node.input
    for branch in (attribute.g for attribute in node.attribute if attribute.HasField("g")):
        yield from (output.name for output in branch.output)
        for inner in branch.node:
            yield from _names_read(inner)


def _live(nodes: Sequence[Any], outputs: Iterable[str]) -> tuple[list[Any], set[str]]:
    """The nodes that lead to the outputs, and the names that those read."""
    live, needed = [], set(outputs)
    for node in reversed(nodes):
        if any(name and name in needed for name in node.output):
            live.append(node)
            needed.update(_names_read(node))
    return live[::-1], needed - {""}


class Graph:
    def __init__(self, variables: Variables, local_functions: Iterable[Any]) -> None:
        self.variables = variables
        self._functions = {(f.domain, f.name, f.overload): f for f in local_functions}
        self._depth = 0

    def run(
        self, nodes: Sequence[Any], opset: int, given: Mapping[str, Any], outputs: Sequence[str]
    ) -> list[Tensor]:
        nodes, needed = _live(nodes, outputs)
        self._refuse_unknown_operators(nodes, opset)
        scope: ChainMap[str, Any] = ChainMap({"": None}, given)  # type: ignore[arg-type]

        def find(name: str) -> Any:
            if name not in scope:
                raise ValueError(f"nothing before it gives {name!r}")
            return scope[name]

        for proto in nodes:
            with naming(f"node {_label(proto)!r} ({proto.op_type})"):
                wanted = {index for index, name in enumerate(proto.output) if name in needed}
                inputs = list(map(find, proto.input))
                if proto.op_type == "If" and proto.domain in ONNX_DOMAINS:
                    results = self._take_branch(proto, opset, inputs[0], scope)
                else:
                    results = self._convert(proto, opset, inputs, wanted)
                scope.update((proto.output[index], results[index]) for index in wanted)
        with naming("the graph's output"):
            return list(map(find, outputs))

    def _local_function(self, proto: Any) -> Any:
        return self._functions.get((proto.domain, proto.op_type, proto.overload))

    def _refuse_unknown_operators(self, nodes: Sequence[Any], opset: int) -> None:
        unknown: dict[str, str] = {}
        for proto in nodes:
            is_onnx = proto.domain in ONNX_DOMAINS
            if not (
                (is_onnx and proto.op_type in _OPERATORS)
                or self._local_function(proto)
                or functions.has_definition(_schema(proto, opset))
            ):
                op = proto.op_type if is_onnx else f"{proto.domain}.{proto.op_type}"
                unknown.setdefault(op, _label(proto))
        if unknown:
            listed = ", ".join(f"{op} (node {label!r})" for op, label in unknown.items())
            raise NotImplementedError(f"these ONNX operators cannot be imported: {listed}")

    def _convert(
        self, proto: Any, opset: int, inputs: list[Tensor | None], needed: set[int]
    ) -> Mapping[int, Tensor]:
        if function := self._local_function(proto):
            return self._call(function, proto, opset, inputs, needed)
        schema = _schema(proto, opset)
        node = Node(proto, schema, opset, inputs, self.variables)
        node.outputs, node.needed = infer(proto, schema, opset, inputs), needed
        if not fold(node, inputs):
            with mx.name.Prefix(f"{_label(proto)}_"):
                symbols = CONVERTERS[node.op](node) if node.op in CONVERTERS else None
            if symbols is None:
                declared = schema.attributes
                node.ignore(*declared, *range(len(inputs)))
                node.check_all_is_read()
                function = functions.definition(proto, schema, opset, inputs)
                return self._call(function, proto, opset, inputs, needed)
            self._adopt(node, symbols if isinstance(symbols, list) else [symbols], inputs)
        node.check_all_is_read()
        return dict(enumerate(node.outputs))

    def _adopt(self, node: Node, symbols: list[Any], inputs: list[Tensor | None]) -> None:
        given = [tensor for tensor in inputs if tensor is not None]
        for index in node.needed:
            output = node.outputs[index]
            if index >= len(symbols):
                raise NotImplementedError(f"its output {index}, {output.name!r}, is not supported")
            if 0 in (output.shape or ()):
                raise NotImplementedError(
                    f"{output.name!r} is empty, and MXNet's symbols cannot be"
                )
            output.symbol = symbols[index]
            output.is_weight = any(tensor.is_weight for tensor in given) and all(
                tensor.is_weight or tensor.is_constant for tensor in given
            )
        # Users find a layer's output by the node's name.
        last = symbols[0]
        is_new = all(last is not tensor.symbol for tensor in given)
        if node.proto.name.strip() and is_new and len(symbols) == 1:
            last._set_attr(name=_label(node.proto))

    def _take_branch(
        self, proto: Any, opset: int, condition: Tensor, scope: Mapping[str, Any]
    ) -> Mapping[int, Tensor]:
        if not condition.is_constant:
            raise NotImplementedError("its condition must be known at import")
        name = "then_branch" if condition.contents.item() else "else_branch"
        branch = {attribute.name: attribute.g for attribute in proto.attribute}[name]
        scope = ChainMap(initializers(branch), scope)  # type: ignore[arg-type]
        outputs = [output.name for output in branch.output]
        return dict(enumerate(self.run(branch.node, opset, scope, outputs)))

    def _call(
        self, function: Any, proto: Any, opset: int, inputs: list[Tensor | None], needed: set[int]
    ) -> Mapping[int, Tensor]:
        if self._depth == _MAX_CALL_DEPTH:
            raise ValueError(f"functions nest more than {_MAX_CALL_DEPTH} deep")
        given = {**dict.fromkeys(function.input), **dict(zip(function.input, inputs))}
        body = functions.body_of(function, proto, _label(proto))
        outputs = [function.output[index] for index in sorted(needed)]
        self._depth += 1
        results = self.run(body, opset_of(function.opset_import, opset), given, outputs)
        self._depth -= 1
        return {
            index: dataclasses.replace(tensor, name=proto.output[index])
            for index, tensor in zip(sorted(needed), results)
        }
