"""`remx plugin check`: tests each operator of a library, with no test code from its author."""

import argparse
import functools
import math
from typing import Any

from ...loading import KERNEL, Plugin, operator_handle
from ..schema import describe, open_library
from .hints import Hints, param_option, shapes_option, values_option
from .isolation import run_isolated
from .outcome import Verdict
from .report import print_operator, print_summary, verdict_of
from .stock import stock_hints


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser("check", help="test each operator of a library")
    parser.add_argument("library", metavar="LIB")
    repeated = functools.partial(parser.add_argument, action="append", default=[])
    repeated("--only", metavar="OP", help="check this operator and no other")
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
    repeated("--not-derivative", metavar="OP", help="its gradient is by design not the derivative")
    parser.add_argument(
        "--timeout", metavar="SECONDS", type=seconds, default=30, help="for one check (30)"
    )
    parser.add_argument("--strict", action="store_true", help="fail if a check cannot be made")
    parser.set_defaults(handler=check, error=parser.error)


def seconds(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise ValueError(text)
    return min(float(text), 1e6)


def check(args: argparse.Namespace) -> int:
    plugin = open_library(args.library)
    # Imports the frontend, which the other commands do without.
    from .checks import check_operator

    operators = _with_hints(_operators_of(plugin), args)
    verdicts, found = {}, set()
    for name, hints in operators.items():
        work = functools.partial(check_operator, describe(name), hints)
        outcomes = run_isolated(work, args.timeout)
        print_operator(name, outcomes)
        verdicts[name] = verdict_of(outcomes)
        found |= {outcome.verdict for outcome in outcomes.values()}
    print_summary(plugin, verdicts)
    incomplete = Verdict.NOT_CHECKED in found and (args.strict or Verdict.PASSED not in found)
    return int(Verdict.FAILED in found or incomplete)


def _operators_of(plugin: Plugin) -> list[str]:
    """Its own, and those that it has a kernel for. Internal ones run as parts of the others."""
    served = (name.removeprefix("_backward_") for name in plugin.offers.get(KERNEL, []))
    return sorted({*plugin.operators, *filter(operator_handle, served)})


def _with_hints(operators: list[str], args: argparse.Namespace) -> dict[str, Hints]:
    hints = {name: stock_hints(name) for name in operators}
    named = [name for name, _ in args.param + args.shapes + args.values]
    for name in named + args.only + args.not_derivative:
        if name not in hints:
            args.error(f"{args.library} has no operator {name}")
    for name, (key, value) in args.param:
        hints[name].params[key] = value
    for name, shapes in args.shapes:
        hints[name].shapes = shapes
    for name, ranges in args.values:
        hints[name].ranges = ranges
    for name in args.not_derivative:
        hints[name].not_derivative = "the command line says so"
    return {name: hints[name] for name in args.only or operators}
