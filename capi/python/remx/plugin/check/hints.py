"""What the search for inputs cannot guess. Each hint is also an option of the command."""

import argparse
import math
from dataclasses import dataclass, field

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    whole: bool = False


@dataclass
class Hints:
    params: dict[str, str] = field(default_factory=dict)
    # Of the first inputs. The others are inferred or searched for.
    shapes: list[Shape] = field(default_factory=list)
    # For each input; the last serves the rest.
    ranges: list[Range] = field(default_factory=list)
    # Why the gradient is, by design, not the derivative.
    not_derivative: str = ""


def param_option(text: str) -> tuple[str, tuple[str, str]]:
    target, equals, value = text.partition("=")
    operator, _, key = target.partition(".")
    if not (operator and key and equals):
        raise argparse.ArgumentTypeError(f"expected the like of scale.axis=1, not {text!r}")
    return operator, (key, value)


def shapes_option(text: str) -> tuple[str, list[Shape]]:
    operator, _, items = text.partition("=")
    shapes = [item.split("x") for item in items.split(",")]
    if not all(length.isdecimal() and int(length) for shape in shapes for length in shape):
        raise argparse.ArgumentTypeError(f"expected the like of scale=2x3,3, not {text!r}")
    return operator, [tuple(map(int, shape)) for shape in shapes]


def values_option(text: str) -> tuple[str, list[Range]]:
    operator, _, items = text.partition("=")
    try:
        return operator, [_range(item) for item in items.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"expected the like of scale=0.5:2,0:3:whole, not {text!r}"
        ) from None


def _range(text: str) -> Range:
    low, high = map(float, text.removesuffix(":whole").split(":"))
    if not -math.inf < low <= high < math.inf:
        raise ValueError(text)
    return Range(low, high, text.endswith(":whole"))
