"""Finds a call that an operator accepts, and makes it large enough to time."""

from __future__ import annotations

import math
import time
from dataclasses import replace

import numpy as np

from ..check import guesses
from ..check.call import Array, Call
from ..check.hints import Hints, Range, Shape
from ..check.outcome import NotChecked
from ..check.search import Search, complete_shapes, is_complete
from ..schema import Schema

# Growth ends at this many elements in one array, or when a call takes this many seconds.
MOST_ELEMENTS = 1 << 22
LONGEST = 0.05


def first_call(schema: Schema, hints: Hints, dtype: str | None) -> Call:
    call = next(Search(schema, hints, lambda _: None).calls())
    return call.as_type(dtype) if dtype else call


def call_like(model: Call, schema: Schema, hints: Hints, dtype: str | None) -> Call:
    """A call of another operator, with as many of the same input shapes as it accepts."""
    shapes = [array.shape for array in model.inputs]
    for count in range(len(shapes), 1, -1):
        try:
            return first_call(schema, replace(hints, shapes=shapes[:count]), dtype)
        except NotChecked:
            continue
    return first_call(schema, replace(hints, shapes=shapes[:1]), dtype)


def grown(call: Call, hinted: int) -> Call:
    """Doubles each length of the first input in turn, with all that equal it in the others.

    A length that the operator will not have doubled stays, such as the 4 of a list of boxes.
    """
    start = [array.shape for array in call.inputs]
    factors = {length: 1 for shape in start[: max(hinted, 1)] for length in reversed(shape)}
    growing = list(factors)
    while growing:
        length = growing.pop(0)
        tried = factors | {length: 2 * factors[length]}
        shapes = [tuple(it * tried.get(it, 1) for it in shape) for shape in start]
        if not (larger := _resized(call, shapes)):
            continue
        try:
            seconds = min(_seconds_for(larger) for _ in range(2))
        except Exception:
            continue
        call, factors = larger, tried
        growing.append(length)
        if seconds > LONGEST:
            break
    return call


def _seconds_for(call: Call) -> float:
    arrays, start = call.arrays(), time.perf_counter()
    for output in call.run(arrays):
        output.wait_to_read()
    return time.perf_counter() - start


def _resized(call: Call, shapes: list[Shape]) -> Call | None:
    """The last inputs' shapes, such as those of weights, may have to follow from the first."""
    counts = range(len(shapes), 0, -1)
    ways = (it for n in counts for it in complete_shapes(call.node, shapes[:n], lambda _: None))
    if not (found := next(ways, None)):
        return None
    outputs = filter(is_complete, call.node.infer_shapes(dict(enumerate(found)))[1])
    if max(map(math.prod, [*found, *outputs])) > MOST_ELEMENTS:
        return None
    return replace(call, inputs=list(map(_drawn_like, call.inputs, found, range(len(found)))))


def _drawn_like(array: Array, shape: Shape, seed: int) -> Array:
    values = array.astype(float)
    limits = Range(values.min(), values.max(), whole=not np.any(values % 1))
    return guesses.draw(shape, limits, seed).astype(array.dtype)
