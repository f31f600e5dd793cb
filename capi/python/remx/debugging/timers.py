"""Times the program's Python: its start, its waits for data, and its blocks."""

from __future__ import annotations

import functools
import inspect
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from .host import Observer
from .places import block_name


@dataclass
class Tally:
    """Of the calls of one block, or of one loader."""

    calls: int = 0
    # Without the time in the library.
    seconds: float = 0.0


class Timers:
    """They count on the thread that makes them, from then on."""

    def __init__(self, mx: Any, observer: Observer) -> None:
        self._mx, self._observer, self._thread = mx, observer, threading.get_ident()
        self._start, self._is_in_block, self._is_loading = time.perf_counter(), False, False
        # Python's seconds before the first batch or pass.
        self.setup: float | None = None
        # By the kind of loader. The kernels that they run are counted apart.
        self.loaders: dict[str, Tally] = {}
        self.loading_kernels = 0.0
        # By name: the outermost hybrid blocks that run eagerly, and those that trace their graphs.
        self.eager: dict[str, Tally] = {}
        self.tracing: dict[str, Tally] = {}
        self._time_blocks()
        self._time_loaders()

    def elapsed(self) -> float:
        return time.perf_counter() - self._start

    def in_python(self) -> float:
        return self.elapsed() - sum(self._observer.spent())

    def _begin(self) -> float:
        now = self.in_python()
        self.setup = now if self.setup is None else self.setup
        return now

    def _time_blocks(self) -> None:
        mx = self._mx
        call, forward = mx.gluon.Block.__call__, mx.executor.Executor.forward

        @functools.wraps(call)
        def timed_call(block: Any, *args: Any, **kwargs: Any) -> Any:
            is_counted = not (self._is_in_block or self._is_loading) and self._is_ours()
            if not is_counted or not isinstance(block, mx.gluon.HybridBlock):
                return call(block, *args, **kwargs)
            is_eager = not (block._active or isinstance(block, mx.gluon.SymbolBlock))
            tallies = self.eager if is_eager else self.tracing if block._cached_op is None else {}
            start, self._is_in_block = self._begin(), True
            try:
                return call(block, *args, **kwargs)
            finally:
                self._is_in_block = False
                if not any(isinstance(arg, mx.sym.Symbol) for arg in args):
                    tally = tallies.setdefault(block_name(block), Tally())
                    # The first call also makes the parameters.
                    tally.seconds += self.in_python() - start if tally.calls else 0
                    tally.calls += 1

        @functools.wraps(forward)
        def timed_forward(*args: Any, **kwargs: Any) -> Any:
            if self.setup is None and self._is_ours():
                self._begin()
            return forward(*args, **kwargs)

        mx.gluon.Block.__call__, mx.executor.Executor.forward = timed_call, timed_forward

    def _is_ours(self) -> bool:
        return threading.get_ident() == self._thread

    def _load(self, loader: str, fetch: Callable[[], Any]) -> Any:
        if self._is_loading or not self._is_ours():
            return fetch()
        start, kernels, self._is_loading = self._begin(), self._observer.spent().kernels, True
        try:
            return fetch()
        finally:
            self._is_loading, tally = False, self.loaders.setdefault(loader, Tally())
            tally.calls, tally.seconds = tally.calls + 1, tally.seconds + self.in_python() - start
            self.loading_kernels += self._observer.spent().kernels - kernels

    def _kind_of(self, loader: Any) -> str:
        if isinstance(loader, self._mx.io.DataIter):
            return type(loader).__name__
        return "DataLoader with workers" if getattr(loader, "_num_workers", 1) else "DataLoader"

    def _time_method(self, owner: type, name: str) -> None:
        method = vars(owner)[name]

        def batches(generator: Iterator[Any], kind: str) -> Iterator[Any]:
            end = object()
            while (batch := self._load(kind, lambda: next(generator, end))) is not end:
                yield batch

        @functools.wraps(method)
        def timed(own: Any, *args: Any, **kwargs: Any) -> Any:
            kind = self._kind_of(own)
            result = self._load(kind, lambda: method(own, *args, **kwargs))
            return batches(result, kind) if inspect.isgenerator(result) else result

        setattr(owner, name, timed)

    def _time_loaders(self) -> None:
        module = self._mx.gluon.data.dataloader
        self._time_method(module.DataLoader, "__iter__")
        self._time_method(module._MultiWorkerIter, "__next__")

        def time_iterator(kind: type[Any]) -> None:
            for name in ("__next__", "next", "reset"):
                if inspect.isfunction(vars(kind).get(name)):
                    self._time_method(kind, name)
            for subclass in kind.__subclasses__():
                time_iterator(subclass)

        time_iterator(self._mx.io.DataIter)
        self._mx.io.DataIter.__init_subclass__ = classmethod(time_iterator)
