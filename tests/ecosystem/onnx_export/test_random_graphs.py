"""Seeded random chains of layers, with branches, agree with remx for fixed and dynamic shapes."""

import random

import mxnet as mx
import pytest

from ecosystem.onnx_export.harness import check, weight

sym = mx.sym


def pooled(rng, x, *_):
    kernel = rng.randint(1, 3), rng.randint(1, 3)
    return sym.Pooling(
        x,
        kernel,
        rng.choice(["max", "avg", "sum"]),
        stride=(rng.randint(1, 3), rng.randint(1, 3)),
        pad=tuple(size // 2 for size in kernel),
        pooling_convention="valid" if rng.random() < 0.5 else "full",
        count_include_pad=rng.random() < 0.5,
    ).clip(-9, 9)


def convolved(rng, x, _, filters, vector):
    step, gap = rng.randint(1, 2), rng.randint(1, 2)
    layer = rng.choice([sym.Convolution, sym.Deconvolution])
    window = {"kernel": (3, 3), "stride": (step, 1), "dilate": (gap, gap), "pad": (gap, gap)}
    return layer(x, filters, vector, num_filter=4, no_bias=False, **window)


def joined(rng, x, earlier, *_):
    other = sym.contrib.BilinearResize2D(earlier, x, mode="like", align_corners=rng.random() < 0.5)
    return rng.choice([sym.broadcast_add, sym.broadcast_mul, sym.broadcast_maximum])(x, other)


def shuffled(rng, x, *_):
    return x.reshape((0, -4, 2, -1, -2)).swapaxes(1, 2).reshape((0, -3, -2))


# Each takes a generator, images of 4 channels, earlier ones, and two weights. So is its result.
LAYERS = [
    pooled,
    convolved,
    joined,
    shuffled,
    lambda rng, x, *_: sym.Activation(x, rng.choice(["relu", "tanh", "softrelu", "softsign"])),
    lambda rng, x, *_: sym.LeakyReLU(x, act_type=rng.choice(["elu", "gelu", "leaky", "selu"])),
    lambda rng, x, _, __, vector: sym.LeakyReLU(x, vector, "prelu"),
    lambda rng, x, _, __, v: sym.BatchNorm(x, v, v, v * 2, v * v + 1, fix_gamma=rng.random() < 0.5),
    lambda rng, x, _, __, v: sym.GroupNorm(sym.concat(x, x * x), v, v, 4, eps=0.1)[0].split(2)[0],
    lambda rng, x, *_: sym.L2Normalization(x, 0.1, rng.choice(["instance", "channel", "spatial"])),
    lambda rng, x, *_: sym.softmax(x, axis=rng.randrange(4)) + x,
    lambda rng, x, *_: sym.broadcast_sub(x, sym.mean(x, rng.randrange(4), True) * 0.5),
    lambda rng, x, *_: sym.UpSampling(x, scale=2, sample_type="nearest"),
    lambda rng, x, *_: sym.contrib.AdaptiveAvgPooling2D(x, (rng.randint(2, 7), rng.randint(2, 7))),
    lambda rng, x, *_: sym.pad(x, rng.choice(["edge", "constant"]), (0, 0, 0, 0, 1, 0, 2, 1)),
    lambda rng, x, *_: sym.slice(x, (None,) * 4, (None,) * 4, (1, -1, rng.choice([2, -1]), 1)),
    lambda rng, x, *_: sym.swapaxes(x, 2, 3),
    lambda rng, x, *_: sym.concat(x, sym.sort(x, rng.randrange(4)), dim=rng.choice([0, 2, 3])),
    lambda rng, x, *_: sym.batch_dot(sym.softmax(sym.batch_dot(x, x, False, True)), x),
]


@pytest.mark.parametrize("dynamic", ["none", "capitals", "all"])
@pytest.mark.parametrize(
    "seed", [pytest.param(it, marks=[pytest.mark.quick] * (it < 8)) for it in range(100)]
)
def test_random_graph(seed, dynamic):
    def build(images, *weights):
        rng, made = random.Random(seed), [images]
        for _ in range(rng.randint(3, 9)):
            layer = rng.choice(LAYERS)
            # The batch of earlier images may be another.
            earlier = sym.mean(rng.choice(made), 0, True)
            made.append(layer(rng, made[-1], earlier, *weights))
        return [made[-1], rng.choice(made)]

    check(build, ["N,4,H,W", weight("4,4,3,3"), weight("4")], dynamic, seed=seed)
