"""Tells a real difference from rounding.

In lockstep every step starts from stock's weights, so rounding cannot pile up. Within a step it
can still tip a ReLU or a maximum, and so change a gradient by percents. The gauge shows how much
of that the model has on stock alone.
"""

from __future__ import annotations

import math
import statistics
from typing import NamedTuple

from .job import GRADIENT, OUTPUT, STATISTIC, WEIGHT, CallError, Key, Step

# An array may be this many times as far from stock's as the gauge's is.
MARGIN = 3
# A tipped ReLU is gone in the next step, and a fault is not.
LASTING_STEPS = 3
# So large a difference in a gradient counts even if it comes only once.
LARGEST_PASSING_ERROR = 0.1
# If the gauge is this far off, the array is all rounding or the script does not repeat.
ALL_NOISE, OTHER_DATA = 0.3, 0.03


class Difference(NamedTuple):
    step: int
    key: Key
    error: float
    allowed: float


def exceeds(steps: list[Step], tolerance: float) -> bool:
    return any(error > tolerance for step in steps for error in step.errors.values())


def _series(steps: list[Step]) -> dict[Key, dict[int, float]]:
    series: dict[Key, dict[int, float]] = {}
    for number, step in enumerate(steps, 1):
        for key, error in step.errors.items():
            series.setdefault(key, {})[number] = error
    return series


def repeats(gauge: list[Step]) -> bool:
    """Whether stock has had the same weights and data as in its first run."""

    def is_off(step: Step) -> bool:
        outputs = [error for key, error in step.errors.items() if key.kind == OUTPUT]
        gradients = [error for key, error in step.errors.items() if key.kind == GRADIENT and error]
        return max(outputs, default=0) > OTHER_DATA or min(gradients, default=0) > OTHER_DATA

    weights = [error for key, error in gauge[0].errors.items() if key.kind == WEIGHT]
    is_start_off = statistics.median_high(weights or [0]) > OTHER_DATA
    return not is_start_off and 2 * sum(map(is_off, gauge)) <= len(gauge)


def _differences(
    key: Key, errors: dict[int, float], noise: list[float], tolerance: float
) -> list[Difference]:
    def beyond(allowed: float) -> list[Difference]:
        return [
            Difference(n, key, error, allowed) for n, error in errors.items() if error > allowed
        ]

    # An update in lockstep has stock's very operands.
    if key.kind == WEIGHT:
        return beyond(tolerance)
    if statistics.median(noise) > ALL_NOISE:
        return beyond(math.nextafter(math.inf, 0))
    # The gauge's first step is not yet calibrated.
    loudest = max(noise[1:] or noise)
    if key.kind != GRADIENT:
        return beyond(max(tolerance, MARGIN * loudest))
    suspects = beyond(max(tolerance, MARGIN * statistics.median(noise)))
    numbers, needed = list(errors), min(LASTING_STEPS, len(errors))
    suspected = {suspect.step for suspect in suspects}
    runs = (numbers[start : start + needed] for start in range(len(numbers) - needed + 1))
    lasting = next((run[0] for run in runs if suspected.issuperset(run)), math.inf)
    if len(suspects) > max(needed, len(errors) / 3):
        lasting = 0
    large = beyond(max(tolerance, LARGEST_PASSING_ERROR, MARGIN * loudest))
    return [suspect for suspect in suspects if suspect.step >= lasting] + large


def first_difference(
    lockstep: list[Step], gauge: list[Step], tolerance: float
) -> Difference | None:
    """What comes first in a step: the last update, the forward pass, and the backward pass."""
    noises, found = _series(gauge), []
    for key, errors in _series(lockstep).items():
        noise = [error for error in noises.get(key, {}).values() if math.isfinite(error)]
        found += _differences(key, errors, noise or [0], tolerance)

    def order(difference: Difference) -> tuple[int, int, int]:
        kind, place = difference.key.kind, list(lockstep[difference.step - 1].errors).index
        direction = -1 if kind == GRADIENT else 1
        phase = [WEIGHT, OUTPUT, GRADIENT, STATISTIC].index(kind)
        return difference.step, phase, direction * place(difference.key)

    return min(found, key=order, default=None)


def culprit(calls: list[CallError], kind: str, tolerance: float) -> tuple[CallError, str] | None:
    """The first operator to go wrong, and which of its results does."""
    forward = [(call, OUTPUT) for call in calls if call.output > tolerance]
    backward = [(call, GRADIENT) for call in reversed(calls) if call.gradient > tolerance]
    return next(iter(backward + forward if kind == GRADIENT else forward), None)


def masked_difference(
    lockstep: list[Step], calls: list[CallError], tolerance: float
) -> Difference | None:
    """One that rounding could explain, but for an operator whose gradient alone is as far off."""
    found = culprit(calls, GRADIENT, MARGIN * tolerance)
    if not found or found[1] != GRADIENT:
        return None
    least, series = max(tolerance, found[0].gradient / MARGIN), _series(lockstep)
    for key, error in reversed(lockstep[0].errors.items()):
        if key.kind == GRADIENT and min(error, statistics.median(series[key].values())) > least:
            return Difference(1, key, error, tolerance)
    return None
