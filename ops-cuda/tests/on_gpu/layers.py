"""The layers of networks."""

import itertools
from functools import partial

import mxnet as mx
import numpy as np
from beside_cpu import FLOATS, Fixed, normal, same
from checking import expect_close, in_each_arithmetic
from expressions import fused
from mxnet import nd


def layer(operator, **attrs):
    return partial(operator, **attrs)


def misaligned(array):
    """The same values, one element past the start of their memory."""
    flat = array.reshape(-1)
    return nd.concat(flat[:1], flat, dim=0)[1:].reshape(array.shape)


@in_each_arithmetic
def check_convolutions():
    convolve = partial(layer, nd.Convolution, num_filter=4)
    for dtype in FLOATS:
        same(
            convolve(kernel=(3, 2), pad=(1, 0)),
            normal(2, 3, 5, 4),
            normal(4, 3, 3, 2),
            normal(4),
            dtype=dtype,
        )
    grouped = convolve(
        kernel=(2, 2), stride=(2, 1), dilate=(1, 2), num_group=2, no_bias=True, cudnn_tune="off"
    )
    same(grouped, normal(2, 6, 5, 5), normal(4, 3, 2, 2))
    same(convolve(kernel=3, stride=2), normal(2, 3, 8), normal(4, 3, 3), normal(4))
    same(convolve(kernel=(2, 1, 2)), normal(1, 2, 3, 3, 4), normal(4, 2, 2, 1, 2), normal(4))
    same(convolve(kernel=(2, 3), layout="NHWC"), normal(2, 4, 5, 3), normal(4, 2, 3, 3), normal(4))
    enlarge = layer(
        nd.Deconvolution,
        kernel=(3, 2),
        stride=(2, 2),
        adj=(1, 0),
        num_filter=4,
        num_group=2,
        no_bias=False,
    )
    same(enlarge, normal(2, 6, 3, 2), normal(6, 2, 3, 2), normal(4))


def check_cudnn_off():
    """It never rounds to TF32."""
    off = {"kernel": (3, 2), "stride": (1, 2), "num_filter": 4, "no_bias": True, "cudnn_off": True}
    same(layer(nd.Convolution, **off), normal(2, 3, 19, 30), normal(4, 3, 3, 2))
    same(layer(nd.Deconvolution, **off), normal(2, 3, 5, 4), normal(3, 4, 3, 2))


@in_each_arithmetic
def check_a_misaligned_slice_after_an_aligned_array():
    def both(operator, **attrs):
        def calls(*operands):
            first = operator(*operands, **attrs)
            shifted = operator(*map(misaligned, operands), **attrs)
            return [first, shifted, operator(*operands, out=misaligned(first), **attrs)]

        return calls

    for dtype in ("float32", "float16"):
        compare = partial(same, dtype=dtype, trains=False)
        convolve = both(nd.Convolution, kernel=(3, 3), num_filter=8, no_bias=True)
        compare(convolve, normal(2, 8, 6, 6), normal(8, 8, 3, 3))
        compare(both(nd.Pooling, kernel=(2, 2)), normal(2, 8, 6, 6))
        compare(both(nd.FullyConnected, num_hidden=8), normal(8, 16), normal(8, 16), normal(8))
        rnn = both(nd.RNN, mode="lstm", state_size=4, num_layers=3)
        compare(rnn, *recurrent_operands("lstm", 3, 1))
    same(lambda x, *rest: nd.BatchNorm(misaligned(x), *rest), *norm_operands((4, 3, 4, 4)))


@in_each_arithmetic
def check_pooling():
    windows = {"kernel": (3, 2), "stride": (2, 2), "pad": (1, 0)}
    for kind, convention in itertools.product(("max", "avg", "sum"), ("valid", "full")):
        same(
            layer(nd.Pooling, pool_type=kind, pooling_convention=convention, **windows),
            normal(2, 3, 6, 5),
        )
    same(layer(nd.Pooling, pool_type="avg", count_include_pad=False, **windows), normal(2, 3, 6, 5))
    same(
        layer(nd.Pooling, pool_type="avg", count_include_pad=False, layout="NHWC", **windows),
        normal(2, 6, 5, 3),
    )
    same(layer(nd.Pooling, kernel=(2, 2, 2)), normal(1, 2, 3, 4, 3).round())
    for dtype in FLOATS:
        same(layer(nd.Pooling, global_pool=True, pool_type="avg"), normal(2, 3, 4, 4), dtype=dtype)


def norm_operands(shape, dtype="float32", axis=1):
    fixed = partial(Fixed, dtype="float64" if dtype == "float64" else "float32")
    learned, channels = fixed if "16" in dtype else np.array, shape[axis]
    moving = fixed(normal(channels)), fixed(np.arange(channels) + 1)
    return normal(*shape) + 2, learned(normal(channels)), learned(normal(channels)), *moving


@in_each_arithmetic
def check_batch_norm():
    cases = [{}, {"fix_gamma": False}, {"cudnn_off": True}, {"fix_gamma": False, "cudnn_off": True}]
    for attrs, trains in itertools.product([*cases, {"use_global_stats": True}], (True, False)):
        same(layer(nd.BatchNorm, **attrs), *norm_operands((4, 3, 9, 9)), trains=trains)
    same(layer(nd.BatchNorm, axis=-1, fix_gamma=False), *norm_operands((4, 2, 3), axis=2))
    for dtype in ("float32", "bfloat16"):
        last = layer(nd.BatchNorm, axis=-1, fix_gamma=False)
        same(last, *norm_operands((9, 130, 37), dtype, 2), dtype=dtype)
    for dtype in FLOATS:
        same(layer(nd.BatchNorm, fix_gamma=False), *norm_operands((4, 3, 2), dtype), dtype=dtype)
    rectified = fused(lambda F, *all: F.relu(F.BatchNorm(*all, fix_gamma=False)))
    for dtype in ("float32", "float16"):
        same(rectified, *norm_operands((4, 3, 4), dtype), dtype=dtype, trains=False)


