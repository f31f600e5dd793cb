"""SyncBatchNorm on several contexts is BatchNorm on the whole batch."""

import threading

import mxnet as mx
import numpy as np
import pytest
from mxnet import autograd, gluon, nd

DATA = np.random.default_rng(0).normal(3, 2, (7, 2, 5, 5))


class Network(gluon.HybridBlock):
    def __init__(self, norm):
        super().__init__()
        self.first, self.second = (
            gluon.nn.Conv2D(4, 3, in_channels=2),
            gluon.nn.Dense(3, in_units=36),
        )
        self.norms = gluon.nn.HybridSequential()
        self.norms.add(norm(in_channels=4), norm(in_channels=3))

    def hybrid_forward(self, F, x):
        hidden = F.tanh(self.norms[0](self.first(x)))
        # One layer is called twice on each device.
        hidden = self.norms[0](hidden * hidden) + hidden
        return F.sin(self.norms[1](self.second(hidden)))


def train(devices, hybridized=False, call=map):
    def shared(**options):
        return gluon.contrib.nn.SyncBatchNorm(num_devices=len(devices), **options)

    net = Network(shared if len(devices) > 1 else gluon.nn.BatchNorm)
    net.initialize(ctx=devices)
    net.hybridize(hybridized)
    rng, parameters = np.random.default_rng(1), net.collect_params().values()
    for parameter in parameters:
        parameter.set_data(nd.array(rng.uniform(0.2, 1, parameter.shape)))
    trainer = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.1})

    def forward(share):
        with autograd.record():
            return net(share)

    for _ in range(3):
        shares = gluon.utils.split_and_load(DATA, devices, even_split=False)
        outputs = list(call(forward, shares))
        for output in outputs:
            output.backward()
        trainer.step(len(DATA))
    together = np.concatenate([output.asnumpy() for output in outputs])
    return [together] + [parameter.data(devices[-1]).asnumpy() for parameter in parameters]


def on_threads(function, items):
    results = [None] * len(items)

    def run(index):
        results[index] = function(items[index])
        results[index].wait_to_read()

    threads = [threading.Thread(target=run, args=[index]) for index in range(len(items))]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    return results


@pytest.mark.parametrize(
    ("count", "hybridized", "call"),
    [(2, False, map), (2, True, map), (3, False, map), (3, True, map), (2, False, on_threads)],
)
def test_uneven_shares_train_as_the_whole_batch_does(count, hybridized, call):
    got = train([mx.cpu(index) for index in range(count)], hybridized, call)
    for array, expected in zip(got, train([mx.cpu()]), strict=True):
        np.testing.assert_allclose(array, expected, rtol=2e-3, atol=2e-4)


def test_a_module_trains_on_two_contexts():
    def fit(devices, norm, **options):
        net = norm(mx.sym.var("data"), fix_gamma=False, name="norm", **options)
        net = mx.sym.SoftmaxOutput(mx.sym.mean(mx.sym.tanh(net), axis=(2, 3)), name="softmax")
        module = mx.mod.Module(net, context=devices)
        module.fit(mx.io.NDArrayIter(DATA[:6], np.arange(6) % 2, batch_size=6), num_epoch=3)
        return [
            array.asnumpy() for group in module.get_params() for _, array in sorted(group.items())
        ]

    got = fit([mx.cpu(0), mx.cpu(1)], mx.sym.contrib.SyncBatchNorm, ndev=2, key="module")
    for array, expected in zip(got, fit([mx.cpu()], mx.sym.BatchNorm), strict=True):
        np.testing.assert_allclose(array, expected, rtol=1e-4, atol=1e-5)


def test_shares_on_one_context_meet_and_a_missing_share_is_an_error():
    layer = gluon.contrib.nn.SyncBatchNorm(in_channels=1, num_devices=2, epsilon=0)
    layer.initialize()
    with autograd.record():
        parts = [layer(nd.array([[value]])) for value in (1, 3, 5)]
    assert [part.asscalar() for part in parts[:2]] == [-1, 1]
    with pytest.raises(mx.MXNetError, match=f"SyncBatchNorm '{layer.prefix}' waits for 2"):
        (parts[2] + 1).asnumpy()
    nd.waitall()
