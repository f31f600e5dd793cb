"""Programs for `remx run --trap-nan`. Each function runs in a child of its own, and is one case."""

import contextlib
import io
import json
import os

import mxnet as mx
import numpy as np
from mxnet import autograd, gluon, nd

CASES = {}


def case(function):
    CASES[function.__name__] = function
    return function


class Root(gluon.HybridBlock):
    def hybrid_forward(self, F, x):
        return F.sqrt(F.relu(x) * 2) + 1  # the root


class Attention(gluon.HybridBlock):
    def hybrid_forward(self, F, scores, mask):
        masked = F.where(mask, scores, F.ones_like(scores) * float("-inf"))
        return F.softmax(masked) + F.exp(F.log_softmax(masked))


def differentiate(block, *inputs):
    inputs[0].attach_grad()
    with autograd.record():
        result = block(*inputs)
    result.backward()  # the backward pass


def hybridized(block):
    block.hybridize()
    return block


@case
def eager():
    nd.log(nd.array([[1, -2, 3]]))  # the logarithm


@case
def eager_gradient():
    differentiate(Root(prefix="root_"), nd.array([0, 2]))


@case
def hybridized_gradient():
    differentiate(hybridized(Root(prefix="root_")), nd.array([0, 2]))


@case
def second_derivative():
    x = nd.array([0.0, 1.0])
    x.attach_grad()
    with autograd.record():
        (slope,) = autograd.grad(x**1.5, [x], create_graph=True)  # the power
    slope.backward()


@case
def module():
    hidden = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=3, name="fc")
    grown = mx.sym.exp(hidden, name="grow")  # the exponential
    model = mx.mod.Module(mx.sym.SoftmaxOutput(grown, name="softmax"))
    batches = mx.io.NDArrayIter(np.full((4, 2), 100), np.zeros(4), 2)
    model.fit(batches, num_epoch=1, initializer=mx.init.One())


@case
def numpy_mode():
    mx.npx.set_np()
    mx.np.array(3.0) / mx.np.zeros(())  # the quotient


@case
def in_place_float16():
    x = nd.array([300], dtype="float16")
    x *= x  # the square


@case
def optimizer_state():
    weight, mean, variance = nd.ones(1), nd.zeros(1), nd.zeros(1)
    nd.adam_update(weight, nd.array([1e30]), mean, variance, lr=0.1, out=weight)  # the update


@case
def sparse():
    rows = nd.array([[0, 1e30]]).tostype("csr")
    nd.dot(rows, nd.full((2, 1), 1e30))  # the product


@case
def python_operator():
    import remx

    remx.operator(lambda x: x * np.nan, name="spoil")(nd.ones(2))  # the call


@case
def data_sized():
    class Kept(gluon.HybridBlock):
        def hybrid_forward(self, F, x):
            return F.log(F.contrib.boolean_mask(x, x < 1), name="late")  # the late one

    hybridized(Kept(prefix=""))(nd.array([0, 2]))


@case
def row_without_a_key():
    Attention(prefix="attention_")(nd.ones((2, 2)), nd.array([[1, 0], [0, 0]]))


@case
def masks():
    for block in (Attention(), hybridized(Attention())):
        differentiate(block, nd.ones((2, 2)), nd.array([[1, 0], [1, 1]]))


@case
def asked_for():
    scores = nd.ones((2, 3))
    scores[0, 1] = -np.inf
    nd.softmax(scores + nd.array([0, 0, -np.inf]))
    nd.SequenceMask(scores.T, nd.array([1, 2]), use_sequence_length=True, value=-np.inf)
    nd.softmax(scores, nd.array([1, 0], dtype="int32"), use_length=True)
    nd.nansum(nd.full(2, np.nan) + 1)
    nd.log(nd.zeros(1))  # remx: allow-nan
    mx.npx.set_np()
    mx.np.where(mx.np.ones(2) > 2, mx.np.ones(2), -np.inf).astype("float16")


@case
def training():
    net = gluon.nn.HybridSequential()
    net.add(
        gluon.nn.Conv2D(4, 3), gluon.nn.BatchNorm(), gluon.nn.MaxPool2D(), gluon.nn.Dropout(0.5)
    )
    net.add(gluon.nn.Dense(3))
    net.initialize()
    trainer = gluon.Trainer(net.collect_params(), "adam")
    for active in (False, True):
        net.hybridize(active)
        with autograd.record():
            loss = gluon.loss.SoftmaxCELoss()(net(nd.random.normal(shape=(2, 1, 6, 6))), nd.ones(2))
        loss.backward()
        trainer.step(2)


@case
def nan_in_the_data():
    nd.exp(nd.array([np.nan]) + 1)  # the data


@case
def deferred_error():
    failed = nd.take(nd.ones(2), nd.array([5]), mode="raise") + 1
    with contextlib.suppress(IndexError, mx.MXNetError):
        failed.asnumpy()
        raise AssertionError("the trap has taken the error")


def report(function):
    """Its error, and what it has printed."""
    error = ""
    with contextlib.redirect_stderr(io.StringIO()) as printed:
        try:
            function()
        except Exception as raised:
            error = str(raised)
    return error, printed.getvalue()


if __name__ == "__main__":
    for name, function in CASES.items():
        if not (child := os.fork()):
            print(json.dumps([name, *report(function)]), flush=True)
            os._exit(0)
        os.waitpid(child, 0)
