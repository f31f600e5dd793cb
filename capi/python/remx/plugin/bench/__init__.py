"""`remx plugin bench`: times each operator of a library, forward and backward."""

from __future__ import annotations

import argparse
from dataclasses import replace
from typing import Any

from ...errors import last_line
from ...registry import operator_handle
from .. import options
from ..check import seconds
from ..check.hints import Hints
from ..check.outcome import Stop
from ..schema import describe, open_library


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser("bench", help="time each operator of a library")
    options.add_arguments(parser)
    parser.add_argument(
        "--against", metavar="OP", help="also time this operator on the same inputs"
    )
    parser.add_argument(
        "--dtype", choices=["float16", "float32", "float64"], help="of the inputs (float32)"
    )
    parser.add_argument("--seconds", type=seconds, default=0.3, help="for one timing (0.3)")
    parser.set_defaults(handler=bench, error=parser.error)


def bench(args: argparse.Namespace) -> int:
    plugin = open_library(args.library)
    own = options.operators_of(plugin)
    options.require_among(own, args.only, args)
    if args.against and not operator_handle(args.against):
        args.error(f"there is no operator {args.against}")
    if not own:
        raise SystemExit(f"remx: {args.library} has no operator")
    hints = options.hints_for(own + [args.against] * bool(args.against), args)
    # This imports the frontend, which the other commands do without.
    from mxnet.base import MXNetError

    failed = False
    for name in args.only or own:
        try:
            _bench_operator(name, hints, args)
        except (Stop, MXNetError, TypeError, ValueError, IndexError) as error:
            print(f"{name}: NOT TIMED: {last_line(error)}", flush=True)
            print("    --param, --shapes and --values give hints")
            failed = True
    return int(failed)


def _bench_operator(name: str, hints: dict[str, Hints], args: argparse.Namespace) -> None:
    from . import sizes, timing

    fixed = {operator for operator, _ in args.shapes}
    call = sizes.first_call(describe(name), hints[name], args.dtype)
    if name not in fixed:
        call = sizes.grown(call, len(hints[name].shapes))
    print(call, flush=True)
    times = timing.passes(call, args.seconds)
    for direction, own in times.items():
        copy = timing.copying(own.bytes, args.seconds)
        gigabytes = own.bytes / 1e9
        print(
            f"    {direction:<9}{own.seconds * 1e3:9.3f} ms {gigabytes / own.seconds:7.1f} GB/s"
            f"  {copy / own.seconds:4.0%} of a copy's {gigabytes / copy:.1f} GB/s",
            flush=True,
        )
    if args.against in (None, name):
        return
    schema, theirs = describe(args.against), hints[args.against]
    if args.against in fixed:
        other = sizes.first_call(schema, theirs, args.dtype)
    else:
        other = sizes.call_like(call, schema, replace(theirs, shapes=[]), args.dtype)
    print(f"  against {other}")
    for direction, other_time in timing.passes(other, args.seconds).items():
        line = f"    {direction:<9}{other_time.seconds * 1e3:9.3f} ms"
        if direction in times:
            ratio = times[direction].seconds / other_time.seconds
            line += f"  {name} takes {ratio:.2f} times as long"
        print(line, flush=True)
