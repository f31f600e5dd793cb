"""Exports one call of an operator: by its converter, as its formula, or as its parts."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from mxnet import MXNetError

from . import formulas
from .converters import Call, find_converter
from .errors import Unsupported
from .graph import Graph
from .host import Description, Spec, describe, evaluate
from .lengths import NO_FIT, Operand, Traces
from .value import Length, Value

# The lengths of an output that its inputs do not decide.
StatedDims = Callable[[int], Sequence[Length]]


class Part(NamedTuple):
    """A call within a body. Values are numbered from the body's inputs on."""

    call: Description
    inputs: list[int]
    outputs: list[int]


class Body(NamedTuple):
    parts: list[Part]
    results: list[int]

    @property
    def wiring(self) -> Any:
        return [(it.call.operator, it.inputs, it.outputs) for it in self.parts], self.results


def export_call(
    graph: Graph, call: Description, operands: Sequence[Operand], stated: StatedDims | None = None
) -> list[Operand]:
    """The first outputs, of which the hidden ones may be missing."""
    if any(spec.dtype == "bfloat16" for spec in (*call.inputs, *call.outputs)):
        raise Unsupported("bfloat16 is not exported: cast the model to float32 or float16")
    values = [operand.value for operand in operands]
    results: Sequence[Any] | None
    if converter := find_converter(call):
        results = converter.convert(Call(graph, call, operands, stated), values)
    elif call.formula:
        results = _export_formula(graph, call, values, stated)
    elif (results := _fold(graph, call, values, stated)) is None:
        results = _export_parts(graph, call, operands, stated)
    # A converter for an operator that reads data chooses the examples itself.
    if chosen := [result for result in results if isinstance(result, Operand)]:
        return chosen
    is_static = not any(None in value.shape for value in values) and stated is None
    return [_conform(it, spec, is_static) for it, spec in zip(results, call.outputs)]


def _conform(value: Value, spec: Spec, is_static: bool) -> Operand:
    if value.rank != len(spec.shape) and set(value.shape + spec.shape) == {1}:
        # Outside NumPy mode a scalar has the shape (1,).
        value = value.reshape(spec.shape)
    pairs = zip(value.shape, spec.shape)
    if value.rank != len(spec.shape) or any(own not in (None, wanted) for own, wanted in pairs):
        raise Unsupported(f"in ONNX it would give the shape {value.shape}, not {spec.shape}")
    if is_static:
        value.shape = spec.shape
    return Operand(value.cast(spec.dtype), spec)


def _export_formula(
    graph: Graph, call: Description, inputs: Sequence[Value], stated: StatedDims | None
) -> list[Value]:
    assert call.formula
    results = formulas.emit(graph, call.formula, inputs, [spec.dtype for spec in call.outputs])
    for index, spec in enumerate(call.outputs):
        shapes = [(1,) * (len(spec.shape) - len(it.shape)) + it.shape for it in call.inputs]
        given = [{1, *lengths} for lengths in zip(*shapes)] or [{1}] * len(spec.shape)
        # The caller may have asked for more than the inputs broadcast to.
        is_larger = any(length not in lengths for length, lengths in zip(spec.shape, given))
        if is_larger or not inputs or results[index].rank < len(spec.shape):
            results[index] = results[index].expand(stated(index) if stated else spec.shape)
    return results


def _fold(
    graph: Graph, call: Description, inputs: Sequence[Value], stated: StatedDims | None
) -> list[Value] | None:
    """Whatever follows from constants alone can be computed here."""
    if not (call.is_deterministic and call.outputs) or any(it.constant is None for it in inputs):
        return None
    if stated and any(isinstance(length, Value) for length in stated(0)):
        return None
    arrays = evaluate(call, [value.constant for value in inputs])
    return arrays and [graph.constant(array, name=graph.layer) for array in arrays]


def is_primitive(call: Description) -> bool:
    return bool(call.formula or find_converter(call))


