"""The library's observer, which times kernels and checks results."""

from __future__ import annotations

import _thread
import atexit
import ctypes
import json
import sys
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..library import require_library

TIMES, CHECKS = 1, 2


class Spent(NamedTuple):
    """One thread's seconds inside the library."""

    kernels: float
    planning: float
    observing: float


class Observer:
    """A process has one. `locate` numbers the caller's place, and `stops_at` judges a finding."""

    def __init__(
        self, locate: Callable[[], int], stops_at: Callable[[Any], bool] = lambda _: False
    ) -> None:
        self._library = require_library()
        self._callbacks = (
            ctypes.CFUNCTYPE(ctypes.c_uint32)(locate),
            ctypes.CFUNCTYPE(ctypes.c_bool, ctypes.c_char_p)(lambda it: stops_at(json.loads(it))),
        )
        atexit.register(self.switch, 0)
        _repeat_lost_interrupts()

    def switch(self, activities: int) -> None:
        self._library.RemxObserve(activities, *self._callbacks)

    def plan_in_turns(self, threads: Sequence[int]) -> None:
        """Each kernel's calls cut their tasks for so many threads in turn. 0 is the real number."""
        self._library.RemxPlanInTurns(len(threads), (ctypes.c_uint32 * len(threads))(*threads))

    def observations(self) -> dict[str, Any]:
        text = ctypes.c_char_p()
        self._library.RemxObservations(ctypes.byref(text))
        return dict(json.loads(text.value or b""))

    def spent(self) -> Spent:
        seconds = (ctypes.c_double * 3)()
        self._library.RemxObservedSeconds(seconds)
        return Spent(*seconds)


def _repeat_lost_interrupts() -> None:
    """ctypes drops what a callback raises, and Ctrl-C can arrive during one."""
    former = sys.unraisablehook

    def hook(unraisable: Any) -> None:
        if unraisable.exc_type is KeyboardInterrupt:
            threading.Timer(0.01, _thread.interrupt_main).start()
        else:
            former(unraisable)

    sys.unraisablehook = hook


def peak_bytes(totals: dict[str, Any]) -> int:
    """Of the arrays on the fullest device, from the totals of `mx.profiler`."""
    levels = totals.get("Memory", {}).get("Device Storage", {})
    return round(1000 * max((level["Max"] for level in levels.values()), default=0))
