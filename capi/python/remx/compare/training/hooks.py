"""Finds a script's training steps, and the arrays of each.

A step is an update by a `Trainer`, a `Module` or a `FeedForward`. A script that has none of these
updates its arrays itself, and each of its backward passes is a step.
"""

from __future__ import annotations

import inspect
from collections.abc import Iterable
from itertools import chain
from typing import Any

from .job import GRADIENT, STATISTIC, WEIGHT, Key
from .losses import loss_of
from .patching import after, around
from .steps import Observer

Arrays = dict[Key, Any]


def _add(arrays: Arrays, name: str, weights: Iterable[Any], gradients: Iterable[Any]) -> None:
    """One of each for every context."""
    learned = [gradient for gradient in gradients if gradient is not None]
    for kind, copies in [(WEIGHT if learned else STATISTIC, weights), (GRADIENT, learned)]:
        for copy in copies:
            key = Key(kind, name)
            while key in arrays:
                key = Key(kind, f"{key.name} on {copy.context}")
            arrays[key] = copy


class Hooks:
    def __init__(self, mx: Any, observer: Observer) -> None:
        self._mx, self._observer, self._has_optimizer = mx, observer, False
        # Gluon's, in the order of their first use.
        self._used: dict[Any, None] = {}
        self._attached: list[Any] = []
        self._executors: list[Any] = []

    def install(self) -> None:
        mx, gluon = self._mx, self._mx.gluon
        after(mx.nd.NDArray, "backward", lambda head, *_, **__: self._differentiated([head]))
        after(mx.autograd, "backward", lambda heads, *_, **__: self._differentiated(heads))
        after(mx.executor.Executor, "backward", lambda executor, *_, **__: self._ran(executor))
        after(gluon.Parameter, "data", self._use)
        for array in (mx.nd.NDArray, mx.np.ndarray):
            after(array, "attach_grad", self._attach)
        after(gluon.Trainer, "__init__", self._expect_updates)
        after(mx.mod.Module, "init_optimizer", self._expect_updates)
        after(mx.executor_manager.DataParallelExecutorManager, "__init__", self._expect_updates)
        for name in ("step", "update"):
            around(gluon.Trainer, name, self._update_by_trainer)
        for name in ("_update_params", "_update_params_on_kvstore"):
            around(mx.model, name, self._update_by_module)
            around(mx.module.module, name, self._update_by_module)
        disturb = self._observer.disturb
        after(gluon.Parameter, "_init_impl", lambda it, *_: disturb(it._data))
        group = mx.module.executor_group.DataParallelExecutorGroup
        after(group, "set_params", lambda it, *_, **__: disturb(chain(*it.param_arrays)))

    def _expect_updates(self, *_: Any, **__: Any) -> None:
        self._has_optimizer, self._attached = True, []

    def _use(self, parameter: Any, *_: Any, **__: Any) -> None:
        if self._mx.autograd.is_recording():
            self._used[parameter] = None

    def _attach(self, array: Any, *_: Any, **__: Any) -> None:
        if not (self._has_optimizer or any(array is known for known in self._attached)):
            self._attached.append(array)

    def _of_parameters(self, parameters: Iterable[Any]) -> Arrays:
        places, arrays = {parameter: i for i, parameter in enumerate(self._used)}, Arrays()
        for parameter in sorted(parameters, key=lambda it: places.get(it, -1)):
            _add(arrays, parameter.name, parameter._data or [], parameter._grad or [])
        return arrays

    def _differentiated(self, heads: Any) -> None:
        heads = heads if isinstance(heads, (list, tuple)) else [heads]
        with self._observer.paused():
            values = [head.asnumpy() for head in heads]
            loss = sum(float(value.mean(dtype="float64")) for value in values if value.size)
            self._observer.add_outputs([("loss", value) for value in values], loss)
        if not self._has_optimizer:
            arrays = self._of_parameters(self._used)
            for number, array in enumerate(self._attached, 1):
                _add(arrays, f"array {number}", [array], [array.grad])
            self._observer.step(arrays, None, lambda: None)

    def _ran(self, executor: Any) -> None:
        with self._observer.paused():
            values = [output.asnumpy() for output in executor.outputs]
            named = zip(executor._symbol.list_outputs(), values)
            self._observer.add_outputs(list(named), loss_of(executor, values))
        if not any(executor is known for known in self._executors):
            self._executors.append(executor)
        if not self._has_optimizer:
            arrays = self._statistics()
            for name, gradient in executor.grad_dict.items():
                if gradient is not None:
                    _add(arrays, name, [executor.arg_dict[name]], [gradient])
            self._observer.step(arrays, None, lambda: None)

    def _statistics(self) -> Arrays:
        arrays = Arrays()
        while self._executors:
            for name, state in self._executors.pop(0).aux_dict.items():
                _add(arrays, name, [state], [])
        return arrays

    def _update_by_trainer(self, update: Any, trainer: Any, /, *args: Any, **options: Any) -> None:
        arrays, optimizer = self._of_parameters(trainer._params), type(trainer._optimizer).__name__
        self._observer.step(arrays, optimizer, lambda: update(trainer, *args, **options))

    def _update_by_module(self, update: Any, /, *args: Any, **options: Any) -> None:
        given, arrays = inspect.signature(update).bind(*args, **options).arguments, Arrays()
        for entry in zip(given["param_names"], given["param_arrays"], given["grad_arrays"]):
            _add(arrays, *entry)
        updater: Any = given.get("updater") or getattr(given["kvstore"], "_updater", None)
        optimizer = type(updater.optimizer).__name__ if hasattr(updater, "optimizer") else None
        arrays |= self._statistics()
        self._observer.step(arrays, optimizer, lambda: update(*args, **options))
