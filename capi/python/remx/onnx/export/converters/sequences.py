"""Batches of sequences with lengths."""

from __future__ import annotations

from ..value import Value
from .registry import Call, converter


def _steps_and_lengths(data: Value, lengths: Value, axis: int) -> tuple[Value, Value]:
    """In shapes that broadcast to the data's."""
    steps = data.graph.arange(data.dim(axis)).along(axis, data.rank)
    return steps, lengths.cast("int64").along(1 - axis, data.rank)


@converter("SequenceMask", ignores="use_sequence_length")
def mask(
    call: Call, data: Value, lengths: Value | None = None, *, value: float, axis: int
) -> Value:
    if lengths is None:
        return data
    steps, lengths = _steps_and_lengths(data, lengths, axis)
    return (steps < lengths).select(data.widened(), value)


@converter("SequenceLast", ignores="use_sequence_length")
def last(call: Call, data: Value, lengths: Value | None = None, *, axis: int) -> Value:
    if lengths is None:
        return data.take(-1, axis)
    places = [lengths.cast("int64") - 1, call.graph.arange(data.dim(1 - axis))]
    return data.apply("GatherND", call.graph.stack(places[:: -1 if axis else 1], 1))


@converter("SequenceReverse", ignores="use_sequence_length")
def reverse(call: Call, data: Value, lengths: Value | None = None, *, axis: int) -> Value:
    if lengths is None:
        return data.slice(axis, None, None, -1)
    return reversed_within(data, lengths, axis)


def reversed_within(data: Value, lengths: Value, axis: int = 0) -> Value:
    steps, lengths = _steps_and_lengths(data, lengths, axis)
    sources = (steps < lengths).select(lengths - 1 - steps, steps)
    return data.take_along(sources.expand(data.dims), axis)
