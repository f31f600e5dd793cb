"""Gradients of gradients, of intermediate arrays, and of some outputs of a hybridized block."""

import mxnet as mx
import numpy as np
import pytest
from mxnet import autograd, gluon, nd

from support import assert_close
from support.programs import built_plugin

FUNCTIONS = {
    "layers": lambda F, x, w: F.tanh(F.dot(F.sigmoid(F.dot(x, w)), w)),
    "saved output": lambda F, x, w: F.exp(F.dot(x, w)),
    "blocked": lambda F, x, w: F.sin(x) * F.stop_gradient(F.cos(F.dot(x, w))) + F.dot(x, w),
    "mask": lambda F, x, w: F.where(x > 0, F.square(F.dot(x, w)), F.relu(x) * x),
    "linear": lambda F, x, w: F.dot(x, w),
}


def variables(*values):
    arrays = [nd.array(value, dtype="float64") for value in values]
    for array in arrays:
        array.attach_grad()
    return arrays


def block(function, hybridize=True):
    made = gluon.nn.HybridLambda(function)
    made.hybridize(hybridize)
    return made


@pytest.mark.parametrize("order", [2, 3])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_hybridized_block_has_the_higher_orders_of_its_operators(name, order):
    values = np.random.randn(2, 3), np.random.randn(3, 3)

    def gradients(hybridize):
        x, w = variables(*values)
        with autograd.record():
            y = output = block(FUNCTIONS[name], hybridize)(x, w)
            for _ in range(order - 1):
                y = autograd.grad(y.square(), [x], create_graph=True)[0]
            total = y.square() + output
        total.backward()
        return x.grad.asnumpy(), w.grad.asnumpy()

    for got, expected in zip(gradients(True), gradients(False), strict=True):
        assert_close(got, expected)


def test_a_hidden_output_inside_a_block_is_no_constant():
    mx.library.load(built_plugin("flawed"), verbose=False)
    (x,) = variables([1, 2])
    with autograd.record():
        cube = block(lambda F, x: F.saves_its_derivative(x))(x)
        (slope,) = autograd.grad(cube, [x], create_graph=True)
    with pytest.raises(mx.MXNetError, match="saves_its_derivative has no second derivative"):
        slope.backward()


def test_an_output_that_is_not_differentiated_adds_nothing():
    x, y = variables([0, 4], [0, 1])
    net = block(lambda F, x, y: (F.square(x + 1), F.sqrt(x * y)))
    with autograd.record():
        first, second = net(x, y)
    second.backward(retain_graph=True)
    assert y.grad.asnumpy()[1] == 1
    first.backward()
    assert (x.grad.asnumpy().tolist(), y.grad.asnumpy().tolist()) == ([2, 10], [0, 0])


def test_gradients_of_intermediate_arrays_leave_their_history():
    (x,) = variables([3])
    with autograd.record():
        early = x * 2
        late = early.square()
        loss = late * early
    to_late, to_early = autograd.grad(loss, [late, early])
    assert (to_late.asscalar(), to_early.asscalar()) == (6, 108)
    early.backward()
    assert x.grad.asscalar() == 2


@pytest.mark.parametrize(("shape", "dtype"), [((2, 1), "float64"), ((2,), "float32")])
def test_a_converted_head_gradient_stays_on_the_tape(shape, dtype):
    (x,), head = variables([1, 2]), nd.ones(shape, dtype=dtype)
    head.attach_grad()
    with autograd.record():
        (slope,) = autograd.grad(x * x, [x], [head], create_graph=True)
    slope.backward()
    assert head.grad.asnumpy().ravel().tolist() == [2, 4]
