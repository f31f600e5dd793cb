"""How far an array is from stock's."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .job import GRADIENT, OUTPUT, STATISTIC, WEIGHT, Key

# An array below this share of its layer's largest may be all rounding, as is the gradient of a bias
# before a batch norm. So may one below the second share of the step's largest.
SHARE_OF_LAYER, SHARE_OF_STEP = 3e-2, 1e-4
# For a loss or a new weight that is about 0.
LEAST_SIZE = 1e-3
# Under the usual tolerance of 1e-3, a weight may be off by four units in its last place.
ROUNDINGS_OF_WEIGHT = 4e3


def values_of(array: Any) -> Any:
    return array if isinstance(array, np.ndarray) else np.asarray(array.asnumpy())


def root_mean_square(values: Any) -> float:
    """Of the finite ones."""
    with np.errstate(all="ignore"):
        squares = np.square(values, dtype="float64")
        return math.sqrt(squares.sum(where=np.isfinite(squares)) / max(values.size, 1))


def rounding_of(values: Any) -> float:
    return float(np.finfo(values.dtype).eps) if values.dtype.kind == "f" else 0


def distance(got: Any, expected: Any) -> float:
    """Infinite for another shape or type, or for NaN or infinity in other places."""
    if (got.shape, got.dtype) != (expected.shape, expected.dtype):
        return math.inf
    special = ~(np.isfinite(got) & np.isfinite(expected))
    if not np.array_equal(got[special], expected[special], equal_nan=True):
        return math.inf
    with np.errstate(all="ignore"):
        return root_mean_square(np.subtract(got, expected, dtype="float64"))


def size_of(key: Key, values: Any, earlier: Any) -> float:
    """A weight counts by its last update, in which a wrong optimizer shows."""
    size = root_mean_square(values)
    if key.kind == WEIGHT and earlier is not None:
        change = distance(values, earlier)
        if math.isfinite(change):
            return max(change, ROUNDINGS_OF_WEIGHT * rounding_of(values) * size)
    if key.kind in (WEIGHT, OUTPUT):
        size = max(size, LEAST_SIZE)
    # float16 cannot meet the usual tolerance.
    return size * max(1, ROUNDINGS_OF_WEIGHT * rounding_of(values))


def within_layer(size: float, largest: float) -> float:
    return size if size > SHARE_OF_LAYER * largest else largest


def scales(sizes: dict[Key, float]) -> dict[Key, float]:
    """What each array's distance is relative to."""
    largest: dict[tuple[str, str | None], float] = {}
    for key, size in sizes.items():
        for group in [(key.kind, key.layer), (key.kind, None)]:
            largest[group] = max(size, largest.get(group, 0))

    def scale(key: Key, size: float) -> float:
        if key.kind in (GRADIENT, STATISTIC):
            of_layer, of_step = largest[key.kind, key.layer], largest[key.kind, None]
            return max(within_layer(size, of_layer), SHARE_OF_STEP * of_step)
        return size

    return {key: max(scale(key, size), 1e-30) for key, size in sizes.items()}
