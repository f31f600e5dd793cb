"""Finds the operator behind a difference: each of one step runs alone, on stock's operands."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import json
import os
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .job import CallError
from .measures import (
    ROUNDINGS_OF_WEIGHT,
    distance,
    root_mean_square,
    rounding_of,
    values_of,
    within_layer,
)
from .patching import after, around

Node = dict[str, Any]
# Calls beyond this many bytes of operands are left out.
MOST_BYTES = 2 << 30


class Call(NamedTuple):
    node: Node
    inputs: list[Any]


def _run_alone(mx: Any, call: Call) -> list[Any]:
    """The first output, and then each float input's gradient for a seeded head gradient."""
    names = [f"input{index}" for index in range(len(call.inputs))]
    nodes: list[Node] = [{"op": "null", "name": name, "inputs": []} for name in names]
    nodes.append(call.node | {"name": "alone", "inputs": [[i, 0, 0] for i in range(len(names))]})
    graph = {"nodes": nodes, "arg_nodes": list(range(len(names))), "heads": [[len(names), 0, 0]]}
    version = {"mxnet_version": ["int", 10901]}
    if mx.is_np_shape():
        version["is_np_shape"] = ["int", 1]
    symbol = mx.sym.load_json(json.dumps(graph | {"attrs": version}))
    arrays = {name: mx.nd.array(it, dtype=it.dtype) for name, it in zip(names, call.inputs)}
    arguments = {name: arrays[name] for name in symbol.list_arguments()}
    states = {name: arrays[name] for name in symbol.list_auxiliary_states()}
    floats = {name: it for name, it in arguments.items() if np.dtype(it.dtype).kind == "f"}
    gradients = {name: it.zeros_like() for name, it in floats.items()}
    executor = symbol.bind(mx.cpu(), arguments, gradients, aux_states=states)
    mx.random.seed(0)
    output = executor.forward(is_train=True)[0].asnumpy()
    head = mx.nd.array(np.random.default_rng(0).normal(size=output.shape), dtype=output.dtype)
    # Not the executor's method, whose hook would take this for a pass of the script's.
    handles = mx.base.c_handle_array([head])
    mx.base.check_call(mx.base._LIB.MXExecutorBackwardEx(executor.handle, 1, handles, 1))
    return [output, *(gradient.asnumpy() for gradient in gradients.values())]


