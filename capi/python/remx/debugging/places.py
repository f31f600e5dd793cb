"""Where in the user's program a call comes from: which block, and which lines."""

from __future__ import annotations

import os
import sys
import sysconfig
import threading
from types import FrameType
from typing import Any, NamedTuple

from ..system import in_forked_child

# What the frontend's modules do for a program, by the starts of their names.
JOBS = {
    "mxnet.optimizer": "optimizer",
    "mxnet.gluon.trainer": "optimizer",
    "mxnet.kvstore": "key-value store",
    "mxnet.metric": "metric",
    "mxnet.initializer": "initialization",
    "mxnet.gluon.parameter": "initialization",
    "mxnet.io": "data",
    "mxnet.image": "data",
    "mxnet.gluon.data.dataloader": "data",
}
STANDARD_LIBRARY = sysconfig.get_path("stdlib") + os.sep
USERS, NOT_USERS = "user", ""


class Line(NamedTuple):
    file: str
    number: int

    def __str__(self) -> str:
        return f"{self.file}:{self.number}"


class Place(NamedTuple):
    """`lines` are the user's, the innermost first."""

    block: str | None = None
    job: str | None = None
    lines: tuple[Line, ...] = ()


def block_name(block: Any) -> str:
    return str(block.name or type(block).__name__)


class Places:
    """Numbers each place that it is asked about, with up to `depth` lines."""

    def __init__(self, mx: Any, depth: int) -> None:
        self._block_call, self._depth = mx.gluon.Block.__call__.__code__, depth
        self._owners: dict[str, str] = {}
        self._numbers: dict[Place, int] = {}
        self._places: dict[int | None, Place] = {}
        self._lock = threading.RLock()
        in_forked_child(lambda: setattr(self, "_lock", threading.RLock()))

    def __getitem__(self, number: int | None) -> Place:
        return self._places.get(number, Place())

    def locate(self) -> int:
        place = self.here()
        with self._lock:
            number = self._numbers.setdefault(place, len(self._numbers))
            self._places[number] = place
        return number

    def here(self) -> Place:
        block, job, frame = None, None, sys._getframe().f_back
        lines: list[Line] = []
        while frame and not (block and len(lines) == self._depth):
            code = frame.f_code
            owner = self._owners.get(code.co_filename)
            owner = self._owner_of(frame) if owner is None else owner
            if owner is USERS:
                if len(lines) < self._depth:
                    lines.append(Line(code.co_filename, frame.f_lineno))
            elif code is self._block_call:
                block = block or block_name(frame.f_locals["self"])
            elif owner and not block:
                job = job or owner
            frame = frame.f_back
        return Place(block, job, tuple(lines))

    def _owner_of(self, frame: FrameType) -> str:
        """The user, or a job of the frontend, or neither."""
        module, file = str(frame.f_globals.get("__name__")), frame.f_code.co_filename
        if module.partition(".")[0] in ("mxnet", "remx"):
            owner = next((JOBS[start] for start in JOBS if module.startswith(start)), NOT_USERS)
        elif file.startswith(("<frozen", STANDARD_LIBRARY)) and "-packages" not in file:
            owner = NOT_USERS
        else:
            owner = USERS
        # The frontend's generated functions and the user's `-c` are both in <string>.
        if file != "<string>":
            self._owners[file] = owner
        return owner