def with_body(call: Description) -> Description:
    """A kernel's lowering stands in for a body."""
    if call.body or not call.outputs:
        return call
    return describe(call.operator, call.attrs, call.inputs, call.outputs, lower=True)


def flatten(call: Description) -> Body:
    """The body, with each call that has neither converter nor formula replaced by its own."""
    parts: list[Part] = []
    numbers = iter(range(len(call.inputs), 2**62))

    def add(call: Description, inputs: list[int]) -> list[int]:
        body = None if is_primitive(call) else with_body(call).body
        if body is None:
            parts.append(Part(call, inputs, [next(numbers) for _ in call.outputs]))
            return parts[-1].outputs
        places, specs = dict(enumerate(inputs)), [Spec.read(item) for item in body["values"]]
        for inner in body["calls"]:
            read, written = ([specs[it] for it in inner[side]] for side in ("inputs", "outputs"))
            described = describe(inner["operator"], inner["attrs"], read, written)
            made = add(described, [places[index] for index in inner["inputs"]])
            places.update(zip(inner["outputs"], made))
        return [places[index] for index in body["results"]]

    results = add(call, list(range(len(call.inputs))))
    return Body(parts, results[: call.visible])


def _needed(body: Body) -> Iterator[int]:
    """The indices of the parts that lead to a result, from the last."""
    read = set(body.results)
    for index, part in reversed(list(enumerate(body.parts))):
        if not read.isdisjoint(part.outputs):
            read.update(part.inputs)
            yield index


def _export_parts(
    graph: Graph, call: Description, operands: Sequence[Operand], stated: StatedDims | None
) -> list[Value]:
    if with_body(call).body is None:
        raise Unsupported(_why_not(call))
    if not operands and stated and any(isinstance(length, Value) for length in stated(0)):
        raise Unsupported(NO_FIT)

    def trace(specs: list[Spec]) -> tuple[list[Spec], Body]:
        is_example = specs == list(call.inputs)
        return specs, flatten(call if is_example else describe(call.operator, call.attrs, specs))

    try:
        traces = Traces(operands, trace)
    except MXNetError as error:
        raise Unsupported(str(error).strip().splitlines()[-1]) from None
    specs, bodies = traces.traces[0][0], [body for _, body in traces.traces]
    if any(body.wiring != bodies[0].wiring for body in bodies):
        raise Unsupported(NO_FIT)
    made = {index: Operand(operands[index].value, spec) for index, spec in enumerate(specs)}
    for index in sorted(_needed(bodies[0])):
        part, versions = bodies[0].parts[index], [body.parts[index].call for body in bodies]
        inputs = [made[number] for number in part.inputs]
        try:
            results = _export_part(graph, traces, versions, inputs)
        except Unsupported as reason:
            if part.call.operator.startswith("_expression"):
                raise
            raise Unsupported(f"its part {part.call.operator}: {reason}") from None
        made.update(zip(part.outputs, results))
    return [made[number].value for number in bodies[0].results]


def _export_part(
    graph: Graph, traces: Traces[Any], versions: Sequence[Description], inputs: Sequence[Operand]
) -> list[Operand]:
    """`versions` has the part as each trace has it."""
    call = versions[0]

    def stated(output: int) -> Sequence[Length]:
        dims: Sequence[Length] = traces.fit([it.outputs[output].shape for it in versions])
        return dims

    if find_converter(call):
        call = dataclasses.replace(call, params=traces.fit([it.params for it in versions]))
    elif call.formula:
        call = dataclasses.replace(call, formula=traces.fit([it.formula for it in versions]))
    elif any(it.attrs != call.attrs for it in versions):
        raise Unsupported(NO_FIT)
    return export_call(graph, call, inputs, functools.cache(stated) if len(versions) > 1 else None)


def _why_not(call: Description) -> str:
    if call.operator == "Custom" or call.is_users:
        kind = call.attrs.get("op_type", "its kernel")
        return f"{kind} has no converter: add one with MXNetGraph.register"
    return "it has no converter, and is not made of other operators"
