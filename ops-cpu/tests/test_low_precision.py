"""Layers in bfloat16 and int8 agree with plain ones, whichever instructions multiply."""

import mxnet as mx
import numpy as np
import pytest
from mxnet.contrib import amp

from support import PLAIN, WorkerError, remx_with
from support.cpu import FLAGS, LEVELS
from support.profiles import profiled

BFLOAT16 = amp.amp.bfloat16
SIDES = [remx_with(), remx_with(REMX_CPU_WITHOUT="bf16, vnni,amx")]
SIDES += [remx_with(REMX_CPU=level) for level in LEVELS if level == "avx2"]


def network(x):
    """With an odd depth, a shared value, a residual sum, and steps that stay in float32."""

    def convolve(x, name, filters, size, **options):
        shape = {"kernel": (size, size), "pad": (size // 2, size // 2)}
        return mx.sym.Convolution(x, name=name, num_filter=filters, **shape, **options)

    stem = mx.sym.relu(mx.sym.BatchNorm(convolve(x, "stem", 21, 3, stride=(2, 2)), name="norm"))
    wide = mx.sym.clip(convolve(stem, "wide", 70, 1, no_bias=True), 0, 6)
    each = convolve(wide, "each", 70, 3, num_group=70)
    joined = mx.sym.concat(mx.sym.relu(convolve(each, "back", 21, 3) + stem), stem)
    pooled = mx.sym.Pooling(joined, kernel=(2, 2), stride=(2, 2))
    return mx.sym.Group([mx.sym.FullyConnected(pooled, name="dense", num_hidden=19), wide])


def bound(symbol):
    executor = symbol.simple_bind(mx.cpu(), grad_req="null", x=(2, 3, 17, 12))
    for name, array in (executor.arg_dict | executor.aux_dict).items():
        rng, size = np.random.default_rng(list(name.encode())), np.prod(array.shape[1:])
        low = 0.5 if name.endswith("var") else -1
        array[:] = rng.uniform(low, 1, array.shape) / (1 if name == "x" else np.sqrt(size))
    return executor


def converted():
    return amp.convert_symbol(network(mx.sym.var("x")), "bfloat16")


def predict_in_bfloat16():
    return [output.asnumpy() for output in bound(converted()).forward()]


@pytest.mark.parametrize("side", SIDES)
def test_a_network_in_bfloat16_is_as_near_to_float32_as_a_plain_one(side):
    exact = [output.asnumpy() for output in bound(network(mx.sym.var("x"))).forward()]
    found, plain = side.call(predict_in_bfloat16), PLAIN.call(predict_in_bfloat16)
    for ours, theirs, expected in zip(found, plain, exact, strict=True):
        assert 0 < np.abs(ours - expected).mean() < 1.3 * np.abs(theirs - expected).mean()
        assert not (ours.view("uint32") & 0xFFFF).any()


@pytest.mark.skipif("avx512_bf16" not in FLAGS, reason="the CPU cannot multiply in bfloat16")
def test_only_layers_in_bfloat16_multiply_in_that(tmp_path):
    calls = profiled(bound(converted()).forward, tmp_path)
    assert (calls["_cpu_bfloat16_convolution"], calls["_cpu_bfloat16_fully_connected"]) == (3, 1)
    rounded = mx.sym.amp_cast(mx.sym.amp_cast(mx.sym.var("w"), dtype=BFLOAT16), dtype="float32")
    single = mx.sym.Convolution(mx.sym.var("x"), rounded, kernel=(1, 1), num_filter=8)
    executor = single.simple_bind(mx.cpu(), grad_req="null", x=(1, 4, 5, 5), w=(8, 4, 1, 1))
    assert not any("bfloat16" in name for name in profiled(executor.forward, tmp_path))


def dense_in_bfloat16(rows, depth, hidden):
    rng = np.random.default_rng(0)
    shapes = [(rows, depth), (hidden, depth), hidden]
    data, weight, bias = (rng.integers(-9, 9, shape).astype("float32") for shape in shapes)
    data[-1, -1], weight[0, 0] = np.inf, np.nan
    operands = [mx.nd.amp_cast(mx.nd.array(it), dtype=BFLOAT16) for it in (data, weight, bias)]
    result = mx.nd.FullyConnected(*operands, num_hidden=hidden)
    return mx.nd.amp_cast(result, dtype="float32").asnumpy()


@pytest.mark.parametrize("sizes", [(1, 1, 2), (3, 7, 17), (70, 129, 200)], ids=str)
def test_an_eager_dense_layer_rounds_its_exact_sums_once(sizes):
    np.testing.assert_array_equal(dense_in_bfloat16(*sizes), PLAIN.call(dense_in_bfloat16, *sizes))


def quantized_sums():
    """The joined bytes of two layers, and the sums of a depthwise one."""
    x = mx.sym.contrib.quantize_v2(mx.sym.var("x"), min_calib_range=-1, max_calib_range=1)
    parts = []
    for name, options in {
        "plain": {"kernel": (3, 3), "pad": (1, 1), "num_filter": 70},
        "point": {"kernel": (1, 1), "num_filter": 16},
        "each": {"kernel": (5, 3), "pad": (2, 1), "num_filter": 3, "num_group": 3},
    }.items():
        shape = (options["num_filter"], 3 // options.get("num_group", 1), *options["kernel"])
        weight = mx.sym.contrib.quantize_v2(mx.sym.var(name, shape=shape, dtype="float32"))
        operands = (x[0], weight[0], x[1], x[2], weight[1], weight[2])
        names = ("data", "weight", "min_data", "max_data", "min_weight", "max_weight")
        given = dict(zip(names, operands, strict=True))
        sums = mx.sym.contrib.quantized_conv(**given, no_bias=True, **options)
        if name != "each":
            parts.append(mx.sym.contrib.requantize(*sums))
    ends = [end for part in parts for end in (part[1], part[2])]
    joined = mx.sym.contrib.quantized_concat(*(part[0] for part in parts), *ends, num_args=2)
    return [out.asnumpy() for out in bound(mx.sym.Group([joined[0], sums[0]])).forward()]


@pytest.mark.parametrize("side", SIDES)
def test_integers_do_not_depend_on_the_instructions(side):
    for ours, plain in zip(side.call(quantized_sums), PLAIN.call(quantized_sums), strict=True):
        np.testing.assert_array_equal(ours, plain)


def test_an_unknown_extension_is_an_error():
    with pytest.raises(WorkerError, match="REMX_CPU_WITHOUT has 'sse'"):
        remx_with(REMX_CPU_WITHOUT="sse").call(dense_in_bfloat16, 2, 2, 2)
