"""`remx profile`: runs a program, and says where its time went."""

from __future__ import annotations

import argparse
import importlib.util
import os
import runpy
import sys
import traceback
from pathlib import Path
from typing import Any

from . import activation
from .errors import UserError, last_line
from .pages import add_html_option, require_writable
from .run import require_script


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser("profile", help="show where a program's time goes")
    parser.add_argument(
        "--trace", metavar="FILE", type=Path, default="profile.json", help="(%(default)s)"
    )
    parser.add_argument("--top", metavar="N", type=count, default=20, help="rows (%(default)s)")
    add_html_option(parser)
    parser.add_argument("-m", dest="is_module", action="store_true", help="PROGRAM is a module")
    parser.add_argument("words", metavar="PROGRAM [ARGUMENT ...]", nargs=argparse.REMAINDER)
    parser.set_defaults(handler=profile, error=parser.error)


def count(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def profile(args: argparse.Namespace) -> int:
    if not args.words:
        args.error("name a script, or a module after -m")
    program = args.words[0]
    sys.path[0] = os.getcwd() if args.is_module else str(Path(program).resolve().parent)
    if not args.is_module:
        require_script(program)
    elif program[:1] in "." or not importlib.util.find_spec(program.partition(".")[0]):
        raise UserError(f"there is no module {program}: install it, or start in its folder")
    trace = require_writable(args.trace, "--trace")
    page = args.html and require_writable(args.html, "--html")
    activation.require_ready()
    from .debugging.recording import Recording

    # It starts when the program has imported mxnet, so that can set variables first.
    recordings: list[Recording] = []
    activation.on_import.append(lambda mx: recordings.append(Recording(mx, trace)))
    process, sys.argv[:] = os.getpid(), args.words
    status, failure = run_program(program, args.is_module)
    if os.getpid() != process:
        return status
    if recordings:
        report = recordings[0].finish(" ".join(args.words))
        if report.layers or not failure:
            report.show(args.top)
            # The program may have chosen another file, for a profile of its own.
            if trace.is_file():
                print(f"\nThe trace, for https://ui.perfetto.dev, is {trace}")
            if page:
                report.write_page(page)
                print(f"The page is {page}")
    elif not failure:
        failure = "did not import mxnet, so there is nothing to profile"
    if failure:
        sys.stdout.flush()
        print(f"remx: {program} {failure}", file=sys.stderr)
    return status


def run_program(program: str, is_module: bool) -> tuple[int, str | None]:
    """Its exit status, and what has gone wrong if anything has."""
    try:
        if is_module:
            runpy.run_module(program, run_name="__main__", alter_sys=True)
        else:
            runpy.run_path(os.path.abspath(program), run_name="__main__")
    except SystemExit as end:
        if isinstance(end.code, int) or end.code is None:
            return end.code or 0, f"ended on remx with status {end.code}" if end.code else None
        return 1, f"failed on remx: {last_line(end.code)}"
    except KeyboardInterrupt:
        return 130, "was interrupted"
    except Exception as error:
        return 1, describe_failure(error)
    return 0, None


def describe_failure(error: Exception) -> str:
    frames = traceback.walk_tb(error.__traceback__)
    ours = ("mxnet", "remx", "runpy", "pkgutil")
    lines = [
        f" at {frame.f_code.co_filename}:{line}"
        for frame, line in frames
        if str(frame.f_globals.get("__name__")).partition(".")[0] not in ours
    ]
    where = lines[-1] if lines else ""
    if isinstance(error, EOFError) and "reading a line" in str(error):
        return f"asked for input on remx{where}, and there is none"
    return f"failed on remx{where}: {type(error).__name__}: {last_line(error)}"
