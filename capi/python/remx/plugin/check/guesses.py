"""Plausible parameters, shapes and values, the likeliest first."""

import re

import numpy as np

from ..schema import Argument
from .call import Array
from .hints import Range, Shape

# Unequal lengths come first, because they expose a mixed-up axis.
FIRST_SHAPES: list[Shape] = [(3, 4), (2, 3, 4), (2, 4, 6, 8), (5,), (4, 4), (2, 2, 3, 4, 5), (2, 3)]

_SIGNED, _UNIT, _LARGE = Range(-0.9, 0.9), Range(0.1, 0.9), Range(1.1, 2.9)
_INDEX, _ONE = Range(0, 1, whole=True), Range(1, 1, whole=True)
# For the first input, and for the others.
_RANGES = [(_SIGNED, _SIGNED), (_SIGNED, _UNIT), (_UNIT, _UNIT), (_LARGE, _LARGE)]
_RANGES += [(_UNIT, _LARGE), (_LARGE, _UNIT), (_SIGNED, _INDEX), (_UNIT, _ONE), (_INDEX, _INDEX)]

_TUPLES = ["(2, 2)", "(2,)", "(1,)", "(3, 4)", "(1, 0)", "(4, 3)", "(0,)", "(2, 2, 2)"]


def is_choice(parameter: Argument) -> bool:
    return parameter.type_info.startswith(("{", "boolean"))


def param_values(parameter: Argument) -> list[str]:
    """From the type string. The default is left out, since the first call has it."""
    kind = re.split(r", ?(?:required|optional)", parameter.type_info)[0]
    default = parameter.type_info.partition("default=")[2].strip("'")
    if kind.startswith("{"):
        # NumPy cannot show bfloat16.
        values = [value for value in re.findall(r"'([^']*)'", kind) if value != "bfloat16"]
    elif kind.startswith("boolean"):
        values = ["1", "0"]
    elif kind.startswith("tuple of <") and "int" not in kind and "long" not in kind:
        values = ["(0.3,)", "(0.3, 0.6)"]
    elif kind.startswith(("Shape", "tuple")):
        values = ["(1,)", *_TUPLES] if parameter.name.startswith(("begin", "ax")) else _TUPLES
    elif kind.startswith(("float", "double")):
        values = ["-0.4", "0.3"] if re.search("min|low|start", parameter.name) else ["0.7", "1.5"]
    elif kind.startswith(("int", "long")):
        is_place = re.search("axis|dim$|begin|low", parameter.name)
        values = ["1", "0", "2", "-1"] if is_place else ["2", "1", "3", "4", "0"]
    else:
        values = []
    return [value for value in dict.fromkeys(values) if value != default]


def other_shapes(first: Shape) -> list[Shape]:
    """For an input whose shape does not follow from the first input's."""
    swapped = (*first[:-2], *first[:-3:-1])
    shapes = [first, swapped, first[:1], first[-1:], first[:-1], first[1:], (1,), (2, 3)]
    return [shape for shape in dict.fromkeys(shapes) if shape]


def input_ranges(names: list[str]) -> list[list[Range]]:
    def by_name(name: str, otherwise: Range) -> Range:
        if "length" in name:
            return Range(1, 2, whole=True)
        return _INDEX if re.search("ind(ex|ices)|label", name) else otherwise

    plain = [[rest if i else first for i in range(len(names))] for first, rest in _RANGES]
    named = [list(map(by_name, names, ranges)) for ranges in plain]
    return [list(ranges) for ranges in dict.fromkeys(map(tuple, named + plain))]


def draw(shape: Shape, limits: Range, seed: int) -> Array:
    generator = np.random.default_rng(seed)
    if limits.whole:
        values: Array = np.floor(generator.uniform(limits.low, limits.high + 1, shape))
    else:
        values = generator.uniform(limits.low, limits.high, shape)
    return np.asarray(values, "float32")
