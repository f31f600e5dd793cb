"""`BatchNorm` moves its statistics once in each recorded training pass, and at no other time."""

import contextlib

import mxnet as mx
import numpy as np
import pytest
from mxnet import autograd, gluon, nd

from support import assert_close


def in_loop(F, norm, x):
    return F.contrib.foreach(lambda row, _: (norm(row), []), x.expand_dims(0), [])[0]


PLACES = {
    "alone": lambda F, norm, x: norm(x),
    "blocked": lambda F, norm, x: F.stop_gradient(norm(x)) + x,
    "in a loop": in_loop,
    "before a mask": lambda F, norm, x: F.contrib.boolean_mask(norm(x), x.reshape(-1)),
}
SCOPES = {
    "training": (autograd.record, 1),
    "recorded prediction": (lambda: autograd.record(train_mode=False), 0),
    "probing": (autograd.train_mode, 0),
    "prediction": (contextlib.nullcontext, 0),
}


class Net(gluon.HybridBlock):
    def __init__(self, place):
        super().__init__()
        self.place, self.norm = place, gluon.nn.BatchNorm(momentum=0.5, in_channels=1)

    def hybrid_forward(self, F, x):
        return self.place(F, self.norm, x)


@pytest.mark.parametrize("has_gradient", [False, True])
@pytest.mark.parametrize("hybridize", [False, True])
@pytest.mark.parametrize("scope", SCOPES)
@pytest.mark.parametrize("place", PLACES)
def test_a_block(place, scope, hybridize, has_gradient):
    net, (scope, moves) = Net(PLACES[place]), SCOPES[scope]
    net.initialize()
    net.hybridize(hybridize)
    if not has_gradient:
        net.collect_params().setattr("grad_req", "null")
    x = nd.array([[1], [7]])
    if has_gradient:
        x.attach_grad()
    with scope():
        y, is_recorded = net(x), autograd.is_recording()
    for _ in range(3):
        statistics = [
            net.norm.running_mean.data().asscalar(),
            net.norm.running_var.data().asscalar(),
        ]
        assert statistics == pytest.approx([2, 5] if moves else [0, 1])
        if is_recorded and has_gradient:
            y.backward(retain_graph=True)


@pytest.mark.parametrize("request_", ["null", "write"])
@pytest.mark.parametrize("op", ["BatchNorm", "BatchNorm_v1"])
def test_an_executor(op, request_):
    symbol = getattr(mx.sym, op)(mx.sym.var("x"), momentum=0.5)
    executor = symbol.simple_bind(mx.cpu(), request_, x=(2, 1))
    for is_train, mean in [(False, 0), (True, 2), (True, 3), (False, 3)]:
        executor.forward(is_train, x=nd.array([[1], [7]]))
        executor.backward(nd.ones((2, 1)))
        assert executor.aux_arrays[0].asscalar() == mean


def test_the_mean_and_the_inverse_deviation_have_gradients():
    values, heads = np.random.randn(4, 3, 2), nd.array(np.random.randn(2, 3))

    def gradient(statistics):
        x = nd.array(values)
        x.attach_grad()
        with autograd.record():
            total = (nd.stack(*statistics(x)) * heads).sum()
        total.backward()
        return x.grad.asnumpy()

    def by_hand(x):
        mean, variance = nd.moments(x, axes=(0, 2))
        return mean, nd.rsqrt(variance + 1e-3)

    per_channel = [nd.ones(3) for _ in range(4)]
    got = gradient(lambda x: nd.BatchNorm(x, *per_channel, output_mean_var=True)[1:])
    assert_close(got, gradient(by_hand))
