"""`remx enable` and `remx disable`: a `.pth` file imports remx whenever this Python starts."""

from __future__ import annotations

import argparse
import os
import site
import subprocess
import sys
from importlib import metadata
from pathlib import Path
from typing import Any

from . import activation, pip_record
from .errors import UserError
from .library import PACKAGE

HOOK = "remx-enabled.pth"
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


def _site_folders() -> list[str]:
    own = [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
    return [*own, *site.getsitepackages()]


def hook_in_use() -> Path | None:
    return next(filter(Path.is_file, (Path(folder, HOOK) for folder in _site_folders())), None)


def _install_folder() -> Path:
    """Where remx's record lies. Links or an editable install may keep its files elsewhere."""
    locate = "import importlib.util as u; print(u.find_spec('remx').origin, end='')"
    found = subprocess.run([sys.executable, "-E", "-c", locate], cwd="/", capture_output=True)
    origin = Path(os.fsdecode(found.stdout))
    if origin.is_file() and origin.samefile(PACKAGE / "__init__.py"):
        for record in metadata.distributions(name="remx", path=_site_folders()):
            return Path(str(record.locate_file("")))
    raise UserError(f"remx runs from {PACKAGE}, outside this environment: `pip install` it")


def _refusal(folder: Path, error: OSError) -> UserError:
    return UserError(f"cannot change {folder}: {error.strerror}. Run this as the folder's owner.")


def enable(_: argparse.Namespace) -> int:
    folder = _install_folder()
    activation.require_ready()
    try:
        (folder / HOOK).write_text(HOOK_LINE)
        is_recorded = pip_record.add(folder)
    except OSError as error:
        raise _refusal(folder, error) from None
    also = ", and pip counts mxnet as installed" if is_recorded else ""
    print(f"From now on {sys.executable} starts on remx{also}. `remx disable` undoes that.")
    if other := activation.OVERRIDDEN_LIBRARY:
        print(f"First unset MXNET_LIBRARY_PATH: programs that have it keep {other}.")
    return 0


def disable(_: argparse.Namespace) -> int:
    folder = _install_folder()
    try:
        (folder / HOOK).unlink(missing_ok=True)
        pip_record.remove(folder)
    except OSError as error:
        raise _refusal(folder, error) from None
    print(f"From now on {sys.executable} starts without remx.")
    return 0
