"""What `check` and `bench` share: which operators they take, and the hints for each."""

from __future__ import annotations

import argparse
import functools
from collections.abc import Iterable

from .. import registry
from ..loading import KERNEL, Plugin
from ..registry import operator_handle
from .check.hints import Hints, param_option, shapes_option, values_option
from .check.stock import stock_hints


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("library", metavar="LIB")
    repeated = functools.partial(parser.add_argument, action="append", default=[])
    repeated("--only", metavar="OP", help="take this operator and no other")
    repeated("--param", metavar="OP.KEY=VALUE", type=param_option, help="fix a parameter")
    repeated(
        "--shapes", metavar="OP=2x3,3", type=shapes_option, help="the shapes of the first inputs"
    )
    repeated(
        "--values",
        metavar="OP=LOW:HIGH[:whole],...",
        type=values_option,
        help="the range of each input; the last serves the rest",
    )


def operators_of(plugin: Plugin) -> list[str]:
    """Its own, and those that it has a kernel for. Internal ones run as parts of the others."""
    served = (name.removeprefix("_backward_") for name in plugin.offers.get(KERNEL, []))
    return sorted({*plugin.operators, *filter(operator_handle, served)})


def require_among(operators: Iterable[str], named: list[str], args: argparse.Namespace) -> None:
    for name in sorted(set(named).difference(operators)):
        args.error(f"{args.library} has no operator {name}")


def hints_for(operators: list[str], args: argparse.Namespace) -> dict[str, Hints]:
    """The command line's hints come before the source's, and those before `stock_hints`."""
    named = [name for name, _ in args.param + args.shapes + args.values]
    require_among(operators, named + args.only, args)
    hints, notes = {name: stock_hints(name) for name in operators}, registry.notes()
    for name in operators:
        for key, text in notes.get(name, []):
            try:
                hints[name].declare(key, text)
            except ValueError as error:
                raise SystemExit(f"remx: {name} declares {key} = {text!r}: {error}") from None
    for name, (key, value) in args.param:
        hints[name].params[key] = value
    for name, shapes in args.shapes:
        hints[name].shapes = shapes
    for name, ranges in args.values:
        hints[name].ranges = ranges
    return hints
