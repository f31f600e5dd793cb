"""How whole models gain from more cores: measured from one thread to two, and modelled beyond.

The model is that of `remx profile`. Here the kernels run on one thread while they cut their tasks
for 2, 16 and 64 in turn, so its figure for two is a prediction that the measurement checks.
"""

from __future__ import annotations

import argparse
import ctypes
import dataclasses
import itertools
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path

sys.path.insert(0, str(Path(__file__).with_name("engines")))

from remx.debugging.host import TIMES, Observer
from remx.debugging.kernels import read_kernels
from remx.debugging.scaling import Model
from workloads import WORKLOADS, Indices, Workload

CORES = (2, 16, 64)
HEADINGS = ("one thread ms", "outside kernels", "measured 2", *(f"model {it}" for it in CORES))


def _rows() -> dict[str, Workload]:
    bert, images = WORKLOADS["bert_padded"], WORKLOADS["resnet50_b16"]
    sentences = tuple(
        dataclasses.replace(it, shape=(16, *it.shape[1:]))
        for it in bert.inputs
        if isinstance(it, Indices)
    )
    rows = [
        *(it for it in WORKLOADS.values() if it.group == "inference"),
        dataclasses.replace(bert, name="bert_b16", inputs=sentences),
        *(it for it in WORKLOADS.values() if it.group == "training"),
        dataclasses.replace(
            images, name="train_resnet50", group="training", labels=Indices((16,), 1000)
        ),
    ]
    return {row.name: row for row in rows}


ROWS = _rows()


def _durations(step: Callable[[], object], seconds: float) -> list[float]:
    durations: list[float] = []
    while sum(durations) <= seconds:
        start = time.perf_counter()
        step()
        durations.append(time.perf_counter() - start)
    return durations


def _model(step: Callable[[], object], rounds: int) -> tuple[Model, float]:
    """With the share of one thread's time that is outside kernels."""
    observer, turns = Observer(lambda: 0), (1, *CORES)
    observer.plan_in_turns(turns)
    observer.switch(TIMES)
    outside = []
    for _ in range(rounds * len(turns)):
        start = time.perf_counter() - sum(observer.spent())
        step()
        outside.append(time.perf_counter() - sum(observer.spent()) - start)
    observer.switch(0)
    serial = min(outside) * len(outside)
    model = Model(read_kernels(observer.observations()), serial)
    return model, serial / (serial + observer.spent().kernels)


def _measure(workload: Workload, seconds: float, limits: int) -> None:
    warnings.simplefilter("ignore")
    import mxnet as mx

    import mxnet_cases

    case, turns = mxnet_cases.build(workload, tuned=False), itertools.cycle([0, 1])

    def step() -> None:
        case.step(next(turns))

    def best_time(threads: int) -> float:
        mx.base.check_call(mx.base._LIB.MXSetNumOMPThreads(ctypes.c_int(threads)))
        return min(_durations(step, seconds / 4))

    step()
    times = [(best_time(2), best_time(1)) for _ in range(2)]
    two, one = map(min, zip(*times, strict=True))
    model, outside = _model(step, rounds=max(1, int(seconds / one / 4)))
    figures = [f"{1000 * one:.1f}", f"{outside:.1%}", f"{one / two:.2f}"]
    figures += [f"{model.speed_up(cores):.{2 if cores == 2 else 1}f}" for cores in CORES]
    print(_line(workload.name, figures), flush=True)
    for limit in model.limits(16)[:limits]:
        print(
            f"    {limit.kernel} loses {limit.lost_share:.0%} of the time on 16 cores: it gains"
            f" {limit.speed_up:.1f}, does {limit.growth:.2f} times the work,"
            f" is {limit.serial_share:.0%} serial,"
            f" and has {limit.tasks_per_loop:.0f} tasks in a loop"
        )


def _line(name: str, cells: list[str]) -> str:
    padded = (cell.rjust(len(heading)) for cell, heading in zip(cells, HEADINGS, strict=True))
    return f"{name:<22}" + "  ".join(padded)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(ROWS)} (default: all)")
    parser.add_argument("--seconds", type=float, default=1.0, help="measured, and again modelled")
    parser.add_argument("--limits", type=int, default=0, help="list so many kernels for each row")
    parser.add_argument("--here", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if unknown := set(args.names) - set(ROWS):
        parser.error(f"there is no row {min(unknown)}")
    if not args.seconds > 0:
        parser.error("--seconds must be above 0")
    if args.here:
        _measure(ROWS[args.names[0]], args.seconds, args.limits)
        return
    print(_line("", list(HEADINGS)), flush=True)
    options = ["--here", "--seconds", str(args.seconds), "--limits", str(args.limits)]
    for name in args.names or ROWS:
        command = [sys.executable, "-m", "remx", "run", __file__, *options, name]
        if subprocess.run(command).returncode != 0:
            sys.exit(f"{name} failed")


if __name__ == "__main__":
    main()
