"""The layers of networks."""

import itertools
from functools import partial

import numpy as np
from beside_cpu import FLOATS, Fixed, normal, same
from expressions import fused
from mxnet import nd


def layer(operator, **attrs):
    return lambda *operands: operator(*operands, **attrs)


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


def check_batch_norm():
    def operands(shape, dtype="float32"):
        fixed = partial(Fixed, dtype="float64" if dtype == "float64" else "float32")
        learned = fixed if "16" in dtype else np.array
        return (
            normal(*shape) + 2,
            learned(normal(3)),
            learned(normal(3)),
            fixed(normal(3)),
            fixed([1, 2, 3]),
        )

    cases = [{}, {"fix_gamma": False}, {"cudnn_off": True}, {"fix_gamma": False, "cudnn_off": True}]
    for attrs, trains in itertools.product([*cases, {"use_global_stats": True}], (True, False)):
        same(layer(nd.BatchNorm, **attrs), *operands((4, 3, 9, 9)), trains=trains)
    same(layer(nd.BatchNorm, axis=-1, fix_gamma=False), *operands((4, 2, 3)))
    for dtype in FLOATS:
        same(layer(nd.BatchNorm, fix_gamma=False), *operands((4, 3, 2), dtype), dtype=dtype)
    rectified = fused(lambda F, *all: F.relu(F.BatchNorm(*all, fix_gamma=False)))
    for dtype in ("float32", "float16"):
        same(rectified, *operands((4, 3, 4), dtype), dtype=dtype, trains=False)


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


def check_recurrent_layers():
    def operands(mode, layers, directions):
        gates, sweeps = 4 * {"lstm": 4, "gru": 3}.get(mode, 1), layers * directions
        count = gates * (3 * directions + 4 * directions * (sweeps - directions) + 6 * sweeps)
        states = [normal(sweeps, 2, 4) for _ in range(1 + (mode == "lstm"))]
        return normal(5, 2, 3), normal(count) / 2, *states

    rnn = partial(layer, nd.RNN, state_size=4, state_outputs=True)
    for mode, trains in itertools.product(("lstm", "gru", "rnn_tanh", "rnn_relu"), (True, False)):
        same(rnn(mode=mode, num_layers=2, bidirectional=True), *operands(mode, 2, 2), trains=trains)
    clipped = rnn(mode="lstm", num_layers=1, lstm_state_clip_min=-0.5, lstm_state_clip_max=0.4)
    same(clipped, *operands("lstm", 1, 1), dtype="float64")
    padded = rnn(mode="lstm", num_layers=1, bidirectional=True, use_sequence_length=True)
    same(padded, *operands("lstm", 1, 2), Fixed([2, 5], "int32"))
    same(
        rnn(mode="gru", num_layers=1, state_outputs=False),
        *operands("gru", 1, 1),
        dtype="float16",
        trains=False,
    )
