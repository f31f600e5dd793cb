"""A model of the speed-up on more cores, from each loop's tasks and the serial time between."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from .kernels import Kernel, TimedCall


class Limit(NamedTuple):
    """What the calls of one kernel lose to too few tasks, to repeated work or to serial parts."""

    kernel: str
    # Of the whole modelled time.
    lost_share: float
    speed_up: float
    # The work when it is cut for that many threads, over the least.
    growth: float
    # Of that work.
    serial_share: float
    tasks_per_loop: float


def _work(kernel: Kernel) -> float:
    return kernel.calls * min(call.work for call in kernel.scaling)


def _call_on(kernel: Kernel, cores: int) -> TimedCall:
    """A kernel with few calls may never have planned for that many threads."""
    return min(kernel.scaling, key=lambda call: abs(call.threads - cores))


def _seconds(kernel: Kernel, cores: int) -> float:
    return kernel.calls * _call_on(kernel, cores).seconds[cores]


@dataclass
class Model:
    """`cores` is 2, 16 or 64. The memory's bandwidth and the overlap of branches are left out."""

    kernels: Sequence[Kernel]
    # Outside kernels, as in Python.
    serial_seconds: float = 0.0

    def seconds(self, cores: int) -> float:
        return self.serial_seconds + sum(_seconds(kernel, cores) for kernel in self.kernels)

    def speed_up(self, cores: int) -> float:
        """Over one core."""
        return (self.serial_seconds + sum(map(_work, self.kernels))) / self.seconds(cores)

    def limits(self, cores: int) -> list[Limit]:
        """The worst first."""
        by_name: dict[str, list[Kernel]] = defaultdict(list)
        for kernel in self.kernels:
            by_name[kernel.name].append(kernel)
        whole, limits = self.seconds(cores), []
        for name, kernels in by_name.items():
            work, seconds = sum(map(_work, kernels)), Model(kernels).seconds(cores)
            calls = [(kernel.calls, _call_on(kernel, cores)) for kernel in kernels]
            serial = sum(count * call.serial for count, call in calls)
            loops = sum(count * call.loops for count, call in calls)
            tasks = sum(count * call.tasks for count, call in calls)
            cut = sum(count * call.work for count, call in calls)
            if work > 0:
                lost = (seconds - work / cores) / whole
                figures = (work / seconds, cut / work, serial / cut, tasks / max(loops, 1))
                limits.append(Limit(name, lost, *figures))
        return sorted(limits, key=lambda limit: -limit.lost_share)
