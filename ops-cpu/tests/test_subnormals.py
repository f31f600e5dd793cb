"""Products take subnormal numbers as zero. Nothing else does, on any thread."""

import mxnet as mx
import numpy as np
import pytest

from support import remx_with

TINY = np.float32(1e-40)
SIDE = remx_with(OMP_NUM_THREADS="3")
# Each with the shapes of its data and of its weights.
PRODUCTS = {
    "dot": ({}, (300, 200), (200, 100)),
    "batch_dot": ({}, (8, 60, 70), (8, 70, 50)),
    "FullyConnected": ({"num_hidden": 100, "no_bias": True}, (300, 200), (100, 200)),
    "Convolution": (
        {"kernel": (3, 3), "num_filter": 32, "no_bias": True},
        (4, 32, 20, 20),
        (32, 32, 3, 3),
    ),
    "Deconvolution": ({"kernel": (2, 2), "num_filter": 32}, (4, 32, 20, 20), (32, 32, 2, 2)),
}


def largest_bits(name, is_hybridized):
    """Of the results and gradients, and then of a copy and of sums that should be exact."""
    options, *shapes = PRODUCTS[name]
    layer = mx.gluon.nn.HybridLambda(lambda F, x, w: getattr(F, name)(x, w, **options))
    layer.hybridize(is_hybridized)
    tiny, ones = mx.nd.full(shapes[0], float(TINY)), mx.nd.ones(shapes[0])
    weight = mx.nd.ones(shapes[1])
    products = [layer(tiny, weight)]
    for array in (ones, weight):
        array.attach_grad()
    with mx.autograd.record():
        result = layer(ones, weight)
    result.backward(mx.nd.full(result.shape, float(TINY)))
    many = mx.nd.full(1 << 20, float(TINY))
    others = [many.copy().asnumpy(), (many + many).asnumpy() / 2, np.float32([TINY]) * 1]
    products = [array.asnumpy() for array in (*products, ones.grad, weight.grad)]
    return [np.unique(np.abs(array).view("uint32")).tolist() for array in products + others]


@pytest.mark.parametrize("is_hybridized", [False, True])
@pytest.mark.parametrize("name", PRODUCTS)
def test_products_flush_and_the_rest_stays_exact(name, is_hybridized):
    assert SIDE.call(largest_bits, name, is_hybridized) == [[0]] * 3 + [[TINY.view("uint32")]] * 3
