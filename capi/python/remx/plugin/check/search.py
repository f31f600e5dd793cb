"""Finds calls that an operator accepts, from its schema and its own shape rule."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Mapping

import numpy as np
from mxnet.util import is_np_shape

from ..schema import Schema
from . import guesses
from .call import Call, Node, is_fault
from .hints import Hints, Shape
from .outcome import Failed, NotChecked
from .pairing import zip_equal

MAX_COMBINATIONS = 200
MAX_SHAPE_GUESSES = 40
MAX_VARIANTS = 32
MAX_ELEMENTS = 20_000
# Beyond this a result stands for infinity, or drowns the differences of a numeric gradient.
LARGEST = 1e20


def is_complete(shape: Shape | None) -> bool:
    """The frontend's spelling of what is unknown depends on the mode."""
    if shape is None:
        return False
    return -1 not in shape if is_np_shape() else bool(shape) and 0 not in shape


def complete_shapes(
    node: Node, given: list[Shape], refused: Callable[[Exception], None]
) -> Iterator[list[Shape]]:
    """Each way found to give the other inputs shapes that the rule accepts."""
    budget = iter(range(MAX_SHAPE_GUESSES))

    def extend(known: dict[int, Shape]) -> Iterator[list[Shape]]:
        if next(budget, None) is None:
            return
        try:
            inputs, _ = node.infer_shapes(known)
        except Exception as error:
            refused(error)
            return
        inputs = [known.get(index, shape) for index, shape in enumerate(inputs)]
        missing = [index for index, shape in enumerate(inputs) if not is_complete(shape)]
        if not missing:
            yield inputs
            return
        for shape in guesses.other_shapes(known[0]):
            yield from extend(known | {missing[0]: shape})

    return extend(dict(enumerate(given[: len(node.names)])))


class Search:
    """`announce` hears of each attempt before it is made, since any of them may crash."""

    def __init__(self, schema: Schema, hints: Hints, announce: Callable[[str], None]) -> None:
        self.schema, self.hints, self.announce = schema, hints, announce
        self.first_shapes = [hints.shapes] if hints.shapes else [[s] for s in guesses.FIRST_SHAPES]
        self.free = [a for a in schema.arguments if not a.is_input and a.name not in hints.params]
        # Why the attempt that came furthest ended: at the parameters, the rules or the kernel.
        self.obstacle = (-1, "")

    def calls(self) -> Iterator[Call]:
        """Up to three shapes with the first parameters that work, then each parameter changed."""
        for params in self._starting_params():
            if base := list(itertools.islice(self._calls_with(params, self.first_shapes), 3)):
                yield from base
                yield from itertools.islice(self._variants(base), MAX_VARIANTS)
                return
        raise NotChecked(f"found no call that works: {self.obstacle[1]}")

    def _starting_params(self) -> Iterator[dict[str, str]]:
        required = [a for a in self.free if a.is_required or a.name == self.schema.count_parameter]
        options = {a.name: guesses.param_values(a) for a in required}
        if count := self.schema.count_parameter:
            options[count] = ["2", "1", "3", "4", "5", "6", "7", "8"]
        for name, values in options.items():
            if not values:
                raise NotChecked(f"cannot guess the parameter {name}")
        product = itertools.islice(itertools.product(*options.values()), MAX_COMBINATIONS)
        combinations = [dict(zip_equal(options, row)) | self.hints.params for row in product]
        yield from combinations
        # Some parameters are optional only on paper.
        for params, argument in itertools.product(combinations[:8], self.free):
            if argument.name not in options:
                for value in guesses.param_values(argument):
                    yield params | {argument.name: value}

    def _variants(self, base: list[Call]) -> Iterator[Call]:
        params = base[0].node.params
        for argument in self.free:
            for value in guesses.param_values(argument):
                if value == params.get(argument.name):
                    continue
                changed = params | {argument.name: value}
                if call := next(self._calls_with(changed, self.first_shapes), None):
                    yield call
                    if not guesses.is_choice(argument):
                        break

    def _calls_with(self, params: Mapping[str, str], starts: list[list[Shape]]) -> Iterator[Call]:
        self.announce(f"the parameters {dict(params)}")
        try:
            node = Node(self.schema, params)
        except Exception as error:
            self._refused(0, f"the parameters {dict(params)}", error)
            return
        if not node.symbol.list_outputs():
            raise NotChecked("it has no output, so it cannot be a symbol")
        for start in starts if node.names else [[]]:
            what = f"the parameters {dict(params)} and the shapes {start}"
            self.announce(what)
            for shapes in complete_shapes(node, start, functools.partial(self._refused, 1, what)):
                if call := self._fill(node, shapes):
                    yield call
                    break

    def _fill(self, node: Node, shapes: list[Shape]) -> Call | None:
        """Values for which the results are finite."""
        if not self.hints.shapes and any(np.prod(shape) > MAX_ELEMENTS for shape in shapes):
            return None
        if hinted := self.hints.ranges:
            candidates = [hinted + hinted[-1:] * len(shapes)]
        else:
            candidates = guesses.input_ranges(node.names)
        for ranges in candidates:
            call = Call(node, list(map(guesses.draw, shapes, ranges, itertools.count())))
            try:
                call = self._typed(call)
                self.announce(str(call))
                if all((abs(output.astype(float)) < LARGEST).all() for output in call.forward()):
                    return call
                raise ArithmeticError("the result is not finite")
            except Exception as error:
                self._refused(2, str(call), error)
        return None

    @staticmethod
    def _typed(call: Call) -> Call:
        for dtype in ("float32", "float64", "int32", "int64", "uint8"):
            try:
                return call.as_type(dtype)
            except Exception as error:
                if is_fault(error):
                    raise
        return call

    def _refused(self, stage: int, what: str, error: Exception) -> None:
        if is_fault(error):
            advice = "Do the shape rule and the body agree?"
            raise Failed(f"{error}\nin {what}. {advice if stage == 2 else ''}".strip())
        if stage > self.obstacle[0]:
            self.obstacle = (stage, f"{error} (in {what})")
