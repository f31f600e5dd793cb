"""Fusion and Winograd's method change no result where types are narrow, or values are extreme."""

import random

import mxnet as mx
import numpy as np
import pytest

from support import remx_with
from support.cpu import LEVELS

DTYPES = ["float16", "float32", "float32", "float64", "int8", "uint8", "int32", "int64"]
STEPS = [
    lambda F, x: x / 7,
    lambda F, x: x * 301,
    lambda F, x: x + 2**24,
    lambda F, x: 3 - x,
    lambda F, x: x * x,
    lambda F, x: x > 5,
    lambda F, x: x % 6,
    lambda F, x: F.clip(x, -3, 200),
    lambda F, x: F.ones_like(x) / 3,
    lambda F, x: F.where(x, x / 2, x + 1),
]


def eager_and_hybridized(function, *arrays):
    block = mx.gluon.nn.HybridLambda(function)
    inputs = [mx.nd.array(array, dtype=array.dtype) for array in arrays]
    eager = block(*inputs).asnumpy()
    block.hybridize()
    return eager, block(*inputs).asnumpy()


@pytest.mark.parametrize("seed", range(10))
def test_each_value_of_a_chain_keeps_its_type(seed):
    rng = random.Random(seed)
    for _ in range(30):
        stages = [(rng.choice(DTYPES), rng.choices(STEPS, k=rng.randrange(4))) for _ in range(3)]

        def chain(F, x, stages=stages):
            for dtype, steps in stages:
                x = F.cast(x, dtype)
                for step in steps:
                    x = step(F, x)
            return x

        values = np.array([0, 1, -3, 50, 101, 255, 2**24 + 1, 2**53 + 1])
        with np.errstate(over="ignore"):
            results = eager_and_hybridized(chain, values.astype(rng.choice(DTYPES)))
        np.testing.assert_array_equal(*results)


@pytest.mark.parametrize("name", ["sum", "mean"])
def test_a_fused_sum_keeps_small_terms_beside_large_ones(name):
    data = np.ones((2, 4096), "float32")
    data[0, ::64], data[0, 32::64], data[1, :2048], data[1, 2048:] = 1e8, -1e8, 1e38, -1e38
    eager, fused = eager_and_hybridized(lambda F, x: getattr(F, name)(x * 2, axis=1), data)
    assert fused[0] == eager[0] and np.isfinite(fused[1])


def convolve(F, data, weight, **options):
    window = {"kernel": (3, 3), "pad": (1, 1), "num_filter": 32, "no_bias": True}
    return F.Convolution(data, weight, **window, **options)


def by_definition(data, weight):
    padded = np.pad(data.astype("float64"), [(0, 0), (0, 0), (1, 1), (1, 1)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), axis=(2, 3))
    return np.einsum("ncyxij,fcij->nfyx", windows, weight.astype("float64"))


def hard_case(name):
    rng = np.random.default_rng(0)
    data = rng.normal(size=(1, 32, 26, 26)).astype("float32")
    weight = rng.normal(size=(32, 32, 3, 3)).astype("float32")
    match name:
        case "blank":
            data[:, :, 5:18, 7:] = 0
        case "behind a large channel":
            data[:, 0], weight[:, 0], data[0, 1, 9, 9] = 1e7, weight[:, 0] * 1e-7, 1e6
        case "masked kernel":
            weight[:, :, 2], data[:, :, 14:] = 0, 1e9
        case "infinite weight":
            weight[3, 4, 0, 0] = -np.inf
        case "near overflow":
            data, weight = data * 5e37, weight * 1e-10
        case _:
            data[0, 5, 10, 10] = float(name)
    return data, weight


def convolutions(data, weight):
    """Eagerly, as a layer, and as the data gradient that a deconvolution is."""
    turned = mx.nd.array(weight.swapaxes(0, 1)[:, :, ::-1, ::-1])
    window = {"kernel": (3, 3), "pad": (1, 1), "num_filter": 32}
    transposed = mx.nd.Deconvolution(mx.nd.array(data), turned, **window).asnumpy()
    return *eager_and_hybridized(convolve, data, weight), transposed


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize(
    "name",
    [
        *["1e4", "-1e9", "inf", "nan", "blank", "behind a large channel"],
        *["masked kernel", "infinite weight", "near overflow"],
    ],
)
def test_a_convolution_reads_its_own_window(name, level):
    data, weight = hard_case(name)
    with np.errstate(invalid="ignore"):
        expected, bounds = by_definition(data, weight), by_definition(abs(data), abs(weight))
    is_finite = np.isfinite(expected)
    results = remx_with(REMX_CPU=level).call(convolutions, data, weight)
    # A deconvolution has no padding for an infinite weight to multiply.
    for out in results[:2] if name == "infinite weight" else results:
        np.testing.assert_array_equal(out[~is_finite], expected[~is_finite])
        assert (abs(out[is_finite] - expected[is_finite]) <= 1e-5 * bounds[is_finite]).all()


@pytest.mark.parametrize("side", [8, 64], ids=["alone", "joined"])
def test_an_infinite_depthwise_weight_gives_the_same_in_a_layer(side):
    def layers(F, data, first, weight):
        data = F.Convolution(data, first, kernel=(1, 1), num_filter=32, no_bias=True)
        return F.relu(convolve(F, data, weight, num_group=32))

    weight = np.ones((32, 1, 3, 3), "float32")
    weight[3, 0, 0, 0] = -np.inf
    data, first = np.ones((1, 32, side, side), "float32"), np.ones((32, 32, 1, 1), "float32")
    np.testing.assert_array_equal(*eager_and_hybridized(layers, data, first, weight))


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_line_without_a_head_gradient_adds_no_nan_to_layer_norms(bad):
    def gradients(first_line):
        data = mx.nd.array([[first_line, 1, 2], [1, 5, 3]])
        inputs = [data, mx.nd.array([1, 2, 3]), mx.nd.zeros(3)]
        [array.attach_grad() for array in inputs]
        with mx.autograd.record():
            out = mx.nd.LayerNorm(*inputs)
        out.backward(mx.nd.array([[0, 0, 0], [1, 2, 4]]))
        return [array.grad.asnumpy().tolist() for array in inputs]

    assert gradients(bad) == gradients(0)
