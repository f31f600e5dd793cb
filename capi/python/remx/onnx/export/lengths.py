"""Finds out how a number, such as a length in a composition's body, follows dynamic lengths.

The library traces a body for fixed shapes only. So it is traced for several, and each number that
differs between the traces is fitted: as a product of powers of the lengths, or else as a linear
function of them. A fit must hold for every trace.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from typing import Any, Generic, NamedTuple, TypeVar

from mxnet import MXNetError

from .errors import Unsupported
from .host import Spec
from .value import Length, Value, product

T = TypeVar("T")
# An input and one of its axes.
Place = tuple[int, int]
Lengths = dict[Place, int]
NO_FIT = "its parts change with a dynamic length: export it with fixed shapes"
# With more dynamic axes than this, only those of equal length are tried together.
MOST_COMBINED = 12


class Operand(NamedTuple):
    """A value, and its shape and type for the inputs that the user gave as examples."""

    value: Value
    example: Spec


class Traces(Generic[T]):
    """`trace` of the operands' examples, and of other shapes that they may have.

    Dynamic axes that can only change together form a group. Their lengths are multiples of the
    group's *scale*, and the scales are the variables of a fit.
    """

    def __init__(self, operands: Sequence[Operand], trace: Callable[[list[Spec]], T]) -> None:
        self._operands, self._trace = operands, trace
        self._base = {
            (index, axis): operand.example.shape[axis]
            for index, operand in enumerate(operands)
            for axis, length in enumerate(operand.value.shape)
            if length is None
        }
        self._leave_length_one()
        self._groups = list(self._find_groups())
        first = tuple(self._scale(group) for group in self._groups)
        # The first trace is the one that is exported.
        self.traces = [trace(self._specs(self._base))]
        self._scales = [first]
        for scales in _variations(first):
            if (found := self._try(self._scaled(self._groups, scales))) is not None:
                self.traces.append(found)
                self._scales.append(scales)

    def _specs(self, lengths: Lengths) -> list[Spec]:
        return [
            Spec(tuple(lengths.get((index, axis), own) for axis, own in enumerate(shape)), dtype)
            for index, (_, (shape, dtype)) in enumerate(self._operands)
        ]

    def _try(self, lengths: Lengths) -> T | None:
        try:
            return self._trace(self._specs(lengths))
        except MXNetError:
            return None

    def _leave_length_one(self) -> None:
        """A body may skip an axis of length 1, and would then not hold for other lengths."""
        while ones := [place for place, length in self._base.items() if length <= 1]:
            for places in itertools.chain([ones], self._subsets(ones)):
                longer = self._base | dict.fromkeys(places, 2)
                if self._try(longer) is not None:
                    self._base = longer
                    break
            else:
                return

    def _subsets(self, places: Sequence[Place]) -> Iterator[Sequence[Place]]:
        """The small ones first."""
        for count in (1, 2, 3) if len(places) <= MOST_COMBINED else (1,):
            yield from itertools.combinations(places, count)
        for key in (lambda place: (self._base[place], place[1]), self._base.__getitem__):
            for _, alike in itertools.groupby(sorted(places, key=key), key):
                yield list(alike)

    def _find_groups(self) -> Iterator[Sequence[Place]]:
        free = {place for place, length in self._base.items() if length}
        for group in self._subsets(sorted(free)):
            if free.issuperset(group):
                scale = self._scale(group)
                others = (other for other in (2 * scale, scale + 1, scale - 1) if other > 1)
                if any(self._try(self._scaled([group], [it])) is not None for it in others):
                    free.difference_update(group)
                    yield group

    def _scale(self, group: Sequence[Place]) -> int:
        return math.gcd(*(self._base[place] for place in group))

    def _scaled(self, groups: Sequence[Sequence[Place]], scales: Sequence[int]) -> Lengths:
        return self._base | {
            place: self._base[place] // self._scale(group) * scale
            for group, scale in zip(groups, scales)
            for place in group
        }

    def _variable(self, index: int) -> Length:
        place = self._groups[index][0]
        multiple = self._base[place] // self._scales[0][index]
        return self._operands[place[0]].value.dim(place[1]) // multiple

    def fit(self, items: Sequence[Any]) -> Any:
        """One item for each trace, all of one structure. Numbers that differ become values."""
        first = items[0]
        if all(item == first or repr(item) == repr(first) for item in items):
            return first
        if isinstance(first, dict):
            return {key: self.fit([item[key] for item in items]) for key in first}
        if all(isinstance(item, (list, tuple)) and len(item) == len(first) for item in items):
            return tuple(map(self.fit, zip(*items)))
        if all(type(item) in (int, float) and math.isfinite(item) for item in items):
            for form in (self._power_law, self._linear):
                if (fitted := form(items)) is not None:
                    return fitted
        raise Unsupported(NO_FIT)

    def _steps(self, numbers: Sequence[Any]) -> Iterator[tuple[int, int, int, Any]]:
        """For each group, its first scale and another, and the number when only that changes."""
        first = self._scales[0]
        for index, scale in enumerate(first):
            yield next(
                (index, scale, scales[index], number)
                for scales, number in zip(self._scales, numbers)
                if scales[index] != scale
            )

    def _power_law(self, numbers: Sequence[Any]) -> Length | None:
        if any(number * numbers[0] <= 0 for number in numbers):
            return None
        powers = [
            round(2 * math.log(number / numbers[0]) / math.log(other / scale)) / 2
            for _, scale, other, number in self._steps(numbers)
        ]
        is_whole = all(isinstance(number, int) for number in numbers)
        if is_whole and not all(power >= 0 and power.is_integer() for power in powers):
            return None
        exponents: list[Any] = [int(power) if is_whole else power for power in powers]
        terms = [math.prod(map(pow, scales, exponents)) for scales in self._scales]
        factors = [Fraction(number) / Fraction(term) for number, term in zip(numbers, terms)]
        # A parameter in float32 has been rounded.
        if any(abs(factor / factors[0] - 1) > (0 if is_whole else 3e-7) for factor in factors):
            return None
        variables = [
            (self._variable(index), power) for index, power in enumerate(exponents) if power
        ]
        if is_whole:
            repeated = [variable for variable, power in variables for _ in range(power)]
            return product([factors[0].numerator, *repeated]) // factors[0].denominator
        graph = self._operands[0].value.graph
        raised = [
            it.cast("f8").apply("Pow", graph.constant(power, "f8")) for it, power in variables
        ]
        return graph.value(product([float(factors[0]), *raised]), "float64")

    def _linear(self, numbers: Sequence[Any]) -> Length | None:
        slopes = [
            (Fraction(number) - Fraction(numbers[0])) / (other - scale)
            for _, scale, other, number in self._steps(numbers)
        ]
        rest, *others = {
            Fraction(number) - sum(slope * scale for slope, scale in zip(slopes, scales))
            for number, scales in zip(numbers, self._scales)
        }
        if others:
            return None
        divisor = math.lcm(*(it.denominator for it in (rest, *slopes)))
        terms = (
            self._variable(i) * int(slope * divisor) for i, slope in enumerate(slopes) if slope
        )
        total: Length = sum(terms, int(rest * divisor))
        return (
            total // divisor
            if all(isinstance(it, int) for it in numbers)
            else total.cast("float64") / divisor
        )


def _variations(first: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
    """Each scale changed alone, to short and to much longer lengths, and then all together."""
    for index, scale in enumerate(first):
        others = dict.fromkeys([2 * scale, scale + 1, scale - 1, 2, 3, 16 * scale + 1])
        for other in others:
            if other > 1 and other != scale:
                yield (*first[:index], other, *first[index + 1 :])
    if len(first) > 1:
        yield tuple(scale * (index + 2) for index, scale in enumerate(first))
