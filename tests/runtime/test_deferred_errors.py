"""A caught error is over, and a failed array shows nothing of another."""

import contextlib

import mxnet as mx
import numpy as np
import pytest
from mxnet import autograd, gluon, nd

from support import assert_close

OPTIMIZERS = ["sgd", "nag", "adam", "adagrad", "adadelta", "rmsprop", "nadam", "adamax", "ftml"]


class Classifier(gluon.HybridBlock):
    def __init__(self):
        super().__init__()
        self.body = gluon.nn.HybridSequential()
        self.body.add(gluon.nn.Dense(3, in_units=2))

    def hybrid_forward(self, F, x, classes):
        return F.take(self.body(x), classes, axis=1, mode="raise").square().sum()


def train(batches, optimizer, hybridize, devices, catches_before_step):
    net = Classifier()
    net.initialize(mx.init.Constant(0.25), devices)
    net.hybridize(hybridize)
    options = {"momentum": 0.9} if optimizer in ("sgd", "nag") else {}
    trainer, caught = gluon.Trainer(net.collect_params(), optimizer, options), 0
    for classes in batches:
        with autograd.record():
            losses = [net(nd.ones((2, 2), on), nd.array(classes, on)) for on in devices]
        autograd.backward(losses)
        if not catches_before_step:
            trainer.step(2)
        for loss in losses:
            try:
                loss.wait_to_read()
            except mx.MXNetError:
                caught += 1
        if catches_before_step:
            trainer.step(2)
    return caught, [
        parameter.data(devices[0]).asnumpy() for parameter in net.collect_params().values()
    ]


@pytest.mark.parametrize("catches_before_step", [False, True])
@pytest.mark.parametrize("device_count", [1, 2])
@pytest.mark.parametrize("hybridize", [False, True])
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_a_bad_batch_is_one_error_and_a_skipped_step(
    optimizer, hybridize, device_count, catches_before_step
):
    setting = optimizer, hybridize, [mx.cpu(i) for i in range(device_count)], catches_before_step
    caught, weights = train([[1, 2], [1, 7], [1, 2], [0, 2]], *setting)
    assert caught == device_count
    # In Python these count the failed step too, or decay a state before they read its gradient.
    counts_steps = optimizer in ("adadelta", "adam", "nadam", "adamax", "ftml")
    for got, expected in zip(weights, train([[1, 2], [1, 2], [0, 2]], *setting)[1], strict=True):
        assert_close(got, expected, atol=2e-3 if counts_steps else 1e-6)


def test_a_module_goes_on_after_a_bad_batch():
    rows = mx.sym.take(mx.sym.var("table", shape=(3, 2)), mx.sym.var("data"), mode="raise")
    net = mx.sym.SoftmaxOutput(mx.sym.BatchNorm(rows), name="softmax")

    def fit(batches):
        module = mx.mod.Module(net)
        module.bind([("data", (2,))], [("softmax_label", (2,))])
        module.init_params(arg_params={"table": nd.array(np.eye(3, 2))}, allow_missing=True)
        module.init_optimizer(optimizer_params={"momentum": 0.9})
        for data in batches:
            module.forward_backward(mx.io.DataBatch([nd.array(data)], [nd.array([0, 1])]))
            module.update()
            with pytest.raises(mx.MXNetError) if 9 in data else contextlib.nullcontext():
                module.get_outputs()[0].asnumpy()
        return {name: x.asnumpy() for part in module.get_params() for name, x in part.items()}

    expected = fit([[0, 1], [1, 2]])
    for name, got in fit([[0, 1], [0, 9], [1, 2]]).items():
        assert_close(got, expected[name], name)


@pytest.mark.parametrize("size", [10, 100_000])
@pytest.mark.parametrize("hybridize", [False, True])
def test_a_failed_array_holds_zeros(size, hybridize):
    secret = nd.full(size, 42)
    del secret
    block = gluon.nn.HybridLambda(lambda F, x, noise: F.sort(x * 42) + noise)
    block.hybridize(hybridize)
    noise = nd.random.normal(0, -1, shape=size)
    for failed in (noise, block(nd.ones(size), noise)):
        with pytest.raises(mx.MXNetError):
            failed.wait_to_read()
        assert not failed.asnumpy().any()


def bad_indices():
    return nd.array([0, 1, 9])


WRITES = {
    "a failed source": lambda out: nd.random.normal(0, -1, shape=3).copyto(out),
    "sampler": lambda out: nd.random.normal(0, -1, shape=3, out=out),
    "sampler of arrays": lambda out: nd.sample_normal(nd.ones(3), nd.array([1, 1, -1]), out=out),
    "take": lambda out: nd.take(nd.ones(3), bad_indices(), mode="raise", out=out),
    "gather_nd": lambda out: nd.gather_nd(nd.ones(3), bad_indices().reshape(1, 3), out=out),
    "scatter_nd": lambda out: nd.scatter_nd(nd.ones(3), bad_indices().reshape(1, 3), 3, out=out),
    "assignment": lambda out: out.__setitem__(bad_indices(), 1),
    "index_copy": lambda out: nd.contrib.index_copy(out, bad_indices(), nd.ones(3), out=out),
    "ravel": lambda out: nd.ravel_multi_index(bad_indices().reshape(1, 3), shape=(3,), out=out),
}


@pytest.mark.parametrize("write", WRITES)
def test_a_failed_write_leaves_the_last_good_contents(write):
    target = nd.array([5, 6, 7])
    WRITES[write](target)
    with pytest.raises((mx.MXNetError, IndexError)):
        (target + 1).wait_to_read()
    assert (target + 1).asnumpy().tolist() == [6, 7, 8]


def test_a_failed_gradient_does_not_pass_for_the_last_one():
    x = nd.ones(3)
    x.attach_grad()
    for indices in (nd.arange(3), bad_indices()):
        with autograd.record():
            y = nd.take(x, indices, mode="raise")
        y.backward()
    for failed in (y, x.grad):
        with pytest.raises(mx.MXNetError, match="take"):
            failed.wait_to_read()
