"""`remx.operator`. These run in a process that has imported remx."""

import copy
import gc
import json
import pickle
import re
import weakref

import mxnet as mx
import numpy as np
import pytest
from mxnet import autograd, gluon, nd

import remx
from support import ROOT, assert_close


@remx.operator
def soft_clip(x, limit=1.0):
    return limit * np.tanh(x / limit)


@soft_clip.gradient
def _(grad, x, limit, output):
    return grad * (1 - (output / limit) ** 2)


@remx.operator(outputs=2)
def moments(x, weight, axis, bias=None):
    scaled = x * weight + (0 if bias is None else bias)
    return scaled.sum(axis), (scaled**2).sum()


@moments.gradient
def _(of_sum, of_squares, x, weight, axis, bias=None):
    scaled = x * weight + (0 if bias is None else bias)
    grad = np.expand_dims(of_sum, axis) + 2 * scaled * of_squares
    return (grad * weight, grad * x, grad)[: 2 + (bias is not None)]


@remx.operator(arrays="mxnet")
def mixture(*parts, power=2):
    return sum(part**power for part in parts)


@remx.operator
def lookup(rows, table):
    return table[rows]


@lookup.shape
def _(rows, table):
    return (*rows, table[1])


@lookup.gradient
def _(grad, rows, table):
    total = np.zeros_like(table)
    np.add.at(total, rows, grad)
    return None, total


def moments_by_operators(x, weight, bias):
    scaled = x * weight + bias
    return scaled.sum(0), (scaled**2).sum()


# An operator's call, the same with built-in operators, and the inputs' shapes.
CALLS = {
    "parameter": (lambda x: soft_clip(x, 2), lambda x: 2 * (x / 2).tanh(), [(2, 3)]),
    "several": (
        lambda x, weight, bias: moments(x, axis=0, bias=bias, weight=weight),
        moments_by_operators,
        [(2, 3), (3,), (2, 1)],
    ),
    "derived": (lambda *xs: mixture(*xs, power=3), lambda x, y: x**3 + y**3, [(4,), (4,)]),
    "indices": (
        lambda table: lookup((table.sum(1) > 0).astype("int32"), table),
        lambda table: table.take((table.sum(1) > 0).astype("int32")),
        [(3, 2)],
    ),
}


class Calling(gluon.HybridBlock):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def hybrid_forward(self, F, *inputs):
        return self.function(*inputs)


def with_gradients(function, inputs):
    for array in inputs:
        array.attach_grad()
    with autograd.record():
        outputs = function(*inputs)
    outputs = list(outputs) if isinstance(outputs, (tuple, list)) else [outputs]
    autograd.backward(outputs)
    return [array.asnumpy().ravel() for array in [*outputs, *(it.grad for it in inputs)]]


@pytest.mark.parametrize("way", ["eager", "hybridized", "saved"])
@pytest.mark.parametrize("is_numpy", [False, True])
@pytest.mark.parametrize("name", CALLS)
def test_it_agrees_with_built_in_operators(name, is_numpy, way, tmp_path):
    call, reference, shapes = CALLS[name]
    inputs = [nd.random.normal(shape=shape, dtype="float64") for shape in shapes]
    expected = with_gradients(reference, inputs)
    with mx.util.np_shape(is_numpy), mx.util.np_array(is_numpy):
        inputs = [it.copy().as_np_ndarray() if is_numpy else it.copy() for it in inputs]
        block = Calling(call)
        block.hybridize(way != "eager")
        if way == "saved":
            block(*inputs)
            block.export(str(tmp_path / "model"))
            names = [f"data{i}" for i in range(len(inputs))] if inputs[1:] else ["data"]
            block = gluon.SymbolBlock.imports(str(tmp_path / "model-symbol.json"), names)
        result = block(*inputs)
        assert type(result[0] if name == "several" else result) is type(inputs[0])
        for actual, wanted in zip(with_gradients(block, inputs), expected, strict=True):
            assert_close(actual, wanted)


