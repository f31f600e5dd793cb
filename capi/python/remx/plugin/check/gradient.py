"""Compares an operator's gradient with differences of its results."""

import numpy as np

from .call import Array, Call, Gradients, is_fault, is_float, require_same, same
from .outcome import Failed, NotApplicable, NotChecked
from .pairing import zip_equal

# What a buffer holds before the operator writes it.
STALE = 77.0
MAX_ELEMENTS = 256


def heads_for(outputs: list[Array], seed: int = 0) -> list[Array]:
    """Small binary fractions, which every float type holds exactly. Integers get zeros."""
    generator = np.random.default_rng(seed)
    return [np.asarray(generator.integers(32, 96, o.shape) / 64 * is_float(o)) for o in outputs]


def analytic(call: Call) -> tuple[list[Array], Gradients]:
    outputs = call.forward()
    if not call.differentiable_inputs() or not any(map(is_float, outputs)):
        raise NotApplicable("it maps no float input to a float output")
    heads = heads_for(outputs)
    try:
        return heads, call.backward(heads, STALE)
    except Exception as error:
        if str(error).endswith("has no gradient"):
            raise NotApplicable(str(error).rpartition(": ")[2]) from None
        raise


def check(call: Call) -> None:
    narrow_heads, narrow = analytic(call)
    if not call.is_repeatable:
        raise NotChecked("its results differ between equal calls")
    if call.is_random and not any(gradient.any() for gradient in narrow.values()):
        raise NotApplicable("it is a sampler, whose gradient is zero")
    real = call.real_inputs()
    if not real and not any(gradient.any() for gradient in narrow.values()):
        raise NotApplicable("its inputs are indices or counts, whose gradient is zero")
    wide = widened(call)
    outputs = wide.forward()
    is_double = has_double_precision(wide, outputs)
    heads, gradients = (narrow_heads, narrow) if wide is call else analytic(wide)
    differences = Differences(wide, heads, is_double)
    try:
        compared = [differences.compare(index, gradients[index]) for index in real]
    except Failed as failure:
        raise Failed(f"{failure}{_diagnosis(wide, outputs, gradients)}") from None
    if not any(compared):
        raise NotChecked("its inputs are whole numbers, or it is not smooth there")
    # A backend may have a kernel of its own for float32.
    for index in () if call.is_random else narrow.keys() & gradients.keys():
        what = call.gradient_name(index)
        require_same(what, (narrow[index], "in float32"), (gradients[index], "in float64"))


def widened(call: Call) -> Call:
    try:
        wide = call.as_type("float64")
        wide.forward()
    except Exception as error:
        if is_fault(error):
            raise
        return call
    return wide


def has_double_precision(call: Call, outputs: list[Array]) -> bool:
    """Whether all its floats are float64. Any that is narrower than float32 ends the check."""
    width = min(a.itemsize for a in [*outputs, *call.inputs] if is_float(a))
    if width < 4:
        raise NotChecked("float16 is too coarse for a numeric gradient")
    return width == 8


def _diagnosis(call: Call, outputs: list[Array], gradients: Gradients) -> str:
    option = f"--not-derivative {call.node.schema.name}"
    advice = f"If that is meant, declare not_derivative, or pass {option}."
    if not any(gradient.any() for gradient in gradients.values()):
        return f"\nThe gradient is zero everywhere. {advice}"
    others = call.backward(heads_for(outputs, seed=1), STALE)
    if all(map(same, gradients.values(), others.values())):
        return f"\nThe gradient ignores the head gradient, as only a loss layer should. {advice}"
    return ""


class Differences:
    """Difference quotients of the sum of the outputs, weighted by the heads."""

    def __init__(self, call: Call, heads: list[Array], is_double: bool) -> None:
        self.call, self.heads, self.is_double = call, heads, is_double
        self.centre = call.forward()
        # The longer step of float64 serves an operator that rounds to float32 inside.
        self.steps, self.tolerance = ((1e-6, 1e-3), 1e-3) if is_double else ((1e-2, 1e-3), 2e-2)

    def compare(self, index: int, gradient: Array) -> bool:
        """Whether anything could be compared. Kinks and jumps are passed over."""
        generator = np.random.default_rng(index)
        if self.is_double:
            # One random direction covers every element. Only a mismatch needs a closer look.
            direction = generator.choice([-1, 1], gradient.shape) * generator.uniform(
                0.5, 1, gradient.shape
            )
            numeric = np.mean(self.both_sides(index, direction, 1e-6))
            if np.isclose(numeric, np.sum(gradient * direction), 1e-6, 1e-7):
                return True
        places = sorted(generator.permutation(gradient.size)[:MAX_ELEMENTS])
        return sum(self._compare_at(index, gradient, place) for place in places) > 0

    def _compare_at(self, index: int, gradient: Array, place: int) -> bool:
        direction = np.zeros(gradient.shape)
        direction.flat[place] = 1
        found, numeric = gradient.flat[place], None
        for step in self.steps:
            left, right = self.both_sides(index, direction, step)
            if np.isclose(found, (left + right) / 2, self.tolerance, self.tolerance / 10):
                return True
            if numeric is None and np.isclose(left, right, 5e-2, self.tolerance):
                numeric = (left + right) / 2
        if numeric is None:
            return False
        at = [int(i) for i in np.unravel_index(place, gradient.shape)]
        raise Failed(
            f"{self.call.gradient_name(index)} at {at} is {found:.6g}, "
            f"but the numeric gradient is {numeric:.6g}"
        )

    def both_sides(self, index: int, direction: Array, step: float) -> tuple[float, float]:
        return self._quotient(index, direction, -step), self._quotient(index, direction, step)

    def _quotient(self, index: int, direction: Array, step: float) -> float:
        start = self.call.inputs[index]
        moved = self.call.with_input(index, (start + step * direction).astype(start.dtype))
        try:
            outputs = moved.forward()
        except Exception as error:
            if is_fault(error):
                raise
            # The step left the operator's domain.
            return np.nan
        terms = zip_equal(outputs, self.centre, self.heads)
        return sum(float(np.sum((a.astype(float) - b) * head)) for a, b, head in terms) / step
