"""The fused recurrent layers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..value import Value
from .registry import Call, converter
from .sequences import reversed_within

# ONNX's operator, and where each of its gates is in MXNet's order.
_MODES = {
    "lstm": ("LSTM", [0, 3, 1, 2]),
    "gru": ("GRU", [1, 0, 2]),
    "rnn_tanh": ("RNN", [0]),
    "rnn_relu": ("RNN", [0]),
}


@dataclass
class _Weights:
    """Of one layer in one direction."""

    input: Value
    recurrent: Value
    projection: Value | None
    biases: list[Value]


@converter("RNN", ignores="p state_outputs")
def recurrent(
    call: Call,
    data: Value,
    parameters: Value,
    *rest: Value,
    state_size: int,
    num_layers: int,
    bidirectional: bool,
    mode: str,
    projection_size: int | None,
    lstm_state_clip_min: float | None,
    lstm_state_clip_max: float | None,
    lstm_state_clip_nan: bool,
    use_sequence_length: bool,
) -> list[Value]:
    graph, directions = call.graph, 1 + bidirectional
    states = [state.widened() for state in rest[: 1 + (mode == "lstm")]]
    lengths = rest[-1].cast("int32") if use_sequence_length else None
    features = call.operands[0].example.shape[2]
    shape = _Shape(
        features, state_size, projection_size, len(_MODES[mode][1]), num_layers, directions
    )
    weights = shape.unpack(parameters.widened())
    clip = (lstm_state_clip_min, lstm_state_clip_max, lstm_state_clip_nan)
    data, last = data.widened(), []
    for first in range(0, len(weights), directions):
        own = weights[first : first + directions]
        initial = [state.slice(0, first, first + directions) for state in states]
        if projection_size or lstm_state_clip_min is not None:
            data, *final = _looped_lstm(data, own, initial, lengths, clip)
        elif lengths is not None and None in data.shape[:2]:
            data, *final = _padded_layer(mode, data, own, initial, lengths)
        else:
            data, *final = _native_layer(mode, data, own, initial, lengths)
        last.append(final)
    return [data, *(graph.concat(layers, 0) for layers in zip(*last))]


class _Shape(NamedTuple):
    features: int
    size: int
    projection: int | None
    gates: int
    layers: int
    directions: int

    def unpack(self, parameters: Value) -> list[_Weights]:
        start, rows, width = 0, self.gates * self.size, self.projection or self.size

        def cut(*dims: int) -> Value:
            nonlocal start
            start += math.prod(dims)
            return parameters.slice(0, start - math.prod(dims), start).reshape(dims)

        inputs = [self.features] + [self.directions * width] * (self.layers - 1)
        matrices = [
            (
                cut(rows, columns),
                cut(rows, width),
                cut(width, self.size) if self.projection else None,
            )
            for columns in inputs
            for _ in range(self.directions)
        ]
        return [_Weights(*own, [cut(rows), cut(rows)]) for own in matrices]


def _native_layer(
    mode: str,
    data: Value,
    weights: Sequence[_Weights],
    initial: Sequence[Value],
    lengths: Value | None,
) -> list[Value]:
    graph, (kind, order), size = data.graph, _MODES[mode], weights[0].recurrent.dim(1)

    def reordered(*arrays: Value) -> Value:
        gates = [it.slice(0, gate * size, (gate + 1) * size) for it in arrays for gate in order]
        return graph.concat(gates, 0)

    by_direction = [
        (reordered(it.input), reordered(it.recurrent), reordered(*it.biases)) for it in weights
    ]
    operands = [graph.stack(arrays, 0) for arrays in zip(*by_direction)]
    attributes = {"hidden_size": size, "direction": "bidirectional" if weights[1:] else "forward"}
    if kind == "GRU":
        attributes["linear_before_reset"] = 1
    if kind == "RNN":
        attributes["activations"] = [mode.removeprefix("rnn_").title()] * len(weights)
    out, *final = graph.ops(
        kind, [data, *operands, lengths, *initial], 1 + len(initial), attributes
    )
    out = out.transpose(0, 2, 1, 3).reshape([*data.dims[:2], len(weights) * size])
    if lengths is None:
        return [out, *final]
    # ONNX leaves open what the padding holds, and what state an empty sequence leaves.
    is_step = graph.arange(data.dim(0), "int32").along(0, 3) < lengths.along(1, 3)
    has_steps = lengths.along(1, 3) > 0
    return [is_step.select(out, 0), *map(has_steps.select, final, initial)]


def _padded_layer(
    mode: str, data: Value, weights: Sequence[_Weights], initial: Sequence[Value], lengths: Value
) -> list[Value]:
    """Runs forwards through the padding too: with dynamic shapes, OpenVINO ignores the lengths."""
    graph, sweeps = data.graph, []
    is_step = graph.arange(data.dim(0), "int32").along(0, 3) < lengths.along(1, 3)
    data = is_step.select(data, 0)
    if mode == "lstm":
        # One more feature marks the padding. It shuts the input gate and opens the forget gate,
        # so the last cell state is that of the last real step.
        data = graph.concat([data, (~is_step).cast(data.dtype)], 2)
        column = np.repeat([[-1e4], [1e4], [0], [0]], weights[0].recurrent.dim(1), 0)
        weights = [
            replace(it, input=graph.concat([it.input, graph.constant(column, data.dtype)], 1))
            for it in weights
        ]
    ends = graph.stack([lengths.cast("int64"), graph.arange(data.dim(1))], 1)
    for index, own in enumerate(weights):
        states = [state.slice(0, index, index + 1) for state in initial]
        steps = reversed_within(data, lengths) if index else data
        out, _, *cell = _native_layer(mode, steps, [own], states, None)
        last = graph.concat([states[0], out], 0).apply("GatherND", ends).unsqueeze(0)
        sweeps.append(
            [is_step.select(reversed_within(out, lengths) if index else out, 0), last, *cell]
        )
    outputs, *final = zip(*sweeps)
    return [graph.concat(outputs, 2), *(graph.concat(states, 0) for states in final)]


def _looped_lstm(
    data: Value,
    weights: Sequence[_Weights],
    initial: Sequence[Value],
    lengths: Value | None,
    clip: tuple[Any, Any, bool],
) -> list[Value]:
    """ONNX's LSTM has no projection, and does not clip its cell."""
    sweeps = [
        _lstm_sweep(data, own, [state.take(index) for state in initial], lengths, clip, index > 0)
        for index, own in enumerate(weights)
    ]
    outputs, *final = zip(*sweeps)
    return [data.graph.concat(outputs, 2), *(data.graph.stack(states, 0) for states in final)]