class Capture:
    """Keeps the recorded calls while `is_wanted`. Of those that are alike, it runs the first."""

    def __init__(self, mx: Any, is_wanted: Callable[[], bool]) -> None:
        self._mx, self._is_wanted, self._bytes = mx, is_wanted, 0
        self._calls: dict[str, Call] = {}
        self._sequence: list[tuple[str, str]] = []
        # These wait for the end, since running a graph again would draw random numbers.
        self._additions: list[Callable[[], None]] = []
        self._blocks, self._symbols = ["the script"], dict[int, Any]()
        around(mx.gluon.Block, "__call__", self._enter)
        around(mx.nd.register, "_imperative_invoke", self._invoke)
        after(mx.nd.CachedOp, "__init__", lambda op, it, *_: self._symbols.update({id(op): it}))
        after(mx.nd.CachedOp, "__call__", self._call_graph)
        after(mx.executor.Executor, "backward", self._run_executor)

    def _enter(self, original: Any, block: Any, /, *args: Any, **options: Any) -> Any:
        self._blocks.append(block.name)
        try:
            return original(block, *args, **options)
        finally:
            self._blocks.pop()

    def _is_recording(self) -> bool:
        return bool(self._mx.autograd.is_recording()) and self._is_wanted()

    def _invoke(self, original: Any, handle: int, inputs: Any, *args: Any) -> Any:
        if self._is_recording():
            name, (keys, values, *_) = ctypes.c_char_p(), args
            describe = self._mx.base._LIB.MXSymbolGetAtomicSymbolName
            describe(ctypes.c_void_p(handle), ctypes.byref(name))
            attributes = {key: str(value) for key, value in zip(keys, values)}
            node = {"op": (name.value or b"").decode(), "attrs": attributes}
            self._later(
                functools.partial(self._add, self._blocks[-1], node), dict(enumerate(inputs))
            )
        return original(handle, inputs, *args)

    def _call_graph(self, op: Any, /, *inputs: Any, **_: Any) -> None:
        if self._is_recording():
            symbol = self._symbols[id(op)].as_nd_ndarray()
            self._later(
                functools.partial(self._add_graph, symbol), dict(zip(symbol.list_inputs(), inputs))
            )

    def _run_executor(self, executor: Any, /, *_: Any, **__: Any) -> None:
        if self._is_wanted():
            self._later(
                functools.partial(self._add_graph, executor._symbol),
                executor.arg_dict | executor.aux_dict,
            )

    def _later(self, add: Callable[[dict[Any, Any]], None], arrays: dict[Any, Any]) -> None:
        if self._bytes < MOST_BYTES:
            values = {name: array.asnumpy() for name, array in arrays.items()}
            self._bytes += sum(array.nbytes for array in values.values())
            self._additions.append(lambda: add(values))

    def _add_graph(self, symbol: Any, arrays: dict[str, Any]) -> None:
        mx, internals = self._mx, symbol.get_internals()
        graph = json.loads(internals.tojson())
        copies = {name: mx.nd.array(it, dtype=it.dtype) for name, it in arrays.items()}
        states = {name: copies.pop(name) for name in symbol.list_auxiliary_states()}
        outputs = internals.bind(mx.cpu(), copies, aux_states=states).forward(is_train=True)
        values = {(node, port): it for (node, port, *_), it in zip(graph["heads"], outputs)}
        for node in graph["nodes"]:
            inputs = [values.get((source, port)) for source, port, *_ in node["inputs"]]
            if node["op"] != "null" and all(it is not None for it in inputs):
                own = {key: node[key] for key in ("op", "attrs", "subgraphs") if key in node}
                self._add(node["name"].removesuffix("_fwd"), own, dict(enumerate(inputs)))

    def _add(self, layer: str, node: Node, operands: dict[int, Any]) -> None:
        inputs = list(operands.values())
        kind = json.dumps([node, [(it.shape, str(it.dtype)) for it in inputs]], sort_keys=True)
        self._calls.setdefault(kind, Call(node, inputs))
        self._sequence.append((layer, kind))

    def save(self, path: Path) -> None:
        os.environ["MXNET_SUBGRAPH_BACKEND"], self._is_wanted = "NONE", lambda: False
        for add in self._additions:
            with contextlib.suppress(self._mx.MXNetError, ValueError, TypeError):
                add()
        with open(path, "wb") as file:
            pickle.dump(self._sequence, file)
            for kind, (node, inputs) in self._calls.items():
                # Some operators have no gradient, or run only eagerly.
                with contextlib.suppress(self._mx.MXNetError, ValueError, TypeError):
                    call = Call(node, list(map(values_of, inputs)))
                    pickle.dump((kind, call, _run_alone(self._mx, call)), file)
                    file.flush()


def _errors(results: list[Any], expected: list[Any]) -> tuple[float, float]:
    def error(got: Any, wanted: Any, largest: float) -> float:
        size = root_mean_square(wanted) * max(1, ROUNDINGS_OF_WEIGHT * rounding_of(wanted))
        return distance(got, wanted) / max(within_layer(size, largest), 1e-30)

    largest = max(map(root_mean_square, expected[1:]), default=0)
    gradients = [error(got, wanted, largest) for got, wanted in zip(results[1:], expected[1:])]
    return error(results[0], expected[0], 0), max(gradients, default=0)


def replay(mx: Any, path: Path) -> list[CallError]:
    """In the order of the forward pass."""
    found = {}
    with open(path, "rb") as file:
        sequence = pickle.load(file)
        while file.peek(1):
            kind, call, expected = pickle.load(file)
            with contextlib.suppress(mx.MXNetError, ValueError, TypeError):
                found[kind] = (call.node["op"], *_errors(_run_alone(mx, call), expected))
    return [CallError(layer, *found[kind]) for layer, kind in sequence if kind in found]
