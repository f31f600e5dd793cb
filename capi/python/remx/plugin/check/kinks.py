"""Checks a gradient where formulas branch, and random inputs never fall: at 0 and at ties."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator

import numpy as np

from .call import Array, Call, is_fault
from .gradient import Differences, has_double_precision, heads_for
from .hints import Range
from .outcome import Failed

# A call with changed inputs, what has been done to them, and the input and element to look at.
Point = tuple[Call, str, int, int]


def check(call: Call, points: Iterable[Point], ranges: list[Range]) -> None:
    """A derivative must lie between the one-sided ones. `ranges` are those that hints allow."""
    is_double, count = has_double_precision(call, call.forward()), len(call.node.names)
    for moved, what, index, place in points:
        if all(map(_is_within, moved.inputs[:count], ranges + ranges[-1:] * count)):
            _check_at(moved, what, index, place, is_double)


def _is_within(array: Array, limits: Range) -> bool:
    # The values were drawn in float32.
    slack = 1e-6 * max(abs(limits.low), abs(limits.high))
    return bool(((limits.low - slack <= array) & (array <= limits.high + slack)).all())


def _with_element(array: Array, place: int, value: float) -> Array:
    array = array.copy()
    array.flat[place] = value
    return array


def _thresholds(call: Call) -> list[float]:
    """0, and the real parameters, with which a formula may compare its input."""
    values = [0.0]
    for argument in call.node.schema.arguments:
        if argument.type_info.startswith(("float", "double")):
            default = argument.type_info.partition("default=")[2].strip("'")
            try:
                values.append(float(call.node.params.get(argument.name, default)))
            except ValueError:
                continue
    # Differences cannot tell a small number, such as an epsilon, from 0.
    return [value for value in dict.fromkeys(values) if value == 0 or 0.05 <= abs(value) <= 1e3]


def at_thresholds(call: Call) -> Iterator[Point]:
    # A gradient's call has the head gradients after the named inputs.
    for index, name in enumerate(call.node.names):
        array = call.inputs[index]
        for value in _thresholds(call) if index in call.real_inputs() else ():
            moved = call.with_input(index, _with_element(array, array.size // 2, value))
            yield moved, f"where {name} is {value:g}", index, array.size // 2


def at_ties(call: Call) -> Iterator[Point]:
    names, real = call.node.names, call.real_inputs()
    for index in real[:2]:
        array, name = call.inputs[index], names[index]
        if array.ndim and array.shape[-1] > 1:
            # Only the extremes of a row can matter to a maximum or a minimum.
            row = array.reshape(-1, array.shape[-1])[0]
            for place in (int(row.argmax()), int(row.argmin())):
                neighbour = place ^ 1 if place ^ 1 < len(row) else place - 1
                moved = call.with_input(index, _with_element(array, neighbour, row[place]))
                yield moved, f"where two elements of {name} are equal", index, neighbour
    for pair in itertools.islice(itertools.combinations(real, 2), 3):
        # First elements meet, however the inputs are broadcast.
        first, second = pair
        tied = _with_element(call.inputs[first], 0, call.inputs[second].flat[0])
        for index in pair:
            yield (
                call.with_input(first, tied),
                f"where {names[first]} equals {names[second]}",
                index,
                0,
            )


def _check_at(call: Call, what: str, index: int, place: int, is_double: bool) -> None:
    try:
        outputs = call.forward()
        if not all(np.isfinite(output.astype(float)).all() for output in outputs):
            return
        heads = heads_for(outputs)
        found = call.backward(heads, 0)[index].flat[place]
    except Exception as error:
        if is_fault(error):
            raise Failed(f"{what}: {error}") from None
        # The point lies outside the operator's domain.
        return
    differences = Differences(call, heads, is_double)
    direction = _with_element(np.zeros(call.inputs[index].shape), place, 1)
    estimates = []
    for step in differences.steps:
        sides = differences.both_sides(index, direction, step)
        slack = differences.tolerance * (0.1 + max(map(abs, sides)))
        if not np.isfinite(sides).all() or min(sides) - slack <= found <= max(sides) + slack:
            return
        estimates.append(sides)
    # At a jump or a vertical tangent the quotients grow as the step shrinks.
    if np.allclose(estimates[0], estimates[1], 5e-2, 5 * differences.tolerance):
        left, right = estimates[0]
        at = [int(i) for i in np.unravel_index(place, direction.shape)]
        raise Failed(
            f"{call.gradient_name(index)} at {at}, {what}, is {found:.6g}, but the numeric "
            f"gradient is {left:.4g} from the left and {right:.4g} from the right"
        )
