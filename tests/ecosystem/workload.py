"""A model of another package, made so that every library computes the same numbers with it."""

from collections.abc import Callable
from dataclasses import dataclass

import mxnet as mx
import numpy as np


@dataclass
class Workload:
    """`infer` gives named NumPy arrays. `train` takes one step and gives the losses."""

    net: mx.gluon.Block
    infer: Callable[[], dict]
    train: Callable[[], np.ndarray]

    def retrace(self):
        """Call before inference and before training: a detector has a graph for each."""
        self.net.hybridize(static_alloc=True)


class Seeded(mx.init.Initializer):
    """Draws from NumPy, because the two libraries' own random numbers differ."""

    def __init__(self):
        super().__init__()
        self._rng = np.random.default_rng(0)

    def __call__(self, name, array):
        kind = name.rsplit("_")[-1]
        is_constant = str(name.attrs.get("__init__")).startswith("Constant_")
        if is_constant or kind not in ("weight", "bias", "gamma", "beta", "mean", "var"):
            return super().__call__(name, array)
        noise = 2 * self._rng.random(array.shape, "float32") - 1
        if kind == "weight":
            array[:] = noise * (4 / noise[0].size) ** 0.5
        else:
            array[:] = 0.2 * noise + {"gamma": 0.9, "var": 1}.get(kind, 0)


def prepared(net, batch_statistics=False):
    """Batch norms keep their statistics, as in fine-tuning. With those of two images, a deep
    network's gradients differ by 3% even between stock's kernels with and without oneDNN.
    """

    def adjust(block):
        if isinstance(block, mx.gluon.nn.Dropout):
            block._rate = 0
        if isinstance(block, mx.gluon.nn.BatchNorm):
            block._kwargs["use_global_stats"] = not batch_statistics

    net.apply(adjust)
    net.initialize(Seeded(), force_reinit=True)
    net.hybridize(static_alloc=True)
    return net


def random_images(count, side):
    return mx.nd.array(np.random.default_rng(1).normal(size=(count, 3, side, side)))


def random_whole(below, *shape, seed=2):
    return mx.nd.array(np.random.default_rng(seed).integers(below, size=shape))


def sgd_step(net, losses, learning_rate=1e-4):
    """A function that takes one step down the sum of the arrays that `losses()` gives."""
    settings = {"learning_rate": learning_rate, "momentum": 0.9, "wd": 5e-4}
    trainer = mx.gluon.Trainer(net.collect_params(), "sgd", settings)

    def step():
        with mx.autograd.record():
            parts = [loss.mean() for loss in losses()]
            total = mx.nd.add_n(*parts)
        total.backward()
        trainer.step(1)
        return mx.nd.concat(*parts, dim=0).asnumpy()

    return step
