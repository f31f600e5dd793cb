"""Sizes that are known only when the model runs, such as the batch's.

MXNet's operators take sizes as attributes, or from the shape of another array. So a size is kept
as a *ruler*, a vector of that length, for `broadcast_like`, `reshape_like` and `slice_like`.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Union

from mxnet import symbol as sym

Symbol = Any
_numbers = itertools.count()


@dataclass(frozen=True)
class Dim:
    """A product of a number and of unknown sizes. Equal ones are sure to be the same size."""

    factor: int
    unknowns: tuple[str, ...]

    @staticmethod
    def unknown() -> Dim:
        return Dim(1, (f"?{next(_numbers)}",))


Shape = tuple[Union[int, Dim], ...]


def product(dims: Iterable[int | Dim]) -> int | Dim:
    factor, unknowns = 1, list[str]()
    for dim in dims:
        factor *= dim.factor if isinstance(dim, Dim) else dim
        unknowns += dim.unknowns if isinstance(dim, Dim) else ()
    return Dim(factor, tuple(sorted(unknowns))) if unknowns and factor else factor


def quotient(whole: int | Dim, part: int | Dim) -> int | Dim:
    """A new unknown, unless it divides exactly."""
    whole, part = (dim if isinstance(dim, Dim) else Dim(dim, ()) for dim in (whole, part))
    left = list(whole.unknowns)
    for unknown in part.unknowns:
        if unknown not in left:
            return Dim.unknown()
        left.remove(unknown)
    if part.factor <= 0 or whole.factor % part.factor:
        return Dim.unknown()
    return product([Dim(whole.factor // part.factor, tuple(left))])


class Size:
    """An element of a computed shape. `value` holds it as one int64."""

    def __init__(self, dim: Any, value: Symbol, ruler: Symbol | None = None) -> None:
        self.dim, self.value, self.ruler = dim, value, ruler

    @staticmethod
    def of(array: Symbol, axis: int, dim: int | Dim) -> Size:
        value = sym.slice_axis(sym.shape_array(array), axis=0, begin=axis, end=axis + 1)
        return Size(dim, value, sym.cast(sym.contrib.arange_like(array, axis=axis), "int64"))

    def __mul__(self, other: Size | int) -> Size | int:
        if isinstance(other, int) and other in (0, 1):
            return self if other else 0
        value = self.value * value_of(other)
        if self.ruler is None or not is_length(other):
            return Size(Dim.unknown(), value)
        ruler = sym.reshape(template([self, other]), shape=(-1,))
        return Size(product([self.dim, dim_of(other)]), value, ruler)

    def __add__(self, other: Size | int) -> Size:
        if isinstance(other, int) and other <= 0:
            return self - -other
        both = self.ruler is not None and is_length(other)
        ruler = sym.concat(self.ruler, template([other]), dim=0) if both else None
        return Size(Dim.unknown(), self.value + value_of(other), ruler)

    def __sub__(self, other: Size | int) -> Size:
        if isinstance(other, int) and other <= 0:
            return self + -other if other else self
        has_ruler = self.ruler is not None and isinstance(other, int)
        ruler = sym.slice_axis(self.ruler, 0, other, None) if has_ruler else None
        return Size(Dim.unknown(), self.value - value_of(other), ruler)

    def __rsub__(self, other: int) -> Size:
        return Size(Dim.unknown(), value_of(other) - self.value)

    def __floordiv__(self, other: Size | int) -> Size:
        """It rounds toward zero, as ONNX does."""
        value = self.value / value_of(other)
        if self.ruler is None or isinstance(other, Size) or other <= 0:
            return Size(Dim.unknown(), value)
        ruler = sym.slice(self.ruler, begin=(other - 1,), end=(None,), step=(other,))
        return Size(quotient(self.dim, other), value, ruler)

    def __rfloordiv__(self, other: int) -> Size:
        return Size(Dim.unknown(), value_of(other) / self.value)

    __rmul__ = __mul__
    __radd__ = __add__


def dim_of(size: Size | int) -> Any:
    return size.dim if isinstance(size, Size) else size


def value_of(size: Size | int) -> Symbol:
    return size.value if isinstance(size, Size) else sym.full((1,), size, dtype="int64")


def is_length(size: Size | int) -> bool:
    return size.ruler is not None if isinstance(size, Size) else size > 0


def ruler_of(size: Size) -> Symbol:
    if size.ruler is None:
        raise NotImplementedError(
            "a size comes from arithmetic on dynamic sizes that MXNet cannot follow; "
            "export the model with fixed sizes"
        )
    return size.ruler


def template(sizes: Sequence[Size | int]) -> Symbol:
    """Zeros of that shape."""
    fixed = [1 if isinstance(size, Size) else size for size in sizes]
    zeros = sym.zeros(tuple(fixed) or (1,), dtype="int64")
    for axis, size in enumerate(sizes):
        if isinstance(size, Size):
            zeros = sym.broadcast_like(zeros, ruler_of(size), lhs_axes=(axis,), rhs_axes=(0,))
    return zeros


def positions(size: Size | int) -> Symbol:
    """0, 1, 2 and so on, as int64."""
    return sym.contrib.arange_like(template([size]), axis=0)
