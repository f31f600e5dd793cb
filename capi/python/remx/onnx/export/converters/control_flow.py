"""Loops and conditions, as ONNX's `Loop` and `If`."""

from __future__ import annotations

import json
from collections.abc import Sequence

from ..errors import Unsupported
from ..graph import Node
from ..host import Spec
from ..lengths import Operand
from ..value import Value
from .registry import Call, Ints, converter


def _run(call: Call, index: int, operands: Sequence[Operand]) -> list[Operand]:
    """Exports one of the node's subgraphs."""
    # Imported late: the walk over a symbol needs the converters.
    from ..symbols import export_subgraph

    subgraphs = json.loads(call.description.attrs["__subgraphs__"])
    return export_subgraph(call.graph, subgraphs[index], operands)


def _truth(condition: Sequence[Operand]) -> Value:
    return condition[0].value.cast("bool").reshape([])


def _with_states(
    operands: Sequence[Operand], places: Sequence[int], states: Sequence[Value]
) -> list[Operand]:
    current = dict(zip(places, states))
    return [Operand(current.get(index, it.value), it.example) for index, it in enumerate(operands)]


def _results(rows: Sequence[Value], steps: Sequence[Operand], count: int) -> list[Operand]:
    """`steps` has one row of each."""
    return [
        Operand(it, Spec((count, *shape), dtype)) for it, (_, (shape, dtype)) in zip(rows, steps)
    ]


@converter("_foreach", ignores="num_outputs")
def foreach(
    call: Call,
    *inputs: Value,
    num_out_data: int,
    in_state_locs: Ints,
    in_data_locs: Ints,
    remain_locs: Ints,
) -> list[Operand]:
    places = range(len(in_data_locs), len(in_data_locs) + len(in_state_locs))
    locations = in_data_locs + in_state_locs + remain_locs
    steps: list[Operand] = []

    def step(index: Value, states: list[Value]) -> tuple[list[Value], list[Value]]:
        operands = _with_states(call.operands, places, states)
        for place, (data, (shape, dtype)) in enumerate(operands[: len(in_data_locs)]):
            row = data.take(index if data.rank > 1 else index.unsqueeze(0))
            operands[place] = Operand(row, Spec(shape[1:] or (1,), dtype))
        steps[:] = _run(call, 0, [operands[locations.index(it)] for it in range(len(locations))])
        values = [result.value for result in steps]
        return values[num_out_data:], values[:num_out_data]

    last, rows = call.graph.loop(inputs[0].dim(0), [inputs[place] for place in places], step)
    final = _with_states(call.operands, places, last)
    return _results(rows, steps, call.operands[0].example.shape[0]) + [final[it] for it in places]


@converter("_while_loop", ignores="num_outputs")
def while_loop(
    call: Call,
    *inputs: Value,
    num_out_data: int,
    max_iterations: int,
    cond_input_locs: Ints,
    func_input_locs: Ints,
    func_var_locs: Ints,
) -> list[Operand]:
    places = [func_input_locs[location] for location in func_var_locs]
    steps: list[Operand] = []

    def run(subgraph: int, locations: Ints, states: Sequence[Value]) -> list[Operand]:
        operands = _with_states(call.operands, places, states)
        return _run(call, subgraph, [operands[location] for location in locations])

    def step(index: Value, states: list[Value]) -> tuple[list[Value], list[Value]]:
        steps[:] = run(1, func_input_locs, states)
        if [it.example for it in steps[num_out_data:]] != [
            call.operands[it].example for it in places
        ]:
            raise Unsupported("its variables change their shapes from step to step")
        values = [result.value for result in steps]
        return values[num_out_data:], values[:num_out_data]

    def holds(states: Sequence[Value]) -> Value:
        return _truth(run(0, cond_input_locs, states))

    last, rows = call.graph.loop(max_iterations, [inputs[it] for it in places], step, holds)
    padded = [it.pad([(0, max_iterations - it.dim(0))] + [(0, 0)] * (it.rank - 1)) for it in rows]
    for value in padded:
        value.shape = (max_iterations, *value.shape[1:])
    final = _with_states(call.operands, places, last)
    return _results(padded, steps, max_iterations) + [final[it] for it in places]


@converter("_cond", ignores="num_outputs")
def cond(
    call: Call, *inputs: Value, cond_input_locs: Ints, then_input_locs: Ints, else_input_locs: Ints
) -> list[Operand]:
    graph, branches, results = call.graph, {}, []
    condition = _truth(_run(call, 0, [call.operands[it] for it in cond_input_locs]))
    for index, (name, locations) in enumerate(
        [("then", then_input_locs), ("else", else_input_locs)], 1
    ):
        with graph.subgraph() as branches[f"{name}_branch"]:
            results.append(_run(call, index, [call.operands[it] for it in locations]))
        branches[f"{name}_branch"].outputs = [result.value for result in results[-1]]
    outputs = []
    for (first, example), (second, _) in zip(*results):
        if (first.rank, first.dtype) != (second.rank, second.dtype):
            raise Unsupported("its branches give different ranks or types")
        shape = [own if own == other else None for own, other in zip(first.shape, second.shape)]
        outputs.append(Operand(graph.variable(f"{graph.layer}/If", first.dtype, shape), example))
    graph.nodes.append(Node("If", [condition], [output.value for output in outputs], branches))
    return outputs