def check_softmax_and_layer_norm():
    for shape, dtype in [
        ((70, 3), "float32"),
        ((2, 1500), "float32"),
        *(((5, 9), t) for t in FLOATS),
    ]:
        same(
            lambda x: [nd.softmax(x, temperature=2.0), nd.log_softmax(x)],
            normal(*shape),
            dtype=dtype,
            trains=dtype == "float32",
        )
        affine = normal(shape[1]), normal(shape[1])
        same(layer(nd.LayerNorm), normal(*shape) + 3, *affine, dtype=dtype, trains=False)
    same(layer(nd.LayerNorm), normal(4, 8), normal(8), normal(8))
    same(layer(nd.softmax, axis=0), normal(4, 8))
    same(layer(nd.softmax, use_length=True), normal(3, 8), Fixed([8, 1, 5], "int32"))


def check_row_expressions_along_other_axes():
    data, affine = normal(2, 3, 4, 5), (normal(3), normal(3))
    same(layer(nd.InstanceNorm), data, *affine)
    same(layer(nd.LayerNorm, axis=1, output_mean_var=True), data, *affine)
    same(layer(nd.L2Normalization, mode="channel"), data, dtype="float16")


def check_softmax_of_a_masked_row():
    """A product that is fused with the subtraction of its own rounded value leaves 1e10."""
    for dtype, low in [("float32", -1e18), ("float64", -1e180)]:
        rows = nd.array([[low] * 4, [low, 1, low, 1]], mx.gpu(), dtype)
        wanted = [[0.25] * 4, [0, 0.5, 0, 0.5]]
        with_lengths = {"length": nd.array([4, 4], mx.gpu(), "int32"), "use_length": True}
        expect_close(nd.softmax(rows, temperature=3.0), wanted, 1e-6)
        expect_close(nd.log_softmax(rows, temperature=3.0).exp(), wanted, 1e-6)
        expect_close(nd.softmin(-rows, temperature=3.0), wanted, 1e-6)
        expect_close(nd.softmax(rows.T, axis=0, temperature=3.0).T, wanted, 1e-6)
        expect_close(nd.softmax(rows, temperature=3.0, **with_lengths), wanted, 1e-6)
        expect_close(fused(lambda F, x, y: x * 0.3 - y)(rows, rows * 0.3), 0)


def check_softmax_output():
    labels = Fixed([2, 0, -1, 1])
    same(layer(nd.SoftmaxOutput, smooth_alpha=0.1, grad_scale=2), normal(4, 3), labels)
    same(layer(nd.SoftmaxOutput, use_ignore=True, normalization="valid"), normal(4, 3), labels)
    same(
        layer(nd.SoftmaxOutput, multi_output=True, normalization="batch"),
        normal(2, 3, 2),
        Fixed([[2, 0], [1, 1]]),
    )


def check_sequences():
    for operator in (nd.SequenceMask, nd.SequenceReverse, nd.SequenceLast):
        same(layer(operator, use_sequence_length=True), normal(4, 3, 2), Fixed([4, 1, 2]))
        same(layer(operator), normal(4, 3, 2))
    same(
        layer(nd.SequenceMask, use_sequence_length=True, axis=1, value=-9),
        normal(3, 4),
        Fixed([4, 0, 2], "int32"),
    )


def check_attention():
    def attend(projections):
        scores = nd.contrib.interleaved_matmul_selfatt_qk(projections, heads=2)
        return nd.contrib.interleaved_matmul_selfatt_valatt(projections, scores, heads=2)

    def attend_across(queries, pairs):
        scores = nd.contrib.interleaved_matmul_encdec_qk(queries, pairs, heads=2)
        return nd.contrib.interleaved_matmul_encdec_valatt(pairs, scores, heads=2)

    same(attend, normal(3, 2, 24))
    same(attend_across, normal(3, 2, 8), normal(5, 2, 16))


def recurrent_operands(mode, layers, directions, data=(5, 2, 3), size=4):
    gates, sweeps = size * {"lstm": 4, "gru": 3}.get(mode, 1), layers * directions
    widths = data[2] * directions + size * directions * (sweeps - directions) + (size + 2) * sweeps
    states = [normal(sweeps, data[1], size) for _ in range(1 + (mode == "lstm"))]
    return normal(*data), normal(gates * widths) / size**0.5, *states


@in_each_arithmetic
def check_recurrent_layers():
    rnn = partial(layer, nd.RNN, state_size=4, state_outputs=True)
    for mode, trains in itertools.product(("lstm", "gru", "rnn_tanh", "rnn_relu"), (True, False)):
        same(
            rnn(mode=mode, num_layers=2, bidirectional=True),
            *recurrent_operands(mode, 2, 2),
            trains=trains,
        )
    clipped = rnn(mode="lstm", num_layers=1, lstm_state_clip_min=-0.5, lstm_state_clip_max=0.4)
    same(clipped, *recurrent_operands("lstm", 1, 1), dtype="float64")
    padded = rnn(mode="lstm", num_layers=1, bidirectional=True, use_sequence_length=True)
    same(padded, *recurrent_operands("lstm", 1, 2), Fixed([2, 5], "int32"))
    same(
        rnn(mode="gru", num_layers=1, state_outputs=False),
        *recurrent_operands("gru", 1, 1),
        dtype="float16",
        trains=False,
    )
