import ctypes
import json

import mxnet as mx
import numpy as np
import pytest
from mxnet.base import _LIB, SymbolHandle, c_str, c_str_array, check_call

from support import STOCK, assert_close, check_signature

TESTED_OTHERWISE = [
    "_CachedOp",
    "_CachedOpThreadSafe",
    "_CrossDeviceCopy",
    "_CustomFunction",
    "_NoGradient",
    "_cond",
    "_foreach",
    "_symbol_gradient",
    "_while_loop",
]
X, H, W = (mx.sym.var(name) for name in "xhw")
SHAPES = {"x": (5, 2, 3), "h": (2, 3), "w": (3, 3)}


def recurrence():
    def step(row, state):
        state = mx.sym.tanh(mx.sym.dot(state, W) + row)
        return state * 2, state

    return mx.sym.Group(mx.sym.contrib.foreach(step, X, H))


def nested():
    def outer(row, state):
        rows, total = mx.sym.contrib.foreach(lambda r, s: (r * s, s + r), row, mx.sym.sum(W, 0))
        return rows, state * mx.sym.broadcast_like(total.reshape((1, 3)), state)

    return mx.sym.Group(mx.sym.contrib.foreach(outer, X, H))


def three_steps():
    def step(i, state):
        state = mx.sym.dot(state, W) + mx.sym.take(X, mx.sym.BlockGrad(i)).squeeze(axis=0)
        return state, [i + 1, state]

    start = [mx.sym.zeros((1,)), H]
    rows, (_, last) = mx.sym.contrib.while_loop(lambda i, _: i < 3, step, start, max_iterations=5)
    return mx.sym.Group([rows.slice_axis(0, 0, 3), last])


def branch(sign):
    chosen = mx.sym.sum(X * X) * sign > 0
    return mx.sym.contrib.cond(chosen, lambda: mx.sym.dot(H, W), lambda: H * mx.sym.sum(X, 0))


def wrapped(operator="_CachedOp"):
    inner = mx.sym.dot(mx.sym.relu(X), W) * mx.sym.sum(X).reshape((1, 1, 1)).broadcast_like(X)
    return getattr(mx.sym._internal, operator)(X * 2, W, subgraph=inner.tojson()) + X


def run(text, cached):
    """The outputs and gradients of a saved symbol."""
    symbol, rng = mx.sym.load_json(text), np.random.default_rng(0)
    names = symbol.list_inputs()
    arrays = [mx.nd.array(rng.uniform(-1, 1, SHAPES[name])) for name in names]
    if cached:
        for array in arrays:
            array.attach_grad()
        with mx.autograd.record():
            outputs = mx.base._as_list(mx.nd.CachedOp(symbol)(*arrays))
        mx.autograd.backward(outputs)
        gradients = [array.grad for array in arrays]
    else:
        gradients = [mx.nd.zeros_like(array) for array in arrays]
        executor = symbol.bind(mx.cpu(), arrays, gradients)
        outputs = executor.forward(is_train=True)
        executor.backward([mx.nd.ones_like(output) for output in outputs])
    return [array.asnumpy() for array in outputs + gradients]


def stock_json(make, *arguments):
    return make(*arguments).tojson()


@pytest.mark.parametrize(
    "make", [(recurrence,), (nested,), (three_steps,), (branch, 1), (branch, -1), (wrapped,)]
)
def test_agrees_with_stock_whoever_saved_it(make):
    ours, theirs = stock_json(*make), STOCK.call(stock_json, *make)
    expected = STOCK.call(run, ours, False)
    for text, cached in [(ours, False), (ours, True), (theirs, False)]:
        for got, want in zip(run(text, cached), expected, strict=True):
            assert_close(got, want)


@pytest.mark.parametrize("name", sorted(set(TESTED_OTHERWISE) - {"_symbol_gradient"}))
def test_signature(name):
    check_signature(name)


def test_shapes_follow_through_loops():
    def step(row, state):
        return mx.sym.FullyConnected(row, num_hidden=4, name="fc"), state + 1

    arguments, outputs, _ = mx.sym.contrib.foreach(step, X, H)[0].infer_shape(x=(5, 2, 3), h=(1,))
    assert (arguments[2:], outputs) == ([(4, 3), (4,)], [(5, 2, 4)])
    assert three_steps().infer_shape(**SHAPES)[1] == [(3, 2, 3), (2, 3)]


