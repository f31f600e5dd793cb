"""One row of an operator's test table."""

import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class Rand:
    """Seeded values in [low, high): by default [-1, 1), or [0, 10) if whole or of integer type."""

    shape: tuple[int, ...]
    dtype: str = "float32"
    low: float | None = None
    high: float | None = None
    whole: bool = False  # whole numbers in a float array, as indices and labels are

    def draw(self, rng):
        kind = np.dtype(self.dtype).kind
        whole = self.whole or kind != "f"
        low, high = (0, 2 if kind == "b" else 10) if whole else (-1, 1)
        low = low if self.low is None else self.low
        high = high if self.high is None else self.high
        draw = rng.integers if whole else rng.uniform
        return np.asarray(draw(low, high, self.shape)).astype(self.dtype)


@dataclass(frozen=True)
class Case:
    """An operator, by any registered name, with its inputs and attributes.

    inputs:      each a shape tuple, a `Rand`, a NumPy array, or a list (read as float32).
    grad:        True for every float input that is not an auxiliary state, False for none, or the
                 positions of the inputs that want a gradient.
    train:       False runs in predict mode.
    expect:      `f(*inputs)` in NumPy gives the output, or a list of them, in place of the
                 reference library. It mutates the inputs that the operator mutates. Dtypes count.
    expect_grad: `f(inputs, heads)` lists a gradient per input. Without it, `expect` is
                 differentiated numerically in float64.
    rtol, atol:  replace the tolerances of the dtype.
    graph:       False leaves out symbols, executors and CachedOp.
    np_shape:    True turns on NumPy shape semantics (scalars and empty arrays).
    """

    op: str
    inputs: Sequence = ()
    attrs: Mapping = field(default_factory=dict)
    grad: bool | Sequence[int] = True
    train: bool = True
    expect: Callable | None = None
    expect_grad: Callable | None = None
    rtol: float | None = None
    atol: float | None = None
    graph: bool = True
    np_shape: bool = False
    seed: int = 0

    def arrays(self):
        rng = np.random.default_rng([self.seed, zlib.crc32(self.op.encode())])
        return [_to_array(spec, rng) for spec in self.inputs]

    def __str__(self):
        specs = [Rand(spec) if isinstance(spec, tuple) else spec for spec in self.inputs]
        inputs = [
            "x".join(map(str, np.shape(spec))) + f":{getattr(spec, 'dtype', 'float32')}"
            for spec in specs
        ]
        attrs = [f"{key}={value}" for key, value in self.attrs.items()]
        parts = [self.op, *inputs, *attrs, *([] if self.train else ["predict"])]
        return "-".join(parts).replace(":float32", "").replace(" ", "")


def _to_array(spec, rng):
    if isinstance(spec, tuple):
        spec = Rand(spec)
    if isinstance(spec, Rand):
        return spec.draw(rng)
    return np.array(spec, dtype=getattr(spec, "dtype", "float32"))
