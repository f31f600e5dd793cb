"""`remx enable` and `remx disable`: a `.pth` file imports remx whenever this Python starts."""

import argparse
import site
import sys
from pathlib import Path
from typing import Any

from . import activation
from .errors import UserError
from .library import PACKAGE

HOOK = PACKAGE.parent / "remx-enabled.pth"
# Harmless once remx is uninstalled. A process that is given another library keeps it.
HOOK_LINE = (
    "import os, importlib.util; "
    "os.environ.get('MXNET_LIBRARY_PATH', '') in ('', os.environ.get('REMX_LIBRARY')) "
    "and importlib.util.find_spec('remx') and __import__('remx')\n"
)


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser("enable", help="put every program of this environment on remx")
    parser.set_defaults(handler=enable)
    subparsers.add_parser("disable", help="undo `remx enable`").set_defaults(handler=disable)


def is_enabled() -> bool:
    return HOOK.is_file()


def _require_installed() -> None:
    folders = [*site.getsitepackages(), site.getusersitepackages()]
    if HOOK.parent not in [Path(folder).resolve() for folder in folders]:
        raise UserError(f"remx runs from {PACKAGE}, outside this environment: `pip install` it")


def _refusal(error: OSError) -> UserError:
    return UserError(f"cannot change {HOOK}: {error.strerror}. Run this as the folder's owner.")


def enable(_: argparse.Namespace) -> int:
    _require_installed()
    activation.require_ready()
    try:
        HOOK.write_text(HOOK_LINE)
    except OSError as error:
        raise _refusal(error) from None
    print(f"From now on {sys.executable} starts on remx. `remx disable` undoes that.")
    if other := activation.OVERRIDDEN_LIBRARY:
        print(f"First unset MXNET_LIBRARY_PATH: programs that have it keep {other}.")
    return 0


def disable(_: argparse.Namespace) -> int:
    _require_installed()
    try:
        HOOK.unlink(missing_ok=True)
    except OSError as error:
        raise _refusal(error) from None
    print(f"From now on {sys.executable} starts without remx.")
    return 0
