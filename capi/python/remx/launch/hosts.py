"""Reads a hostfile, and gives each process a machine."""

from __future__ import annotations

import re
from pathlib import Path

from ..errors import UserError

# mpirun hands a name to ssh and to a shell, so it must be neither an option nor code.
_LINE = re.compile(r"((?:\w[\w.-]*@)?\w[\w.-]*)(?:\s+slots=([1-9]\d{0,3}))?", re.ASCII)


def read(path: Path) -> list[str]:
    """A machine's name for each of its slots."""
    try:
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise UserError(f"cannot read the hostfile {path}: {error.strerror}") from None
    slots = []
    for number, line in enumerate(text.split("\n"), 1):
        if line := line.partition("#")[0].strip():
            if not (match := _LINE.fullmatch(line)):
                raise UserError(f"{path}, line {number}: expected HOST [slots=N], not {line!r}")
            slots += [match[1]] * int(match[2] or 1)
    if not slots:
        raise UserError(f"the hostfile {path} names no machine")
    return slots


def place(slots: list[str], workers: int, servers: int) -> list[str]:
    """The workers take the slots in turn, and then the servers do."""
    return [slots[index % len(slots)] for index in range(workers + servers)]
