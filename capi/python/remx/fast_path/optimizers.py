"""A step of plain SGD or Adam updates many weights in each call."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import chain
from typing import Any

from .arrays import DENSE
from .replacing import originals, replacing

_FLOAT32, _GPU = 0, 2
_METHODS = ("update", "update_multi_precision", "_update_impl")
# The library compares each pair of a call's operands, to find those that overlap.
_WEIGHTS_IN_CALL = 32


def speed_up(mx: Any, extension: Any) -> None:
    module, classic, numpy_style = mx.optimizer.optimizer, mx.nd.NDArray, mx.np.ndarray
    plain, updates = originals(module.Updater), {module.SGD: _sgd, module.Adam: _adam}
    methods = {kind: [getattr(kind, name, None) for name in _METHODS] for kind in updates}

    def is_unchanged(optimizer: Any) -> bool:
        present = [getattr(type(optimizer), name, None) for name in _METHODS]
        has_own = not vars(optimizer).keys().isdisjoint(_METHODS)
        # A plugin can replace the operator.
        is_adam_intact = module.adam_update is mx.nd.op.adam_update
        return present == methods[type(optimizer)] and is_adam_intact and not has_own

    def are_usual(arrays: Sequence[Any], optimizer: Any) -> bool:
        classes = {classic, numpy_style if getattr(optimizer, "allow_np_array", False) else classic}
        return (
            classes.issuperset(map(type, arrays))
            # A weight that comes twice is updated twice.
            and len(set(map(id, arrays))) == len(arrays)
            and set(map(extension.dtype_code, arrays)) == {_FLOAT32}
            and set(map(extension.storage_code, arrays)) == {DENSE}
            and all(kind != _GPU for kind, _ in set(map(extension.device, arrays)))
        )

    @replacing(module.Updater)
    def __call__(self: Any, index: Any, grad: Any, weight: Any) -> None:
        optimizer = self.optimizer
        if not (
            type(index) is type(grad) is type(weight) is tuple
            and len(index) == len(grad) == len(weight) > 1
            # The first step makes the states, or moves those that have been loaded.
            and all(map(self.states.__contains__, index))
            and all(map(self.states_synced.get, index))
            and type(optimizer) in updates
            and is_unchanged(optimizer)
            and are_usual(weight + grad, optimizer)
            and not extension.is_recording()
        ):
            plain.__call__(self, index, grad, weight)
            return
        optimizer._set_current_context(extension.device(weight[0])[1])
        weights, grads = ([array.as_nd_ndarray() for array in it] for it in (weight, grad))
        rates = _count_and_rate(optimizer, index, self.aggregate_updates)
        decays, states = optimizer._get_wds(index), [self.states[key] for key in index]
        options = {"rescale_grad": optimizer.rescale_grad}
        if optimizer.clip_gradient:
            options["clip_gradient"] = optimizer.clip_gradient
        for start in range(0, len(index), _WEIGHTS_IN_CALL):
            part = slice(start, start + _WEIGHTS_IN_CALL)
            columns = index[part], weights[part], grads[part], states[part]
            options.update(out=weights[part], lrs=rates[part], wds=decays[part])
            options["num_weights"] = len(index[part])
            updates[type(optimizer)](mx, optimizer, columns, options)


def _count_and_rate(optimizer: Any, indices: Sequence[Any], aggregates: bool) -> list[float]:
    """A scheduler is asked for each of the plain path's groups, with the count of that time."""
    size = optimizer.aggregate_num if aggregates else 1
    size = len(indices) if optimizer.lr_scheduler is None else size
    rates = []
    for start in range(0, len(indices), size):
        group = indices[start : start + size]
        optimizer._update_count(group)
        rates += optimizer._get_lrs(group)
    return rates


def _sgd(mx: Any, optimizer: Any, columns: Any, options: dict[str, Any]) -> None:
    module, (_, weights, grads, states) = mx.optimizer.optimizer, columns
    if optimizer.momentum > 0:
        arrays = chain(*zip(weights, grads, states))
        module.multi_sgd_mom_update(*arrays, momentum=optimizer.momentum, **options)
    else:
        module.multi_sgd_update(*chain(*zip(weights, grads)), **options)


def _adam(mx: Any, optimizer: Any, columns: Any, options: dict[str, Any]) -> None:
    indices, weights, grads, states = columns
    beta1, beta2 = optimizer.beta1, optimizer.beta2
    counts = [optimizer._index_update_count[index] for index in indices]
    corrections = {t: math.sqrt(1.0 - beta2**t) / (1.0 - beta1**t) for t in set(counts)}
    rates = [rate * corrections[t] for rate, t in zip(options["lrs"], counts)]
    own = {"lrs": rates, "beta1": beta1, "beta2": beta2, "epsilon": optimizer.epsilon}
    arrays = chain(*zip(weights, grads, *zip(*states)))
    mx.nd._internal._multi_adam_update(*arrays, **(options | own))