@pytest.mark.parametrize("limit", [0, 2])
def test_steps_that_did_not_run_are_zeros(limit):
    rows, _ = mx.sym.contrib.while_loop(
        lambda h: h < limit + 1, lambda h: (h * 10, [h + 1]), [H], max_iterations=4
    )
    got = rows.eval(h=mx.nd.ones(1))[0].asnumpy()
    assert got.tolist() == [[10.0 * (step + 1) * (step < limit)] for step in range(4)]


def test_a_loop_variable_may_grow_but_a_stacked_output_may_not():
    def doubled(has_output):
        def step(h):
            return [h] * has_output, [mx.sym.concat(h, h, dim=0)]

        rows, last = mx.sym.contrib.while_loop(lambda h: h.sum() < 5, step, [H], max_iterations=9)
        return mx.sym.Group(rows + last).eval(h=mx.nd.ones(1))

    assert doubled(False)[0].shape == (8,)
    with pytest.raises(mx.MXNetError, match=r"_while_loop.*output 0.*\(2,\) at step 1"):
        doubled(True)


def test_bad_loops_are_refused():
    grows = mx.sym.contrib.foreach(lambda r, s: (r, mx.sym.concat(s, s, dim=0)), X, H)[1]
    with pytest.raises(mx.MXNetError, match="_foreach"):
        grows.infer_shape(x=(2, 3), h=(1,))
    with pytest.raises(mx.MXNetError, match="condition must give one element"):
        mx.sym.contrib.cond(H, lambda: H + 1, lambda: H - 1).eval(h=mx.nd.ones(2))
    damaged = json.loads(recurrence().tojson())
    damaged["nodes"][-1]["attrs"]["in_data_locs"] = "[7]"
    with pytest.raises(mx.MXNetError, match="locations"):
        mx.sym.load_json(json.dumps(damaged)).infer_shape(**SHAPES)


def test_a_long_loop_takes_no_stack():
    total = mx.sym.contrib.foreach(lambda row, state: ([], state + row), X, H)[1]
    x, gradient = mx.nd.ones((20000, 2)), mx.nd.zeros((20000, 2))
    executor = total.bind(mx.cpu(), {"x": x, "h": mx.nd.zeros(2)}, {"x": gradient})
    assert executor.forward(is_train=True)[0].asnumpy().tolist() == [20000, 20000]
    executor.backward()
    assert (gradient.asnumpy() == 1).all()


def test_symbol_gradient():
    loss, out = mx.sym.dot(H, W) ** 2, SymbolHandle()
    check_call(_LIB.MXSymbolGrad(loss.handle, 1, c_str_array(["w"]), ctypes.byref(out)))
    h, w = np.arange(6.0).reshape(2, 3), np.eye(3)
    saved = mx.sym.load_json(mx.sym.Symbol(out).tojson())
    got = saved.eval(h=mx.nd.array(h), w=mx.nd.array(w))[0].asnumpy()
    assert_close(got, (2 * h.T @ h).astype("float32"))
    with pytest.raises(mx.MXNetError, match="no argument 'v'"):
        check_call(_LIB.MXSymbolGrad(loss.handle, 1, c_str_array(["v"]), ctypes.byref(out)))


def test_partitioning_by_names_keeps_the_results():
    symbol, out = mx.sym.exp(mx.sym.sin(mx.sym.dot(H, W))) + H, SymbolHandle()
    names = c_str_array(["exp", "sin"])
    check_call(
        _LIB.MXBuildSubgraphByOpNames(symbol.handle, c_str("default"), 2, names, ctypes.byref(out))
    )
    text = mx.sym.Symbol(out).tojson()
    operators = [node["op"] for node in json.loads(text)["nodes"] if node["op"] != "null"]
    assert operators == ["dot", "_CachedOp", "elemwise_add"]
    for got, want in zip(run(text, True), run(symbol.tojson(), True), strict=True):
        assert_close(got, want)


def test_nodes_of_mxnets_own_passes():
    safe, plain = (run(wrapped(name).tojson(), True) for name in TESTED_OTHERWISE[1::-1])
    assert_close(safe[0], plain[0])
    copied = mx.sym._internal._CrossDeviceCopy()(H)
    total = (copied + mx.sym._internal._NoGradient()).eval(h=mx.nd.array([1, 2]))[0]
    assert total.asnumpy().tolist() == [1, 2]
    with pytest.raises(mx.MXNetError, match=r"autograd\.Function"):
        mx.sym._internal._CustomFunction()