def test_parameters_come_back_as_they_were_given():
    seen = []

    @remx.operator
    def note(x, **options):
        seen.append(options)
        return x

    options = {"a": "1", "b": (1, [-np.inf, None]), "c": {"k": "'\"\n\0é"}, "d": np.int8(3)}
    saved = note(mx.sym.var("x"), **options, name="first").tojson()
    assert json.loads(saved)["nodes"][-1]["name"] == "first"
    mx.sym.load_json(saved).eval(x=nd.ones(1))[0].wait_to_read()
    assert seen[-1] == options
    nd.Custom(nd.ones(1), op_type="note", a="word", b=(2, 3), c="exit()").wait_to_read()
    assert seen[-1] == {"a": "word", "b": (2, 3), "c": "exit()"}


def test_layers_after_it_infer_their_shapes():
    net = gluon.nn.HybridSequential()
    net.add(gluon.nn.Dense(4), Calling(lambda x: lookup((x > 0).astype("int32"), x)))
    net.add(Calling(remx.operator(lambda x: x[:, 1:], name="crop")), gluon.nn.Dense(2))
    net.initialize()
    net.hybridize()
    assert net(nd.ones((5, 3))).shape == (5, 2)
    assert net[3].weight.shape == (2, 12)


def test_an_eager_call_runs_once_may_size_its_result_and_keeps_nothing():
    made = []

    @remx.operator(dtype="int64")
    def positive(x):
        result = np.flatnonzero(x > 0)
        made.append(weakref.ref(result))
        return result

    x = nd.array([[1, 0], [2, 3]]).tostype("csr")
    x.attach_grad()
    with autograd.record():
        found = positive(x)
    gc.collect()
    assert [reference() for reference in made] == [None]
    assert (found.asnumpy().tolist(), found.dtype) == ([0, 2, 3], np.int64)


def test_it_is_still_a_function():
    assert soft_clip(np.zeros(2), limit=3).tolist() == [0, 0]
    assert copy.deepcopy(soft_clip) is soft_clip and b"soft_clip" in pickle.dumps(soft_clip)


def differentiated(function, gradient=None, **options):
    operator = remx.operator(function, name="faulty", **options)
    if gradient:
        operator.gradient(gradient)
    return with_gradients(operator, [nd.ones((2, 3))])


def evaluated(function, x=None):
    symbol = remx.operator(function, name="faulty")(mx.sym.var("x"))
    return symbol.eval(x=nd.ones((2, 3)) if x is None else x)[0].asnumpy()


MISTAKES = {
    "has no gradient: add one with @faulty.gradient": lambda: differentiated(lambda x: x),
    "outputs=2": lambda: differentiated(lambda x: (x, x)),
    "a result is NoneType": lambda: differentiated(lambda x: None),
    "arrays='mxnet'": lambda: differentiated(lambda x: nd.exp(x)),
    "ZeroDivisionError": lambda: evaluated(lambda x: 1 // 0),
    "add @faulty.shape": lambda: evaluated(lambda x: x[x < 1]),
    "dtype='float64'": lambda: evaluated(lambda x: x / 2, nd.ones(2, dtype="int32")),
    "the shape (3,) for x": lambda: differentiated(lambda x: x, lambda grad, x: grad[0]),
    "returned 2 values": lambda: differentiated(lambda x: x, lambda grad, x: (grad, grad)),
    "cannot be derived": lambda: differentiated(
        lambda x: x * nd.random.normal(shape=x.shape), arrays="mxnet"
    ),
    "limit has a ndarray": lambda: soft_clip(nd.ones(1), np.ones(1)),
    "soft_clip: got an unexpected": lambda: soft_clip(nd.ones(1), top=1),
    "both arrays and symbols": lambda: mixture(nd.ones(1), mx.sym.var("x")),
    "its own use for out": lambda: differentiated(lambda x, out=1: x),
    "choose one with name=": lambda: remx.operator(lambda x: x),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named(message):
    with pytest.raises((mx.MXNetError, TypeError, ValueError), match=re.escape(message)):
        MISTAKES[message]()


def test_the_manuals_examples():
    page, scope = (ROOT / "docs/callbacks.md").read_text(), {}
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(example, scope)
    x = scope["x"].asnumpy()
    assert_close(scope["x"].grad.asnumpy(), 1 / np.cosh(x / 2) ** 2)
    low, high = scope["extremes"](nd.array([[1, 5], [3, 2]]), axis=0)
    assert (low.asnumpy().tolist(), high.asnumpy().tolist()) == ([1, 2], [3, 5])
    assert scope["extremes"](mx.sym.var("x"))[1].infer_shape(x=(4, 7))[1] == [(4,)]
