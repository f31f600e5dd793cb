"""`remx compare`: runs a saved model on remx and on stock MXNet, and says whether they agree."""

from __future__ import annotations

import argparse
import json
import math
import re
import tempfile
from pathlib import Path
from typing import Any

from .. import activation, frontend
from ..errors import UserError
from .files import locate


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "compare",
        help="run a saved model on remx and on stock MXNet",
        epilog="The exit status is 0 if the outputs agree, 1 if they differ, and 2 after an error.",
    )
    add_model_options(parser)
    option = parser.add_argument
    option("--seconds", type=amount, default=1.0, help="how long each library is timed (1)")
    option("--stock", metavar="LIB", type=Path, help="stock's libmxnet.so (the installed one)")
    option("--json", action="store_true", help="print the report as JSON")
    parser.set_defaults(handler=compare)


def add_model_options(parser: argparse.ArgumentParser) -> None:
    option = parser.add_argument
    option("model", metavar="MODEL", help="a prefix, a symbol or parameter file, or their folder")
    option("--params", metavar="FILE", type=Path, help="the parameters (the latest epoch's)")
    repeated: dict[str, Any] = {"action": "append", "default": []}
    option("--shape", metavar="[NAME=]1,3,224,224", type=shape, help="of an input", **repeated)
    option("--input", metavar="[NAME=]FILE.npy", type=named, help="your own values", **repeated)
    option("--tolerance", type=amount, default=1e-4, help="of an output's largest value (1e-4)")


def named(text: str) -> tuple[str, str]:
    """The name is empty if it is left out."""
    name, has_name, value = text.partition("=")
    return (name, value) if has_name else ("", text)


def shape(text: str) -> tuple[str, tuple[int, ...]]:
    name, value = named(text)
    lengths = tuple(map(int, re.split(r"\s*[,x]\s*|\s+", value.strip(" ()[],"))))
    if min(lengths) < 1:
        raise ValueError(text)
    return name, lengths


def amount(text: str) -> float:
    if not 0 <= float(text) < math.inf:
        raise ValueError(text)
    return float(text)


def stock_library(chosen: Path | None) -> Path:
    library = chosen or frontend.folder() / "libmxnet.so"
    if library.is_file():
        return library.resolve()
    if chosen:
        raise UserError(f"{chosen} is not a file: --stock names stock MXNet's libmxnet.so")
    raise UserError(
        f"stock MXNet is not installed: run `{frontend.GET_STOCK}`, which leaves NumPy alone, "
        "or name its libmxnet.so with --stock"
    )


def compare(args: argparse.Namespace) -> int:
    files = locate(args.model, args.params)
    activation.require_ready()
    stock = stock_library(args.stock)
    # These import NumPy and the frontend, which the other commands do without.
    from .inputs import choose_inputs
    from .report import make_report, print_report
    from .sides import run_side

    inputs = choose_inputs(files, args.shape, args.input, may_ask=not args.json)
    with tempfile.TemporaryDirectory(prefix="remx-compare-") as folder:
        theirs = run_side(files, inputs, Path(folder, "stock"), args.seconds, stock)
        ours = run_side(files, inputs, Path(folder, "remx"), args.seconds, None)
        report = make_report(files, inputs, ours, theirs, args.tolerance)
    if args.json:
        print(json.dumps(report, indent=2, allow_nan=False))
    else:
        print_report(report)
    return 0 if report["agree"] else 1
