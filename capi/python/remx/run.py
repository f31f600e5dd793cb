"""`remx run`: becomes a Python interpreter in which remx is already imported."""

import argparse
import os
import sys
from typing import Any, NoReturn

from .activation import TRAP_NAN, require_ready
from .errors import UserError
from .system import become

USAGE = "remx run [--trap-nan] (script.py | -m module | -c code) [args ...]"


def add_parser(subparsers: Any) -> None:
    # No prefix that a user would type, so that every word reaches the program untouched.
    parser = subparsers.add_parser(
        "run", help="run a Python program on remx", usage=USAGE, prefix_chars="\0", add_help=False
    )
    parser.add_argument("words", nargs=argparse.REMAINDER)
    parser.set_defaults(handler=run, error=parser.error)


def require_script(path: str) -> None:
    if not os.path.exists(path):
        raise UserError(
            f"{os.path.abspath(path)} does not exist: name a Python script, or a module after -m"
        )


def run(args: argparse.Namespace) -> NoReturn:
    words: list[str] = args.words
    if words[:1] in (["-h"], ["--help"]):
        print(f"usage: {USAGE}\n\n  --trap-nan  stop at the first new NaN or infinity")
        raise SystemExit(0)
    if words[:1] == ["--trap-nan"]:
        os.environ[TRAP_NAN], words = "1", words[1:]
    if not words:
        args.error("name a script, a module or code to run")
    # Some of Python's own options (-I, -E, -S) would skip the start-up hook.
    if words[0].startswith("-") and words[0] not in ("-m", "-c"):
        args.error(f"unknown option {words[0]}")
    if not words[0].startswith("-"):
        require_script(words[0])
    require_ready()
    # Importing this package has prepared the environment.
    become([sys.executable, *words])
