"""Independent branches of a plan run side by side, and nothing but the trace shows it."""

import json
from functools import partial

import mxnet as mx
import numpy as np
import pytest

from support import remx_with

ONE, FOUR = (remx_with(OMP_NUM_THREADS=count) for count in "14")
# A plan measures its first three runs.
RUNS = 6
# Sorting one row of this length is serial, and long enough to be moved.
LENGTH = 6000


def branches(x, y):
    """With shared inputs, views, steps that work in place, and random draws."""
    shared = x * y
    first = mx.sym.sort(shared).reshape((2, -1)).reshape((-1,)) + mx.sym.random.uniform_like(x)
    second = mx.sym.argsort(mx.sym.Dropout(shared, mode="always"))
    third = mx.sym.sort(mx.sym.gammaln(shared.reshape((1, -1)))).reshape((-1,))
    return mx.sym.Group([mx.sym.sort(y), first * second + third, mx.sym.gamma(shared)])


def results_of_branches(writes_inputs):
    mx.random.seed(3)
    call, results = mx.nd.CachedOp(branches(mx.sym.var("x"), mx.sym.var("y"))), []
    for _ in range(RUNS):
        x, y = (mx.nd.random.uniform(0.5, 2, LENGTH) for _ in range(2))
        outputs = call(x, y, out=[x, mx.nd.empty(LENGTH), y] if writes_inputs else None)
        results.append([output.asnumpy() for output in outputs])
    return np.array(results)


@pytest.mark.parametrize("writes_inputs", [False, True])
def test_results_and_random_numbers_are_those_of_one_thread(writes_inputs):
    alone, together = (side.call(results_of_branches, writes_inputs) for side in (ONE, FOUR))
    np.testing.assert_array_equal(together, alone)


def order_of_starts(path):
    x = mx.sym.var("x")
    call = mx.nd.CachedOp(mx.sym.Group([mx.sym.argsort(mx.sym.sort(x)), mx.sym.topk(-x, k=LENGTH)]))
    run = partial(call, mx.nd.random.uniform(shape=LENGTH))
    for _ in range(RUNS):
        run()
    mx.profiler.set_config(filename=str(path))
    mx.profiler.set_state("run")
    run()
    mx.profiler.set_state("stop")
    mx.profiler.dump()
    events = json.loads(path.read_text())["traceEvents"]
    starts = sorted((it["ts"], it["name"]) for it in events if it.get("ph") in ("B", "X"))
    return [name for _, name in starts if name in ("argsort", "topk")]


def test_a_later_branch_starts_before_an_earlier_one_ends(tmp_path):
    assert ONE.call(order_of_starts, tmp_path / "one.json") == ["argsort", "topk"]
    assert FOUR.call(order_of_starts, tmp_path / "four.json") == ["topk", "argsort"]


def errors_of_branches():
    x, indices = mx.sym.var("x"), mx.sym.var("indices")
    take = partial(mx.sym.take, indices=indices, mode="raise")
    # The second branch fails a stage before the first.
    outputs = [take(mx.sym.sort(x), name="first"), take(x, name="second")]
    call, data = mx.nd.CachedOp(mx.sym.Group(outputs)), mx.nd.random.uniform(shape=LENGTH)
    for _ in range(RUNS):
        call(data, mx.nd.zeros(2 * LENGTH))
    messages = []
    for index in (None, 0, 1):
        failed = call(data, mx.nd.full(2 * LENGTH, LENGTH))
        with pytest.raises(Exception) as raised:
            mx.nd.waitall() if index is None else failed[index].wait_to_read()
        messages.append(str(raised.value))
    return messages


def test_errors_come_in_the_order_of_the_graph():
    messages = FOUR.call(errors_of_branches)
    assert messages == ONE.call(errors_of_branches)
    assert ["'first'" in message for message in messages] == [True, True, False]
