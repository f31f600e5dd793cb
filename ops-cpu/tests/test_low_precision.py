"""Layers in bfloat16 and int8 agree with plain ones, whichever instructions multiply."""

import mxnet as mx
import numpy as np
import pytest
from mxnet.contrib import amp, quantization

from support import PLAIN, WorkerError, remx_with
from support.cpu import FLAGS, LEVELS
from support.profiles import profiled

BFLOAT16 = amp.amp.bfloat16
SIDES = [remx_with(), remx_with(REMX_CPU_WITHOUT="bf16, vnni,amx,dotprod")]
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


def fire(x, is_signed):
    """A depthwise layer, two layers whose bytes are joined, and a max pooling."""

    def layer(x, name, filters, kernel, **options):
        pad = tuple(size // 2 for size in kernel)
        sums = mx.sym.Convolution(
            x, name=name, num_filter=filters, kernel=kernel, pad=pad, **options
        )
        return sums if is_signed else mx.sym.Activation(sums, act_type="relu")

    each = layer(layer(x, "stem", 40, (3, 3)), "each", 40, (5, 3), num_group=40)
    joined = mx.sym.concat(layer(each, "point", 16, (1, 1)), layer(each, "plain", 70, (3, 3)))
    window = {"kernel": (3, 2), "stride": (2, 1), "pad": (1, 0), "pooling_convention": "full"}
    return layer(mx.sym.Pooling(joined, **window), "last", 8, (1, 1))


def quantized(is_signed):
    symbol = fire(mx.sym.var("x"), is_signed)
    weights = dict(bound(symbol).arg_dict)
    examples = mx.io.NDArrayIter({"x": weights.pop("x")}, batch_size=2)
    options = {"calib_mode": "naive", "calib_data": examples, "quantized_dtype": "auto"}
    names = {"data_names": ["x"], "label_names": None}
    made = quantization.quantize_model_mkldnn(symbol, weights, {}, **names, **options)
    return made[0].tojson()


def predict_in_int8(text):
    return bound(mx.sym.load_json(text)).forward()[0].asnumpy()


@pytest.mark.parametrize("is_signed", [False, True])
def test_int8_stays_in_bytes_and_does_not_depend_on_the_instructions(is_signed, tmp_path):
    text = quantized(is_signed)
    plain = PLAIN.call(predict_in_int8, text)
    assert plain.std() > 0
    for side in SIDES:
        np.testing.assert_array_equal(side.call(predict_in_int8, text), plain)
    calls = set(profiled(bound(mx.sym.load_json(text)).forward, tmp_path))
    assert {"_cpu_rescale", "_cpu_int8_max_pooling", "_cpu_int8_interleave_colours"} <= calls
    assert not {"Concat", "Pooling", "_cpu_int8_pooling"} & calls


def test_an_unknown_extension_is_an_error():
    with pytest.raises(WorkerError, match="REMX_CPU_WITHOUT has 'sse'"):
        remx_with(REMX_CPU_WITHOUT="sse").call(dense_in_bfloat16, 2, 2, 2)
