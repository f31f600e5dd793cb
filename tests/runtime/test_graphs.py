"""The tape, executors and cached operators: they agree with each other and with stock."""

import json
import threading

import mxnet as mx
import numpy as np
import pytest

from support import STOCK, assert_close

# Views, in-place candidates, broadcasts, several outputs and compositions.
STEPS = [
    lambda F, a, b: F.tanh(a),
    lambda F, a, b: a * b,
    lambda F, a, b: a + b,
    lambda F, a, b: F.add_n(a, b, a),
    lambda F, a, b: F.reshape(F.reshape(a, shape=(-1,)), shape=(4, 4)),
    lambda F, a, b: F.identity(a),
    lambda F, a, b: F.dot(a, b) / 4,
    lambda F, a, b: F.broadcast_sub(a, F.mean(b, axis=0, keepdims=True)),
    lambda F, a, b: F.concat(F.split(a, 2, axis=0)[1], F.split(b, 2, axis=0)[0], dim=0),
    lambda F, a, b: F.softmax(F.transpose(a)),
    lambda F, a, b: F.BlockGrad(a) * b,
]


def random_graph(F, inputs, seed):
    random, values = np.random.RandomState(seed), list(inputs)
    for _ in range(12):
        a, b = (values[index] for index in random.randint(len(values), size=2))
        values.append(STEPS[random.randint(len(STEPS))](F, a, b))
    total = F.add_n(*inputs) * 0 + values[-1]
    return [total, *(values[index] for index in random.randint(len(values), size=2))]


def run_graph(way, seed):
    random = np.random.RandomState(seed)
    arrays = [mx.nd.array(random.uniform(-1, 1, (4, 4))) for _ in range(6)]
    inputs, heads, names = arrays[:3], arrays[3:], ["a", "b", "c"]
    requests = ["write", *random.choice(["write", "add", "null"], 2)]
    buffers = [mx.nd.ones((4, 4)) for _ in inputs]
    mx.autograd.mark_variables(inputs, buffers, requests)
    symbol = mx.sym.Group(random_graph(mx.sym, [mx.sym.var(name) for name in names], seed))
    bound = dict(zip(names, inputs, strict=True))
    if way == "executor":
        gradients = dict(zip(names, buffers, strict=True))
        executor = symbol.bind(mx.cpu(), bound, gradients, dict(zip(names, requests, strict=True)))
        outputs = executor.forward(is_train=True)
        executor.backward(heads)
    else:
        with mx.autograd.record():
            if way == "eager":
                outputs = [y * 1 for y in random_graph(mx.nd, inputs, seed)]
            else:
                outputs = mx.nd.CachedOp(symbol)(*(bound[name] for name in symbol.list_inputs()))
        mx.autograd.backward(outputs, heads)
    return [x.asnumpy() for x in (*outputs, *arrays, *buffers)]


@pytest.mark.parametrize("seed", range(60))
def test_random_graphs(seed):
    expected = STOCK.call(run_graph, "eager", seed)
    for way in ("eager", "executor", "cached"):
        for got, want in zip(run_graph(way, seed), expected, strict=True):
            np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5, err_msg=way)


def test_outputs_share_memory_with_nothing():
    x = mx.sym.var("x")
    y = x + 1
    data = mx.nd.ones(2)
    outputs = mx.nd.CachedOp(mx.sym.Group([x, x.reshape((2,)), y, y, y.reshape((2,))]))(data)
    for output in outputs:
        output += 10
    assert [a[0].asscalar() for a in (data, *outputs)] == [1, 11, 11, 12, 12, 12]


def test_outputs_may_be_written_over_the_inputs():
    a, b = mx.sym.var("a"), mx.sym.var("b")
    for outputs, expected in [([b, a], [2, 1]), ([a + 10, a * b], [11, 2]), ([-a, -b], [-1, -2])]:
        symbol, arrays = mx.sym.Group(outputs), {"a": mx.nd.array([1]), "b": mx.nd.array([2])}
        mx.nd.CachedOp(symbol)(*map(arrays.get, symbol.list_inputs()), out=list(arrays.values()))
        assert [array.asscalar() for array in arrays.values()] == expected


