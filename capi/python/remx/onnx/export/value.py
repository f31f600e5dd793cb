"""A tensor of the ONNX graph, with the operators and methods of an array."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Optional

import numpy as np

from .errors import Unsupported

if TYPE_CHECKING:
    from .graph import Graph

# An int if it is known when exporting, and otherwise a scalar Value in int64.
Length = Any
# None is a length that is known only when the model runs.
Shape = tuple[Optional[int], ...]
END = np.iinfo("int64").max


def known(lengths: Iterable[Length]) -> Shape:
    return tuple(None if isinstance(length, Value) else int(length) for length in lengths)


def product(lengths: Iterable[Length]) -> Length:
    # The ints come first, so that they are multiplied here.
    ordered = sorted(lengths, key=lambda length: isinstance(length, Value))
    return functools.reduce(operator.mul, ordered, 1)


def _binary(
    kind: str, neutral: int | None = None, swaps: bool = False
) -> Callable[[Value, Any], Value]:
    def apply(self: Value, other: Any) -> Value:
        if neutral is not None and isinstance(other, (int, float)) and other == neutral:
            return self
        other = self.graph.value(other, self.dtype)
        return self.graph.op(kind, *((other, self) if swaps else (self, other)))

    return apply


@dataclass(eq=False, repr=False)
class Value:
    graph: Graph
    # It is made unique when the graph is written.
    name: str
    dtype: np.dtype[Any]
    shape: Shape
    constant: Any = None

    __array_ufunc__ = None
    __add__ = __radd__ = _binary("Add", 0)
    __mul__ = __rmul__ = _binary("Mul", 1)
    __sub__, __rsub__ = _binary("Sub", 0), _binary("Sub", swaps=True)
    __truediv__, __rtruediv__ = _binary("Div", 1), _binary("Div", swaps=True)
    # For lengths: ONNX rounds a negative quotient towards zero.
    __floordiv__, __rfloordiv__ = __truediv__, __rtruediv__
    __mod__ = _binary("Mod")
    __lt__, __le__ = _binary("Less"), _binary("LessOrEqual")
    __gt__, __ge__ = _binary("Greater"), _binary("GreaterOrEqual")
    __and__, __or__, equals = _binary("And"), _binary("Or"), _binary("Equal")
    maximum, minimum = _binary("Max"), _binary("Min")

    def __neg__(self) -> Value:
        return self.apply("Neg")

    def __invert__(self) -> Value:
        return self.apply("Not")

    def __bool__(self) -> bool:
        raise Unsupported("it cannot follow dynamic lengths: export it with fixed shapes")

    def __index__(self) -> int:
        return int(bool(self))

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def is_float(self) -> bool:
        return self.dtype.kind == "f"

    @property
    def dims(self) -> list[Length]:
        return [self.dim(axis) for axis in range(self.rank)]

    @property
    def size(self) -> Length:
        return product(self.dims)

    def dim(self, axis: int) -> Length:
        if self.shape[axis] is not None:
            return self.shape[axis]
        return self.apply("Shape").take(axis % self.rank)

    def apply(self, kind: str, *others: Value | None, **attributes: Any) -> Value:
        return self.graph.op(kind, self, *others, **attributes)

    def _folded(self, array: Any) -> Value:
        return self.graph.constant(array, name=f"{self.name.partition('/')[0]}/arranged")

    def cast(self, dtype: Any) -> Value:
        if self.dtype == dtype:
            return self
        if self.constant is not None:
            return self._folded(self.constant.astype(dtype))
        return self.apply("Cast", to=np.dtype(dtype))

    def widened(self) -> Value:
        """In float32, float64 or int64, which nearly all of ONNX's operators take."""
        return self if self.dtype == "float64" else self.cast("f4" if self.is_float else "i8")

    def reshape(self, dims: Sequence[Length]) -> Value:
        """One length may be -1."""
        own, dims = self.dims, list(dims)
        if -1 in dims:
            dims = _with_rest(dims, own)
        if dims == own:
            return self
        if self.constant is not None and None not in known(dims):
            return self._folded(self.constant.reshape(dims))
        shape = tuple(None if length == -1 else length for length in known(dims))
        # With ONNX's code 0 for a length that stays, the new shape is often a constant.
        stays = [
            new if isinstance(new, Value) and new is old else None for new, old in zip(dims, own)
        ]
        coded = [
            0 if index < len(stays) and stays[index] is not None else length
            for index, length in enumerate(dims)
        ]
        if 0 not in dims and None not in known(coded):
            return self.apply("Reshape", self.graph.vector(coded), shape=shape)
        return self.apply("Reshape", self.graph.vector(dims), allowzero=1, shape=shape)

    def flatten(self) -> Value:
        return self.reshape([-1])

    def along(self, axis: int, rank: int) -> Value:
        """A vector, in a shape that broadcasts along that axis."""
        return self.reshape([self.size if index == axis % rank else 1 for index in range(rank)])

    def unsqueeze(self, *axes: int) -> Value:
        if self.constant is not None:
            return self._folded(np.expand_dims(self.constant, axes))
        return self.apply("Unsqueeze", self.graph.vector(axes)) if axes else self

    def squeeze(self, *axes: int) -> Value:
        if self.constant is not None:
            return self._folded(self.constant.squeeze(axes))
        return self.apply("Squeeze", self.graph.vector(axes)) if axes else self

    def transpose(self, *order: int) -> Value:
        order = tuple(axis % self.rank for axis in order)
        if order == tuple(range(self.rank)):
            return self
        if self.constant is not None:
            return self._folded(self.constant.transpose(order))
        return self.apply("Transpose", perm=order)

    def move_axis(self, source: int, destination: int) -> Value:
        order = [axis for axis in range(self.rank) if axis != source % self.rank]
        order.insert(destination % self.rank, source)
        return self.transpose(*order)

    def expand(self, dims: Sequence[Length]) -> Value:
        """Broadcasts both ways, so a 1 in `dims` keeps a length."""
        own = (1,) * (len(dims) - self.rank) + self.shape
        new = (1,) * (self.rank - len(dims)) + known(dims)
        if len(dims) <= self.rank and all(b == 1 or a == b is not None for a, b in zip(own, new)):
            return self
        shape = tuple(b if a == 1 or (a is None and b != 1) else a for a, b in zip(own, new))
        return self.apply("Expand", self.graph.vector(dims), shape=shape)

    def slice(self, axis: int, start: Length, stop: Length = None, step: int = 1) -> Value:
        """As in Python."""
        axis, count = axis % self.rank, None
        length = self.shape[axis]
        if length is not None and not (isinstance(start, Value) or isinstance(stop, Value)):
            places = range(length)[start:stop:step]
            if self.constant is not None:
                return self._folded(
                    self.constant[(slice(None),) * axis + (slice(start, stop, step),)]
                )
            start, count = places.start, len(places)
            if count == length and step == 1:
                return self
            if not count:
                start, stop, step = 0, 0, 1
        elif start in (None, 0) and stop is None and step == 1:
            return self
        start = (0 if step > 0 else -1) if start is None else start
        stop = (END if step > 0 else -END) if stop is None else stop
        operands = [self.graph.vector([item]) for item in (start, stop, axis, step)]
        shape = (*self.shape[:axis], count, *self.shape[axis + 1 :])
        return self.apply("Slice", *operands, shape=shape)

    def take(self, indices: Any, axis: int = 0) -> Value:
        indices = self.graph.value(indices, "int64")
        if self.constant is not None and indices.constant is not None and not indices.rank:
            return self._folded(self.constant.take(indices.constant, axis))
        return self.apply("Gather", indices, axis=axis)

    def take_along(self, indices: Value, axis: int) -> Value:
        return self.apply("GatherElements", indices, axis=axis)

    def pad(
        self, widths: Sequence[Sequence[Length]], fill: float = 0, mode: str = "constant"
    ) -> Value:
        """`widths` has the widths before and after each of the last axes."""
        widths = [(0, 0)] * (self.rank - len(widths)) + [tuple(pair) for pair in widths]
        if all(pair == (0, 0) for pair in widths):
            return self
        parts = [(length, *known(pair)) for length, pair in zip(self.shape, widths)]
        shape = tuple(None if None in part else sum(filter(None, part)) for part in parts)
        pads = self.graph.vector([pair[side] for side in (0, 1) for pair in widths])
        value = self.graph.constant(fill, self.dtype) if mode == "constant" else None
        return self.apply("Pad", pads, value, mode=mode, shape=shape)

    def clip(self, low: Any, high: Any) -> Value:
        return self.apply("Clip", *(self.graph.value(end, self.dtype) for end in (low, high)))

    def select(self, chosen: Any, other: Any) -> Value:
        """`chosen` where this is true. One of the two may be a number."""
        dtype = (chosen if isinstance(chosen, Value) else other).dtype
        return self.apply("Where", self.graph.value(chosen, dtype), self.graph.value(other, dtype))

    def reduce(self, kind: str, axes: Sequence[int], keepdims: bool = False) -> Value:
        """`kind` is `Sum`, `Max` or the like. Without axes nothing is reduced."""
        axes = [axis % self.rank for axis in axes]
        if not axes:
            return self
        if kind == "Sum":
            return self.apply("ReduceSum", self.graph.vector(axes), keepdims=keepdims)
        return self.apply(f"Reduce{kind}", axes=axes, keepdims=keepdims)

    def top(self, count: Length, axis: int = -1, largest: bool = True) -> list[Value]:
        """The first elements in sorted order, and their indices. Ties keep their order."""
        axis %= self.rank
        shape = (*self.shape[:axis], *known([count]), *self.shape[axis + 1 :])
        operands = [self, self.graph.vector([count])]
        return self.graph.ops("TopK", operands, 2, {"axis": axis, "largest": largest}, shape)


def _with_rest(dims: list[Length], own: list[Length]) -> list[Length]:
    """Works out the length for -1, unless that is dynamic."""
    left, given = list(own), []
    for length in dims:
        if isinstance(length, Value) and length in left:
            left.remove(length)
        elif length != -1:
            given.append(length)
    if None in known(left + given) or 0 in given:
        return dims
    return [product(left) // product(given) if length == -1 else length for length in dims]