def _lstm_sweep(
    data: Value,
    weights: _Weights,
    initial: Sequence[Value],
    lengths: Value | None,
    clip: tuple[Any, Any, bool],
    is_reversed: bool,
) -> list[Value]:
    graph, count, (low, high, clips_nan) = data.graph, data.dim(0), clip
    shares = data.apply("MatMul", weights.input.transpose(1, 0)) + sum(weights.biases)

    def step(index: Value, states: list[Value]) -> tuple[list[Value], list[Value]]:
        time = count - 1 - index if is_reversed else index
        sums = shares.take(time) + states[0].apply("Gemm", weights.recurrent, transB=1)
        admit, forget, candidate, emit = graph.ops("Split", [sums], 4, {"axis": 1})
        cell = forget.apply("Sigmoid") * states[1] + admit.apply("Sigmoid") * candidate.apply(
            "Tanh"
        )
        if low is not None:
            cell = (cell.apply("IsNaN").select(low, cell) if clips_nan else cell).clip(low, high)
        state = emit.apply("Sigmoid") * cell.apply("Tanh")
        if weights.projection is not None:
            state = state.apply("Gemm", weights.projection, transB=1)
        if lengths is None:
            return [state, cell], [state]
        is_step = lengths.unsqueeze(1) > time
        return list(map(is_step.select, [state, cell], states)), [is_step.select(state, 0)]

    final, [out] = graph.loop(count, initial, step)
    return [out.slice(0, None, None, -1) if is_reversed else out, *final]
