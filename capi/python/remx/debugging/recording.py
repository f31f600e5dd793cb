"""Records a running program for `remx profile`."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from ..system import in_forked_child
from .advice import advise
from .host import TIMES, Observer, peak_bytes
from .kernels import read_kernels
from .layers import sum_by_layer
from .layouts import mark_layouts
from .places import Places
from .profile_report import MODELLED_CORES, Profile
from .scaling import Model
from .timers import Timers

# Most calls plan for the real threads, so that the layers' times stay true.
TURNS = (0, *MODELLED_CORES, *[0] * 13)


class Recording:
    """Is on from when it is made. `mx.profiler` writes the trace, and counts the memory."""

    def __init__(self, mx: Any, trace: Path) -> None:
        self._profiler, self._places = mx.profiler, Places(mx, depth=1)
        self._observer = Observer(self._places.locate)
        self._timers = Timers(mx, self._observer)
        self._profiler.set_config(filename=str(trace), aggregate_stats=True, profile_api=False)
        self._profiler.set_state("run")
        self._observer.plan_in_turns(TURNS)
        self._observer.switch(TIMES)
        in_forked_child(lambda: self._observer.switch(0))

    def finish(self, program: str) -> Profile:
        self._observer.switch(0)
        timers, spent = self._timers, self._observer.spent()
        python, setup = timers.in_python(), timers.setup or 0.0
        loading = sum(tally.seconds for tally in timers.loaders.values())
        split = {
            "kernels": spent.kernels - timers.loading_kernels,
            "planning graphs": spent.planning,
            "waiting for data": loading + timers.loading_kernels,
            "Python, and its calls of the library": python - setup - loading,
            "Python, before the first batch or pass": setup,
            "the profiler itself": spent.observing,
        }
        self._profiler.set_state("stop")
        peak = peak_bytes(json.loads(self._profiler.dumps(format="json") or "{}"))
        self._profiler.dump()
        observations = self._observer.observations()
        kernels = read_kernels(observations)
        mark_layouts(kernels)
        layers = sum_by_layer(kernels, self._places)
        advice = advise(timers, observations["detours"], self._places)
        elsewhere = sum(kernel.seconds for kernel in kernels) - spent.kernels
        model = Model(kernels, serial_seconds=python - setup + spent.planning)
        return Profile(program, split, layers, advice, peak, elsewhere, model)