def test_one_cached_operator_serves_many_threads_and_shapes():
    op, results = mx.nd.CachedOp(mx.sym.sum(mx.sym.exp(mx.sym.var("x")))), {}

    def work(number):
        results[number] = [op(mx.nd.zeros(size + number)).asscalar() for size in range(1, 150)]

    threads = [threading.Thread(target=work, args=[number]) for number in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {number: list(range(number + 1, number + 150)) for number in range(4)}


def variable(values):
    array = mx.nd.array(values)
    array.attach_grad()
    return array


def test_higher_orders_through_views():
    x = variable([[1, 2], [3, 4]])
    with mx.autograd.record():
        y = x[1].reshape(2, 1) ** 4
        for _ in range(2):
            (y,) = mx.autograd.grad(y, [x], create_graph=True)
    y.backward()
    assert_close(x.grad.asnumpy(), np.array([[0, 0], [72, 96]], "float32"))


def test_in_place_call_keeps_the_input_that_its_gradient_needs():
    x, w = mx.nd.array([3]), variable([5])
    with mx.autograd.record():
        y = mx.nd.elemwise_mul(x, w, out=x.detach())
    y.backward()
    assert (x.asscalar(), w.grad.asscalar()) == (15, 3)


def test_gradient_buffer_as_head_gradient():
    x = variable([1, 2])
    x.grad[:] = 3
    with mx.autograd.record():
        y = mx.nd.reverse(x * mx.nd.array([1, 10]), axis=0)
    y.backward(x.grad)
    assert x.grad.asnumpy().tolist() == [3, 30]


def test_misuse_of_the_tape():
    x = variable([1])
    with mx.autograd.record():
        trunk = x * 2
        first, second = trunk + 1, trunk + 2
        with pytest.raises(mx.MXNetError, match=r"Inplace operations"):
            trunk += 1
    first.backward()
    with pytest.raises(mx.MXNetError, match="retain_graph=True"):
        second.backward()
    with pytest.raises(mx.MXNetError, match="not in a computational graph"):
        (x + 1).backward()


def test_plan_frees_values_as_it_goes():
    symbol = mx.sym.var("x")
    for _ in range(50):
        symbol = mx.sym.transpose(symbol)
    description = symbol.simple_bind(mx.cpu(), "null", x=(512, 512)).debug_str()
    assert "Total 2 MB allocated" in description


def test_expression_that_mutates_an_input_derives_no_gradient():
    weight, grad, momentum = variable([1]), variable([2]), mx.nd.ones(1)
    with mx.autograd.record():
        updated = mx.nd.sgd_mom_update(weight, grad, momentum, lr=0.1)
    with pytest.raises(mx.MXNetError, match="sgd_mom_update has no gradient"):
        updated.backward()


@pytest.mark.parametrize(("limit", "shown"), [(1, ["_CachedOp"]), (2, ["sin", "cos"])])
def test_the_history_shows_a_cached_operator_whole_above_its_inline_limit(limit, shown):
    cached = mx.nd.CachedOp(mx.sym.cos(mx.sym.sin(mx.sym.var("x"))), [("inline_limit", limit)])
    x = mx.nd.array([1, 2])
    x.attach_grad()
    with mx.autograd.record():
        y = cached(x)
    history = mx.sym.load_json(mx.autograd.get_symbol(y).tojson())
    assert [node["op"] for node in json.loads(history.tojson())["nodes"]] == ["null", *shown]
    assert_close(history.eval(var0=x)[0].asnumpy(), y.asnumpy())


def test_a_conflict_of_shapes_has_the_words_that_programs_look_for():
    layer = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=3, name="fc")
    with pytest.raises(mx.MXNetError, match=r"'fc'.*weight.*Shape inconsistent"):
        layer.infer_shape(data=(2, 5), fc_weight=(1, 5))
