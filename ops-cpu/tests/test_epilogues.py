"""Layers and norms that take a formula as their epilogue, against the plain kernels."""

import random

import mxnet as mx
import numpy as np
import pytest

from support import PLAIN, assert_close, remx_with
from support.cpu import LEVELS
from support.graphs import operators_run, operators_trained, predict, train

sym = mx.sym


def hard_swish(x):
    return x * (sym.clip(x + 3, 0, 6) / 6)


def convolution(x, filters, kernel=1, stride=1, **options):
    window = {"kernel": (kernel,) * 2, "stride": (stride,) * 2, "pad": (kernel // 2,) * 2}
    return sym.Convolution(x, num_filter=filters, **window, **options)


def squeeze_and_excite(x, channels, squeeze=sym.contrib.AdaptiveAvgPooling2D):
    gate = convolution(sym.relu(convolution(squeeze(x), 8)), channels)
    return sym.broadcast_mul(x, sym.clip(gate + 3, 0, 6) / 6)


def times_operand(shape):
    return lambda x: sym.broadcast_mul(x, sym.var("operand", shape=shape)).tanh()


SHAPE = (2, 24, 11, 13)
LAYERS = {
    "pointwise": lambda x: convolution(x, 24),
    "3x3": lambda x: sym.BatchNorm(convolution(x, 24, 3), use_global_stats=True),
    "depthwise": lambda x: convolution(x, 24, 5, num_group=24),
    "deconvolution": lambda x: sym.Deconvolution(x, num_filter=24, kernel=(3, 3), pad=(1, 1)),
    "dense": lambda x: sym.FullyConnected(x, num_hidden=13, flatten=False),
    "batch norm": lambda x: sym.BatchNorm(convolution(x, 24, no_bias=True), fix_gamma=False),
    "instance norm": lambda x: sym.InstanceNorm(convolution(x, 24, no_bias=True)),
    "group norm": lambda x: sym.GroupNorm(convolution(x, 24), num_groups=3),
}
FORMULAS = {
    "GELU": lambda x: sym.LeakyReLU(x, act_type="gelu"),
    "hard swish": hard_swish,
    "swish": lambda x: x * sym.sigmoid(1.5 * x),
    "softplus": lambda x: sym.Activation(x, act_type="softrelu"),
    "PReLU": lambda x: sym.LeakyReLU(x, act_type="prelu"),
    "per image and channel": times_operand((2, 24, 1, 1)),
    "per pixel": times_operand((1, 1, 11, 13)),
    "per row": times_operand((11, 1)),
    "whole": times_operand(SHAPE),
}


def assert_as_plain(level, function, *case):
    found, expected = (it.call(function, *case) for it in (remx_with(REMX_CPU=level), PLAIN))
    for actual, wanted in zip(found, expected, strict=True):
        assert_close(actual, wanted, rtol=1e-3, atol=1e-4 * max(np.abs(wanted).max(), 1))


@pytest.mark.parametrize("layer", LAYERS)
@pytest.mark.parametrize("formula", FORMULAS)
def test_a_layer_with_a_formula_predicts_and_trains_as_the_plain_ones(layer, formula):
    text = FORMULAS[formula](LAYERS[layer](sym.var("data"))).tojson()
    level = LEVELS[(len(layer) + len(formula)) % len(LEVELS)]
    assert_as_plain(level, predict, text, SHAPE)
    assert_as_plain(level, train, text, SHAPE, True)


@pytest.mark.parametrize("layer", LAYERS)
def test_only_the_gradient_of_a_layers_formula_runs_alone(layer, tmp_path):
    symbol = FORMULAS["GELU"](LAYERS[layer](sym.var("data")))
    assert "_expression" not in operators_run(symbol, tmp_path, data=SHAPE)
    if layer != "3x3":
        assert operators_trained(symbol, tmp_path, SHAPE)["_expression"] == 1


@pytest.mark.parametrize(
    "squeeze",
    [
        sym.contrib.AdaptiveAvgPooling2D,
        lambda x: sym.Pooling(x, pool_type="avg", global_pool=True),
        lambda x: x.mean((2, 3), keepdims=True),
    ],
)
def test_squeeze_and_excite_keeps_the_channels_last(squeeze, tmp_path):
    block = convolution(squeeze_and_excite(convolution(sym.var("data"), 20), 20, squeeze), 6)
    ran = operators_run(block, tmp_path, data=SHAPE)
    assert ran["_cpu_transpose"] == 2 and "_expression" not in ran
    assert_as_plain(LEVELS[-1], predict, block.tojson(), SHAPE)
    assert operators_trained(block, tmp_path, SHAPE)["_cpu_transpose"] == 4
    assert_as_plain(LEVELS[0], train, block.tojson(), SHAPE, True)


@pytest.mark.parametrize("layer", ["instance norm", "group norm"])
def test_a_norm_between_convolutions_keeps_the_channels_last(layer, tmp_path):
    block = convolution(sym.LeakyReLU(LAYERS[layer](sym.var("data"))), 6)
    ran = operators_trained(block, tmp_path, SHAPE)
    assert ran["_cpu_group_norm"] == ran["_cpu_group_norm_gradient"] == 1
    assert ran["_cpu_transpose"] == 4


@pytest.mark.parametrize("seed", range(24))
def test_the_layers_around_a_depthwise_one_run_with_it(seed, tmp_path):
    rng = random.Random(seed)
    wide, kernel, stride = rng.choice([72, 96, 200]), rng.choice([3, 3, 5]), rng.choice([1, 2])
    shape = (rng.choice([1, 3]), rng.choice([3, 24]), rng.choice([11, 14, 45]), rng.randint(11, 45))

    def layer(x, *window, **options):
        x = convolution(x, *window, no_bias=rng.random() < 0.5, **options)
        x = rng.choice([x, sym.BatchNorm(x, fix_gamma=False)])
        return rng.choice([x, sym.clip(x, 0, 0.6), hard_swish(x), x * sym.sigmoid(x)])

    data = sym.var("data")
    block = layer(layer(data, wide), wide, kernel, stride, num_group=wide)
    if seed % 3 == 1:
        block = layer(block, 20)
    elif seed % 3 == 2:
        shortcut = sym.Pooling(data, kernel=(1, 1), stride=(stride, stride))
        block = shortcut + convolution(block, shape[1])
    ran = operators_run(block, tmp_path, data=shape)
    assert ran["_cpu_widened_depthwise"] == 1 and "_cpu_convolution" not in ran
    assert_as_plain(LEVELS[seed // 3 % len(LEVELS)], predict, block.tojson(), shape)


@pytest.mark.parametrize("rows, units", [(7, 3), (100, 130), (530, 300)])
def test_a_dense_layer_that_trains_takes_its_residual_and_clamp(rows, units, tmp_path):
    data = sym.var("data")
    layer = sym.clip(sym.FullyConnected(data, num_hidden=units) + data, -1, 1).tanh()
    assert operators_trained(layer, tmp_path, (rows, units))["_cpu_fully_connected"] == 1
    assert_as_plain(LEVELS[rows % len(LEVELS)], train, layer.tojson(), (rows, units), True)
    layer = sym.relu(sym.FullyConnected(data, num_hidden=units) + data)
    assert_as_plain(LEVELS[0], train, layer.tojson(), (rows, units), True)


def convolve_eagerly(shape, filters, stride):
    rng = np.random.default_rng(0)
    shapes = [shape, (filters, shape[1], 1, 1), filters]
    arrays = [mx.nd.array(rng.normal(size=it)) for it in shapes]
    return [mx.nd.Convolution(*arrays, kernel=(1, 1), stride=stride, num_filter=filters).asnumpy()]


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("stride", [(1, 1), (2, 2), (1, 3)])
@pytest.mark.parametrize("shape, filters", [((2, 5, 27, 28), 7), ((1, 1030, 14, 14), 100)])
def test_an_eager_1x1_layer_adds_its_bias_to_whole_planes(shape, filters, stride, level):
    assert_as_plain(level, convolve_eagerly, shape, filters, stride)


def test_colour_images_are_not_transposed_for_the_first_layer(tmp_path):
    layer, shape = hard_swish(convolution(sym.var("data"), 20, 3, 2)), (2, 3, 31, 40)
    ran = operators_run(layer, tmp_path, data=shape)
    assert ran == {"_cpu_convolution": 1, "_cpu_transpose": 1}
    assert_as_plain(LEVELS[0], predict, layer.tojson(), shape)


@pytest.mark.parametrize("kernel", [3, 5])
def test_an_eager_layer_rounds_alike_with_kept_weights_and_sees_them_change(kernel):
    rng = np.random.default_rng(0)
    shapes = [(1, 48, 14, 14), (80, 48, kernel, kernel)]
    data, weight = (mx.nd.array(rng.normal(size=shape)) for shape in shapes)

    def run():
        options = {"kernel": (kernel, kernel), "num_filter": 80, "no_bias": True}
        return mx.nd.Convolution(data, weight, **options).asnumpy()

    first = run()
    assert all((run() == first).all() for _ in range(2))
    weight *= 2
    assert all((run() == 2 * first).all() for _ in range(2))
