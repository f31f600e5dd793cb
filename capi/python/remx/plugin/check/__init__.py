"""`remx plugin check`: tests each operator of a library, with no test code from its author."""

import argparse
import functools
import math
from pathlib import Path
from typing import Any

from ...loading import register
from ...system import IS_LINUX
from .. import options
from ..schema import describe, open_library
from .hints import Hints
from .isolation import Reporter, run_isolated
from .outcome import Verdict
from .report import print_operator, print_summary, verdict_of


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser("check", help="test each operator of a library")
    options.add_arguments(parser)
    parser.add_argument(
        "--not-derivative",
        metavar="OP",
        action="append",
        default=[],
        help="its gradient is by design not the derivative",
    )
    parser.add_argument(
        "--timeout", metavar="SECONDS", type=seconds, default=30, help="for one check (30)"
    )
    parser.add_argument("--strict", action="store_true", help="fail if a check cannot be made")
    parser.set_defaults(handler=check, error=parser.error)


def seconds(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise ValueError(text)
    return min(float(text), 1e6)


def _check_in_child(library: Path, name: str, hints: Hints, reporter: Reporter) -> None:
    from .checks import check_operator

    # A forked child has it already.
    if not IS_LINUX:
        register(library)
    check_operator(describe(name), hints, reporter)


def check(args: argparse.Namespace) -> int:
    plugin = open_library(args.library)
    hints = options.hints_for(options.operators_of(plugin), args)
    options.require_among(hints, args.not_derivative, args)
    for name in args.not_derivative:
        hints[name].not_derivative = "the command line says so"
    verdicts, found = {}, set()
    for name in dict.fromkeys(args.only or hints):
        work = functools.partial(_check_in_child, plugin.path, name, hints[name])
        outcomes = run_isolated(work, args.timeout)
        print_operator(name, outcomes)
        verdicts[name] = verdict_of(outcomes)
        found |= {outcome.verdict for outcome in outcomes.values()}
    print_summary(plugin, verdicts)
    incomplete = Verdict.NOT_CHECKED in found and (args.strict or Verdict.PASSED not in found)
    return int(Verdict.FAILED in found or incomplete)
