"""`remx profile`: runs a program under the profiler, and prints each operator's share."""

import argparse
import importlib.util
import json
import os
import runpy
import sys
import time
from pathlib import Path
from typing import Any

from . import activation
from .errors import UserError
from .run import require_script


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser("profile", help="show where a program's time goes")
    parser.add_argument(
        "--trace", metavar="FILE", type=Path, default="profile.json", help="(%(default)s)"
    )
    parser.add_argument("--top", metavar="N", type=count, default=20, help="rows (%(default)s)")
    parser.add_argument("-m", dest="is_module", action="store_true", help="PROGRAM is a module")
    parser.add_argument("words", metavar="PROGRAM [ARGUMENT ...]", nargs=argparse.REMAINDER)
    parser.set_defaults(handler=profile, error=parser.error)


def count(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


class Recording:
    """Starts when the program has imported mxnet, so that it can set variables before that."""

    def __init__(self, trace: Path) -> None:
        self.trace = trace.absolute()
        self._process = os.getpid()
        self._mx: Any = None
        self._start = 0.0

    def start(self, mx: Any) -> None:
        mx.profiler.set_config(filename=str(self.trace), aggregate_stats=True, profile_api=False)
        mx.profiler.set_state("run")
        self._mx, self._start = mx, time.perf_counter()

    def finish(self, top: int) -> None:
        if os.getpid() != self._process:
            return
        if self._mx is None:
            print("remx: nothing to profile: the program did not import mxnet", file=sys.stderr)
            return
        elapsed, profiler = 1000 * (time.perf_counter() - self._start), self._mx.profiler
        profiler.set_state("stop")
        totals = json.loads(profiler.dumps(format="json"))["Time"].get("operator", {})
        profiler.dump()
        print_table(totals, elapsed, top)
        # The program may have chosen another file, for a profile of its own.
        if self.trace.is_file():
            print(f"The trace, for https://ui.perfetto.dev, is {self.trace}")


def print_table(totals: dict[str, dict[str, float]], elapsed: float, top: int) -> None:
    rows = [(name, int(row["Count"]), row["Total"]) for name, row in totals.items()]
    rows.sort(key=lambda row: -row[2])
    inside = sum(row[2] for row in rows)
    if rest := rows[top:]:
        rows[top:] = [(f"({len(rest)} more)", sum(r[1] for r in rest), sum(r[2] for r in rest))]
    width = max([8, *(len(row[0]) for row in rows)])
    print(f"\n{'operator':<{width}}{'calls':>10}{'total ms':>12}{'mean ms':>10}{'share':>8}")
    for name, calls, total in rows:
        figures = f"{calls:10}{total:12.1f}{total / calls:10.3f}{total / elapsed:8.1%}"
        print(f"{name:<{width}}{figures}")
    print(f"\nOperators took {inside:.0f} ms of the {elapsed:.0f} ms since `import mxnet`.")


def profile(args: argparse.Namespace) -> int:
    if not args.words:
        args.error("name a script, or a module after -m")
    program = args.words[0]
    sys.path[0] = os.getcwd() if args.is_module else str(Path(program).resolve().parent)
    if not args.is_module:
        require_script(program)
    elif program[:1] in "." or not importlib.util.find_spec(program.partition(".")[0]):
        raise UserError(f"there is no module {program}: install it, or start in its folder")
    activation.require_ready()
    recording = Recording(args.trace)
    if recording.trace.is_dir() or not os.access(recording.trace.parent, os.W_OK | os.X_OK):
        raise UserError(f"cannot write {recording.trace}: choose another file with --trace")
    activation.on_import.append(recording.start)
    sys.argv[:] = args.words
    try:
        if args.is_module:
            runpy.run_module(program, run_name="__main__", alter_sys=True)
        else:
            runpy.run_path(os.path.abspath(program), run_name="__main__")
    finally:
        recording.finish(args.top)
    return 0
