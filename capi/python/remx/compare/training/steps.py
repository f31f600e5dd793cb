"""What a run does at each training step: it saves the arrays, or compares them with those saved."""

from __future__ import annotations

import contextlib
import math
import os
import pickle
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..sides import peak_mib
from .calls import Capture, replay
from .job import OUTPUT, WEIGHT, Key, Role, Step
from .measures import LEAST_SIZE, distance, rounding_of, scales, size_of, values_of

if TYPE_CHECKING:
    from .child import Run

# A script may go through any number of backward passes without a step.
MOST_OUTPUTS = 64
# Of a weight in the gauge: the least in units of its last place, and the most as a share of it.
LEAST_DISTURBANCE, MOST_DISTURBANCE = 32, 1e-3


class Observer:
    def __init__(self, mx: Any, run: Run) -> None:
        self._mx, self._run, self._job, self._role = mx, run, run.job, run.role
        self._outputs: dict[Key, Any] = {}
        self._losses: list[float] = []
        self._last_files: dict[Key, Path] = {}
        self._start, self._is_stepping = time.perf_counter(), False
        self._noise = np.random.default_rng(0)
        self._disturbance, calls = run.job.rounding, run.job.records / "calls"
        if run.role is Role.GAUGE:
            capture = Capture(mx, lambda: len(run.outcome.steps) + 1 == run.job.probed_step)
            run.last_task = lambda: capture.save(calls)
        elif run.role is Role.LOCKSTEP:
            run.last_task = lambda: run.outcome.calls.extend(replay(mx, calls))

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """What happens meanwhile counts towards neither the time nor the peak of memory."""
        self._mx.nd.waitall()
        start, outcome = time.perf_counter(), self._run.outcome
        outcome.peak_mib = max(outcome.peak_mib, peak_mib())
        with self._mx.autograd.pause(), np.errstate(all="ignore"):
            yield
        self._mx.nd.waitall()
        with contextlib.suppress(OSError):
            Path("/proc/self/clear_refs").write_text("5")
        self._start += time.perf_counter() - start

    def add_outputs(self, outputs: list[tuple[str, Any]], loss: float | None) -> None:
        for name, values in outputs[: MOST_OUTPUTS - len(self._outputs)]:
            is_taken = Key(OUTPUT, name) in self._outputs
            self._outputs[Key(OUTPUT, name + f" {len(self._outputs) + 1}" * is_taken)] = values
        self._losses += [] if loss is None else [loss]

    def step(
        self, arrays: dict[Key, Any], optimizer: str | None, update: Callable[[], Any]
    ) -> None:
        if self._is_stepping or os.getpid() != self._run.process:
            update()
            return
        steps, self._is_stepping = self._run.outcome.steps, True
        with self.paused():
            loss = sum(self._losses) / len(self._losses) if self._losses else None
            step, arrays = Step(loss, 0, optimizer), self._outputs | arrays
            self._outputs, self._losses = {}, []
            manifest = self._job.records / f"{len(steps)}"
            if self._role is Role.RECORD:
                self._save(arrays, manifest)
            else:
                step.errors = self._compare(arrays, manifest)
                self._calibrate(step)
        try:
            update()
        finally:
            self._is_stepping = False
        with self.paused():
            self.disturb(array for key, array in arrays.items() if key.kind == WEIGHT)
            with open(self._job.folder(self._role) / "progress", "a") as progress:
                progress.write(".")
        step.seconds, self._start = time.perf_counter() - self._start, time.perf_counter()
        steps.append(step)
        if len(steps) == self._job.steps:
            self._run.finish()

    def _calibrate(self, step: Step) -> None:
        """Stock's own sums can be much further off than its last place, as in a batch norm. So the
        gauge aims at twice the rounding that has been seen, however the model amplifies it."""
        if seen := step.largest(OUTPUT):
            self._disturbance *= min(max(2 * self._job.rounding / seen, 0.1), 3)

    def _save(self, arrays: dict[Key, Any], manifest: Path) -> None:
        needed = sum(math.prod(it.shape) * np.dtype(it.dtype).itemsize for it in arrays.values())
        if shutil.disk_usage(self._job.records).free < 3 * needed:
            lack = f"has no room for more steps in {self._job.scratch.parent}: set TMPDIR"
            self._run.note(f"The comparison {lack}.")
            self._run.finish(None if self._run.outcome.steps else lack)
        sizes, files, rows = {}, {}, {}
        for index, (key, array) in enumerate(arrays.items()):
            values, earlier = values_of(array), self._last_files.get(key)
            sizes[key] = size_of(key, values, np.load(earlier) if earlier else None)
            files[key] = manifest.with_name(f"{manifest.name}-{index}.npy")
            np.save(files[key], values)
            if getattr(array, "stype", "") == "row_sparse":
                rows[key] = array.indices.asnumpy()
            if key.kind == WEIGHT and earlier and (values == 1).all():
                # With fix_gamma, stock undoes the decay of a scale that neither library reads.
                sizes[key] = math.inf
            if not np.isfinite(values).all():
                self._run.note("Stock itself gets NaN or infinity.")
        self._last_files |= {key: file for key, file in files.items() if key.kind == WEIGHT}
        manifest.write_bytes(pickle.dumps((scales(sizes), files, rows)))

    def _compare(self, arrays: dict[Key, Any], manifest: Path) -> dict[Key, float]:
        scale, files, rows = pickle.loads(manifest.read_bytes())
        errors = dict.fromkeys([*files, *arrays], math.inf)
        for key in files.keys() & arrays.keys():
            values, expected = values_of(arrays[key]), np.load(files[key])
            errors[key] = distance(values, expected) / scale[key] if scale[key] < math.inf else 0
            fits = key.kind != OUTPUT and values.shape == expected.shape
            if fits and errors[key] and self._role is not Role.FREE:
                self._overwrite(arrays[key], expected, rows.get(key))
        return errors

    def _overwrite(self, array: Any, values: Any, rows: Any = None) -> None:
        nd = self._mx.nd
        if array.stype == "row_sparse" and rows is not None:
            nd.sparse.row_sparse_array((values[rows], rows), values.shape).copyto(array)
        elif array.stype == "default":
            array._sync_copyfrom(values)

    def disturb(self, weights: Iterable[Any]) -> None:
        """In the gauge's run, changes them as another order of summation would change a result."""
        for array in weights if self._role is Role.GAUGE else []:
            values = array.asnumpy()
            share = max(self._disturbance, LEAST_DISTURBANCE * rounding_of(values))
            spread = min(share, MOST_DISTURBANCE) * (np.abs(values) + LEAST_SIZE)
            noise = spread * self._noise.standard_normal(values.shape, dtype="float32")
            self._overwrite(array, (values + noise).astype(values.dtype))
