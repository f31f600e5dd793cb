"""`remx compare`: runs a script or a saved model on remx and on stock MXNet. Do they agree?"""

from __future__ import annotations

import argparse
import json
import math
import re
import signal
import sys
import tempfile
from pathlib import Path
from typing import Any

from .. import activation, frontend
from ..errors import UserError
from ..pages import add_html_option, require_writable
from ..system import require_linux
from .files import locate

USAGE = "remx compare [options] train.py [args ...]\n       remx compare MODEL [options]"
MODEL_TOLERANCE, TRAINING_TOLERANCE = 1e-4, 1e-3


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "compare",
        help="run a training script or a saved model on remx and on stock MXNet",
        usage=USAGE,
        epilog="A script's --tolerance is relative to each array's root mean square (1e-3). "
        "The exit status is 0 if the libraries agree, 1 if they differ, and 2 after an error.",
        # A script's own option may begin as two of ours do.
        allow_abbrev=False,
    )
    add_model_options(parser)
    option = parser.add_argument
    option("arguments", nargs=argparse.REMAINDER, help="the script's own")
    option("--seconds", type=amount, default=1.0, help="how long each library is timed (1)")
    option("--stock", metavar="LIB", type=Path, help="stock's libmxnet.so (the installed one)")
    option("--json", action="store_true", help="print the report as JSON")
    add_html_option(parser)
    option = parser.add_argument_group("for a script").add_argument
    option("--steps", type=count, default=20, help="how many training steps are compared (20)")
    option("--seed", type=seed, default=0, help="for a script that sets none (0)")
    option("--timeout", type=amount, default=600.0, help="the most seconds between steps (600)")
    option("--unguarded", action="store_true", help="run even if this Linux has no Landlock")
    parser.set_defaults(handler=compare, parser=parser, tolerance=None)


def add_model_options(parser: argparse.ArgumentParser) -> None:
    option = parser.add_argument
    option("model", metavar="MODEL", help="a prefix, a symbol or parameter file, or their folder")
    option("--params", metavar="FILE", type=Path, help="the parameters (the latest epoch's)")
    repeated: dict[str, Any] = {"action": "append", "default": []}
    option("--shape", metavar="[NAME=]1,3,224,224", type=shape, help="of an input", **repeated)
    option("--input", metavar="[NAME=]FILE.npy", type=named, help="your own values", **repeated)
    option(
        "--tolerance",
        type=amount,
        default=MODEL_TOLERANCE,
        help="of an output's largest value (1e-4)",
    )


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


def count(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def seed(text: str) -> int:
    if not 0 <= int(text) < 2**31:
        raise ValueError(text)
    return int(text)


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


def _is_script(name: str) -> bool:
    if name.endswith(".py") or not Path(name).is_file():
        return name.endswith(".py")
    with open(name, "rb") as file:
        return file.read(2) == b"#!"


def _take_own_options(args: argparse.Namespace) -> None:
    """Those that follow a model. After a script, `--json` and `--html`, unless it names them."""
    ours, theirs, words = [], [], iter(args.arguments)
    if not _is_script(args.model):
        ours = list(words)
    elif not Path(args.model).is_file():
        raise UserError(f"{args.model} does not exist: name a Python script or a saved model")
    for word in words:
        name = word.partition("=")[0]
        if name in ("--json", "--html") and name.encode() not in Path(args.model).read_bytes():
            ours += [word, next(words, "")] if word == "--html" else [word]
        else:
            theirs.append(word)
    model = args.model
    args.parser.parse_args([*ours, "--", model], args)
    if args.model != model or args.arguments:
        args.parser.error(f"unrecognized arguments: {args.model}")
    args.arguments = theirs


def compare(args: argparse.Namespace) -> int:
    require_linux("`remx compare`", "it needs the library of stock MXNet 1.9.1")
    _take_own_options(args)
    page = args.html and require_writable(args.html, "--html")
    # So that the runs and their files are cleared away, as after Ctrl-C.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    is_script = _is_script(args.model)
    with tempfile.TemporaryDirectory(prefix="remx-compare-") as folder:
        report = (_compare_script if is_script else _compare_model)(args, Path(folder).resolve())
    from . import report as of_model
    from .training import report as of_script

    views = of_script if is_script else of_model
    if args.json:
        print(json.dumps(report, indent=2, allow_nan=False))
    else:
        views.print_report(report)
    if page:
        views.write_report_page(report, page)
    return 0 if report["agree"] else 1


def _compare_script(args: argparse.Namespace, folder: Path) -> dict[str, Any]:
    from .training import landlock
    from .training.comparison import compare_training
    from .training.job import Job

    if args.params or args.shape or args.input:
        raise UserError("--params, --shape and --input are for a saved model, not for a script")
    activation.require_ready()
    stock, is_guarded = stock_library(args.stock), landlock.version() > 0
    if not (is_guarded or args.unguarded):
        raise UserError(
            "this Linux has no Landlock, so the script's subprocesses and native libraries could "
            "overwrite your files. If they write none, add --unguarded"
        )
    limits = (args.steps, args.seed, args.timeout)
    job = Job(args.model, args.arguments, stock, *limits, is_guarded, folder)
    return compare_training(job, TRAINING_TOLERANCE if args.tolerance is None else args.tolerance)


def _compare_model(args: argparse.Namespace, folder: Path) -> dict[str, Any]:
    files = locate(args.model, args.params)
    activation.require_ready()
    stock = stock_library(args.stock)
    # These import NumPy and the frontend, which the other commands do without.
    from .inputs import choose_inputs
    from .report import make_report
    from .sides import run_side

    inputs = choose_inputs(files, args.shape, args.input, may_ask=not args.json)
    given = {name for name, _ in args.input}
    made_up = [] if "" in given else [name for name in inputs if name not in given]
    theirs = run_side(files, inputs, made_up, folder / "stock", args.seconds, stock)
    ours = run_side(files, inputs, made_up, folder / "remx", args.seconds, None)
    tolerance = MODEL_TOLERANCE if args.tolerance is None else args.tolerance
    return make_report(files, inputs, ours, theirs, tolerance)
