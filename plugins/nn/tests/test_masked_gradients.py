"""A side that is masked or not selected adds no NaN to a gradient, whatever is computed there."""

import mxnet as mx
import numpy as np
import pytest

from support import assert_close

NAN, INF = np.nan, np.inf
# The function, its input and its gradient.
CASES = {
    "where": (lambda F, x: F.where(x > 0, F.sqrt(x), x), [-4, 0, 4], [1, 1, 0.25]),
    "missing": (lambda F, x: F.where(x == x, F.square(x), F.zeros_like(x)), [NAN, 3], [0, 6]),
    "overflow": (lambda F, x: F.minimum(F.exp(x), 5), [0, 1000], [1, 0]),
    "maximum": (lambda F, x: F.maximum(F.log(x), -9), [0, 2], [0, 0.5]),
    "clip": (lambda F, x: F.sqrt(F.clip(x, 0, 9)), [-1, 4, INF], [0, 0.25, 0]),
    "relu": (lambda F, x: F.sqrt(F.relu(x)), [-1, 0, 4], [0, 0, 0.25]),
    "Activation": (lambda F, x: F.sqrt(F.Activation(x, "relu")), [-1, 4], [0, 0.25]),
    "hard_sigmoid": (lambda F, x: F.sqrt(F.hard_sigmoid(x)), [-9, 9], [0, 0]),
    "product": (lambda F, x: F.sqrt(x * (x > 0)), [-1, 4], [0, 0.25]),
    "smooth_l1": (lambda F, x: F.smooth_l1(x, scalar=1), [INF, -3e38, 0.5], [1, -1, 0.5]),
    "softmax": (lambda F, x: F.sqrt(F.softmax(x)), [1, 2, -INF], [0.0745868, -0.0745868, 0]),
    "length": (
        lambda F, x: F.sqrt(F.softmax(x, F.full(1, 2, dtype="int32"), use_length=True)),
        [1, 2, NAN],
        [0.0745868, -0.0745868, 0],
    ),
}


@pytest.mark.parametrize("hybridize", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_gradient(name, hybridize):
    function, values, expected = CASES[name]
    block, x = mx.gluon.nn.HybridLambda(function), mx.nd.array(values)
    block.hybridize(hybridize)
    x.attach_grad()
    with mx.autograd.record():
        out = block(x)
    out.backward()
    assert_close(x.grad.asnumpy(), np.array(expected, "float32"), rtol=1e-4)


def test_what_dropout_drops_has_no_gradient():
    x = mx.nd.ones(100) * 2
    x.attach_grad()
    with mx.autograd.record():
        out = mx.nd.Dropout(x, p=0.5).sqrt()
    out.backward()
    assert set(x.grad.asnumpy()) == {0, 0.5}


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: mx.nd.sin(x).square(), [2, 2 * np.cos(2)]),
        (lambda x: x * x * x + x * x, [2, 8]),
        (lambda x: mx.nd.where(x > 0, x.sqrt(), x * x), [2, -0.25]),
    ],
)
def test_a_gradient_of_zero_keeps_its_own_derivative(function, expected):
    x = mx.nd.array([0, 1])
    x.attach_grad()
    with mx.autograd.record():
        [first] = mx.autograd.grad(function(x), [x], create_graph=True)
    first.backward()
    assert_close(x.grad.asnumpy(), np.array(expected, "float32"))
