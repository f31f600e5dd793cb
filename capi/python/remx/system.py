"""What differs between Linux, macOS and Windows."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from collections.abc import Callable
from pathlib import PurePath
from typing import NoReturn

from .errors import UserError

NAME = {"darwin": "macOS", "win32": "Windows"}.get(sys.platform, "Linux")
IS_LINUX = NAME == "Linux"
LIBRARY_SUFFIX = {"Linux": ".so", "macOS": ".dylib", "Windows": ".dll"}[NAME]
# MXNet's name for its library.
HOST_FILE = f"libmxnet{LIBRARY_SUFFIX}"


def library_file(name: str) -> str:
    """The file that cargo builds for a library of this name."""
    return f"{'' if NAME == 'Windows' else 'lib'}{name}{LIBRARY_SUFFIX}"


def library_name(file: str | PurePath) -> str:
    return PurePath(file).stem.removeprefix("lib")


def require_linux(what: str, reason: str) -> None:
    if not IS_LINUX:
        raise UserError(f"{what} works only on Linux, and this is {NAME}: {reason}")


def become(command: list[str]) -> NoReturn:
    """On Windows `exec` would return to the shell at once, and lose the status and the quoting."""
    if sys.platform != "win32":
        os.execv(command[0], command)
    child = subprocess.Popen(command, close_fds=False)
    # Ctrl-C reaches the child too, which decides what it means.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    status = child.wait()
    # That of a crash has the sign bit, which `exit` takes only as a sign.
    raise SystemExit(status - (status >> 31 << 32))


def end_quietly_in_a_pipe() -> None:
    """As when the output is piped into `head`."""
    if sys.platform != "win32":
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)


def in_forked_child(action: Callable[[], object]) -> None:
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=action)


def usable_cpus() -> int | None:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
