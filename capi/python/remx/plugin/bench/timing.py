"""Times the passes of a call, and the copy that stands for the machine's bandwidth."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import mxnet as mx
import numpy as np

from ..check.call import Call, is_float, to_mx, to_numpy
from ..check.gradient import heads_for


class Timing(NamedTuple):
    seconds: float
    # The least that any implementation reads and writes.
    bytes: int


def _median_seconds(work: Callable[[], Any], budget: float) -> float:
    """The first call prepares the operator, and is not counted."""
    work()
    mx.nd.waitall()
    times: list[float] = []
    end = time.perf_counter() + budget
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def _bytes(arrays: Iterable[Any]) -> int:
    return sum(array.size * np.dtype(array.dtype).itemsize for array in arrays)


def copying(moved: int, budget: float) -> float:
    """The seconds for reading half of so many bytes, and writing the other half, on all threads."""
    source = mx.nd.ones(max(1, moved // 8))
    target = mx.nd.ones_like(source)
    copies = (lambda: source.copyto(target), lambda: mx.nd.negative(source, out=target))
    return min(_median_seconds(copy, budget / 2) for copy in copies)


def passes(call: Call, budget: float) -> dict[str, Timing]:
    """Forward in prediction, and backward in training if it has a gradient."""
    arrays = call.arrays()
    moved = _bytes([*arrays, *call.node.invoke(arrays)])
    times = {"forward": Timing(_median_seconds(lambda: call.node.invoke(arrays), budget), moved)}
    if backward := _backward(call, budget):
        times["backward"] = backward
    return times


def _backward(call: Call, budget: float) -> Timing | None:
    arrays = call.arrays()
    variables = [arrays[index] for index in call.real_inputs()]
    for variable in variables:
        variable.attach_grad()
    with mx.autograd.record():
        outputs = call.run(arrays)
    values = to_numpy(outputs)
    if not variables or not any(map(is_float, values)):
        return None
    heads = [to_mx(head.astype(value.dtype)) for head, value in zip(heads_for(values), values)]
    try:
        seconds = _median_seconds(lambda: mx.autograd.backward(outputs, heads, True), budget)
    except mx.MXNetError as error:
        if str(error).endswith("has no gradient"):
            return None
        raise
    return Timing(seconds, _bytes([*heads, *variables]))
