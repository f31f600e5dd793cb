"""`remx config`: the flags with which a C or C++ program builds against this library."""

import argparse
import shlex
import subprocess
from collections.abc import Callable
from typing import Any

from . import system
from .library import IN_CHECKOUT, PACKAGE, library_path, require_library

HEADERS = PACKAGE.parents[1] / "libmxnet/include" if IN_CHECKOUT else PACKAGE / "include"
PARTS = {
    "cflags": "the compiler's flags",
    "libs": "the linker's flags",
    "includedir": "the folder of the headers",
    "libdir": "the folder of the library",
}


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser("config", help="print compiler and linker flags")
    for part, meaning in PARTS.items():
        parser.add_argument(
            f"--{part}", dest="parts", action="append_const", const=part, help=meaning
        )
    parser.set_defaults(handler=config)


def config(args: argparse.Namespace) -> int:
    require_library()
    folder = library_path().parent
    join: Callable[[list[str]], str]
    join, libs = shlex.join, [f"-L{folder}", f"-Wl,-rpath,{folder}", "-lmxnet"]
    if system.NAME == "Windows":
        join, libs = subprocess.list2cmdline, [str(library_path())]
    answers = {
        "cflags": join([f"-I{HEADERS}"]),
        "libs": join(libs),
        "includedir": str(HEADERS),
        "libdir": str(folder),
    }
    print(*(answers[part] for part in args.parts or ["cflags", "libs"]))
    return 0
