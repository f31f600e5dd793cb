"""What the search for inputs cannot guess. Each hint is an option, and can be in the source."""

import argparse
import math
import re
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

    def declare(self, key: str, text: str) -> None:
        """Takes one of the notes that an operator's source gives."""
        if key == "check_shapes":
            self.shapes = _shapes(text)
        elif key == "check_values":
            self.ranges = _ranges(text)
        elif key == "check_params":
            self.params |= _params(text)
        elif key == "not_derivative":
            self.not_derivative = "its source says so"


def param_option(text: str) -> tuple[str, tuple[str, str]]:
    target, equals, value = text.partition("=")
    operator, _, key = target.partition(".")
    if not (operator and key and equals):
        raise argparse.ArgumentTypeError(f"expected the like of scale.axis=1, not {text!r}")
    return operator, (key, value)


def shapes_option(text: str) -> tuple[str, list[Shape]]:
    operator, _, items = text.partition("=")
    try:
        return operator, _shapes(items)
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"expected the like of scale=2x3,3, not {text!r}"
        ) from None


def values_option(text: str) -> tuple[str, list[Range]]:
    operator, _, items = text.partition("=")
    try:
        return operator, _ranges(items)
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"expected the like of scale=0.5:2,0:3:whole, not {text!r}"
        ) from None


def _params(text: str) -> dict[str, str]:
    # A value may be a tuple, with commas of its own.
    pairs = [item.partition("=") for item in re.split(r"[,;\s]+(?=\w+\s*=)", text.strip())]
    if not all(key.strip().isidentifier() and equals for key, equals, _ in pairs):
        raise ValueError("expected the like of mode=fast, kernel=(2, 2)")
    return {key.strip(): value.strip() for key, _, value in pairs}


def _shapes(text: str) -> list[Shape]:
    shapes = [item.split("x") for item in text.replace(" ", "").split(",")]
    if not all(length.isdecimal() and int(length) for shape in shapes for length in shape):
        raise ValueError("expected the like of 2x3,3")
    return [tuple(map(int, shape)) for shape in shapes]


def _ranges(text: str) -> list[Range]:
    try:
        return [_range(item) for item in text.replace(" ", "").split(",")]
    except ValueError:
        raise ValueError("expected the like of 0.5:2,0:3:whole") from None


def _range(text: str) -> Range:
    low, high = map(float, text.removesuffix(":whole").split(":"))
    if not -math.inf < low <= high < math.inf:
        raise ValueError(text)
    return Range(low, high, text.endswith(":whole"))
