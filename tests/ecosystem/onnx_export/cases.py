"""Calls of operators. Each is Python text on the variables `a`, `b`, ..., and then their arrays."""

# A call is one line.
# ruff: noqa: E501

import itertools
import re
from typing import NamedTuple

import mxnet as mx
import numpy as np

from ecosystem.onnx_export.harness import Array, between, weight, whole


class Case(NamedTuple):
    text: str
    arrays: tuple
    # Otherwise a dynamic export must be refused.
    follows_lengths: bool = True

    @property
    def is_numpy(self):
        return bool(re.search(r"\bnp[xi]?\.", self.text))

    def build(self, *variables):
        names = {"np": mx.sym.np, "npx": mx.sym.npx, "internal": mx.sym._internal}
        names["npi"] = mx.sym.numpy._internal
        return eval(
            self.text, vars(mx.sym) | names | dict(zip("abcdefgh", variables, strict=False))
        )


def calls(texts, *arrays, **options):
    return [Case(text.strip(), arrays, **options) for text in texts.strip().splitlines()]


def varied(template, *arrays, **choices):
    """One case for each combination of the choices."""
    rows = (dict(zip(choices, row, strict=True)) for row in itertools.product(*choices.values()))
    return [Case(template.format(**row), arrays) for row in rows]


IMAGES, SEQUENCES, LENGTHS = "N,4,H,W", "T,N,3", whole(1, "T", "N")
BOTH = [False, True]

UNARY = [
    "abs", "arctan", "arcsinh", "cbrt", "ceil", "cos", "cosh", "degrees", "erf", "exp", "expm1",
    "fix", "floor", "hard_sigmoid", "logical_not", "negative", "ones_like", "radians", "relu",
    "rint", "round", "sigmoid", "sign", "sin", "sinh", "softsign", "square", "tanh", "trunc",
    "zeros_like", "identity", "BlockGrad", "make_loss", "MakeLoss",
]  # fmt: skip
BINARY = [
    "add", "sub", "mul", "div", "mod", "maximum", "minimum", "hypot", "equal", "not_equal",
    "greater", "greater_equal", "lesser", "lesser_equal", "logical_and", "logical_or",
    "logical_xor",
]  # fmt: skip
ON_FRACTIONS = [
    "arccos", "arcsin", "arctanh", "log", "log10", "log1p", "log2", "rcbrt", "reciprocal", "rsqrt",
    "sqrt", "tan",
]  # fmt: skip
FORMULAS = [
    *varied(
        "{f}(a)", Array("N,T", lambda rng, shape, _: rng.integers(-12, 12, shape) / 4), f=UNARY
    ),
    *varied(
        "{f}(a)",
        between(0.01, 0.99, "N,T"),
        f=ON_FRACTIONS,
    ),
    *calls("arccosh(a + 2)\n broadcast_power(a, a)\n a ** 2.5\n 3 / a", between(0.1, 3, "N,T")),
    *calls("expm1(a)\n log1p(a)", between(-1e-6, 1e-6, "N,T")),
    *(
        case
        for dtype in ["float32", "float64", "float16", "int32", "int8"]
        for case in varied(
            f"broadcast_{{f}}(a, b)  # {dtype}",
            whole(-4, 4, "N,T,3", dtype=dtype),
            whole(-2, 2, "T,1", dtype=dtype),
            f=BINARY,
        )
    ),
    *varied("Activation(a, '{f}')", IMAGES, f=["relu", "sigmoid", "tanh", "softrelu", "softsign"]),
    *varied(
        "cast(a * 20, '{t}')",
        between(0, 5, "N,3"),
        t=["float16", "float64", "int32", "int64", "uint8", "int8", "bool"],
    ),
    *calls(
        "clip(a, -0.5, 0.25)\n smooth_l1(a, 2)\n add_n(a, a, a)\n contrib.quadratic(a, 1, 2, 3)",
        IMAGES,
    ),
    *calls(
        "clip(a, -2, 3)\n a * 3 - 1\n a / 2\n relu(a)\n a > 1\n a % 3\n (a % 2) ** (a - 1)  # infinity",
        whole(-9, 9, "N,T", dtype="int32"),
    ),
    *calls(
        "amp_cast(a, 'float16') * 2\n amp_multicast(amp_cast(a, 'float16'), a, num_outputs=2)",
        whole(-9, 9, "N,T"),
    ),
    *calls("where(a > 0, b, c)", "N,T", "N,T", "N,T"),
    *calls("where(a, b, c)", whole(0, 1, "N"), "N,T", "N,T"),
]

LAYOUT = [
    *calls(
        """
        reshape(a, (0, -1))
        reshape(a, (-1, 2, 0, 0), reverse=True)
        reshape(a, (-3, -2))
        reshape(a, (0, -4, 2, -1, -3))
        reshape(a, (-4, -1, 1, -2))
        reshape(a, (-1, 0), reverse=True)
        Reshape(a, target_shape=(7, 2, 0), keep_highest=True)
        reshape_like(flatten(a), a)
        reshape_like(reshape(a, (-3, -2)), a, lhs_end=1, rhs_begin=0, rhs_end=-2)
        expand_dims(a, -1)
        squeeze(expand_dims(a, 2), 2)
        transpose(a)
        transpose(a, (0, 2, 3, 1))
        swapaxes(a, 1, -1)
        depth_to_space(a, 2)
        space_to_depth(tile(a, (2, 2)), 2)
        concat(a, a * 2, dim=-1)
        stack(a, -a, axis=2)
        split(a, 2, axis=1)
        split(a, 4, axis=1, squeeze_axis=True)
        split_v2(a, (1, 4), axis=2)
        split_v2(a, 4, axis=3)
        slice(a, (None, 1, -4), (None, 3, None))
        slice(a, (None, 3, None, -2), (None, 0, None, None), (None, -1, -2, -3))
        slice(a, begin=(None, 1), end=(None, 3), step="None")
        slice_axis(a, -1, 1, -1)
        slice_like(pad(a, 'edge', (0, 0, 0, 0, 1, 2, 3, 0)), a, axes=(2, -1))
        slice_like(tile(a, (2, 2, 2, 2)), a)
        Crop(a, offset=(1, 2), h_w=(3, 4), num_args=1)
        Crop(a, h_w=(3, 4), center_crop=True, num_args=1)
        Crop(UpSampling(a, scale=2, sample_type='nearest'), a, center_crop=True, num_args=2)
        Crop(tile(a, (2, 2)), a, offset=(2, 1), num_args=2)
        reverse(a, (1, 3))
        broadcast_to(expand_dims(a, 1), (0, 3, 0, 0, 0))
        broadcast_axis(expand_dims(a, 0), 0, 2)
        broadcast_like(sum(a, (2, 3), keepdims=True), a)
        broadcast_like(sum(a, 1, keepdims=True), a, lhs_axes=1, rhs_axes=-1)
        tile(a, (2, 1, 1, 1, 2))
        repeat(a, 2)
        repeat(a, 3, axis=-2)
        pad(a, 'constant', (0, 0, 0, 0, 1, 2, 3, 0), 1.5)
        pad(a, 'reflect', (0, 0, 0, 0, 1, 2, 3, 0))
        internal._slice_assign_scalar(a, 5, (None, 1), (None, 3))
        internal._slice_assign(a, slice_axis(a, 1, 0, 2), (None, 3), (None, 0), (None, -2))
        shape_array(a)
        size_array(a)
        contrib.arange_like(a, start=1, step=0.5, repeat=2)
        contrib.arange_like(a, axis=-1)
        contrib.index_array(a, axes=(0, 3))
        a + zeros((0, 4, 0, 0))
        broadcast_add(a, arange(4).reshape((1, 4, 1, 1)) + ones((1, 4, 1, 1)))
        [a, a, arange(1, 9, 1.5, repeat=2), arange(7, dtype='int32'), linspace(0, 1, 5), eye(3, 4, 1)]
        """,
        IMAGES,
    ),
    *calls("diag(a)", "T"),
    *calls("diag(a, k=1)", "T,T", follows_lengths=False),
    *calls(
        "image.normalize(image.to_tensor(a), (0.1, 0.2, 0.3), 0.5)",
        whole(0, 255, "N,H,W,3", dtype="uint8"),
    ),
    *calls(
        "image.crop(a, 1, 2, 3, 2)\n image.flip_left_right(a)\n image.flip_top_bottom(a)", "N,H,W,3"
    ),
]

INDEXING = [
    *varied(
        "take(a, b, axis={axis}, mode='{mode}')",
        "T,H",
        whole(-9, 15, "N,2"),
        axis=[0, -1],
        mode=["clip", "wrap"],
    ),
    *varied(
        "pick(a, b, axis=1, keepdims={keep}, mode='{mode}')",
        "N,T,3",
        whole(-9, 15, "N,3"),
        keep=BOTH,
        mode=["clip", "wrap"],
    ),
    *calls("Embedding(a, b, 10, 4)", whole(-2, 12, "N,T"), weight("10,4")),
    *calls("batch_take(a, b)", "N,T", whole(-1, 9, "N", dtype="int32")),
    *calls(
        "unravel_index(a, (3, 2, 4))\n ravel_multi_index(a % 2, (2, 3, 4))", whole(0, 23, "3,T")
    ),
    *calls("gather_nd(a, b)", "T,H,2", whole(-3, 3, "2,N,5")),
    *calls("scatter_nd(a, reshape(argsort(b), (1, -1)), (5, 2))", "3,2", "3"),
    *calls(
        "internal._scatter_set_nd(a, c, reshape(argsort(b), (1, -1)), (5, 2))", "5,2", "3", "3,2"
    ),
    *calls("contrib.index_copy(a, argsort(b), c)", "T,2", "3", "3,2"),
    *calls("one_hot(a, 4)\n one_hot(a, 3, 5, -1, 'int32')", whole(-1, 4, "N,T")),
    *calls("contrib.boolean_mask(a, b > -1) * 2", "K,3", "K"),
    *varied(
        "topk(a, axis={axis}, k=2, ret_typ='{kind}', is_ascend={up})",
        whole(0, 5, "N,T,3"),
        axis=[1, None],
        kind=["value", "indices", "mask", "both"],
        up=BOTH,
    ),
    *calls(
        "sort(a)\n sort(a, 0, False)\n argsort(a, None)  # ties\n argsort(a, 1, dtype='int32')  # ties",
        whole(0, 5, "T,H"),
    ),
]

REDUCTIONS = [
    *varied(
        "{f}(a, {how})",
        between(0.5, 1.5, "N,3,T"),
        f=["sum", "mean", "prod", "max", "min"],
        how=[
            "axis=None",
            "axis=(0, -1), keepdims=True",
            "axis=1, exclude=True",
            "axis=(0, 1, 2), exclude=True",
        ],
    ),
    *varied(
        "{f}(a, axis=1)",
        whole(-3, 3, "N,T", dtype="int32"),
        f=["sum", "mean", "prod", "max", "argmax", "cumsum"],
    ),
    *calls(
        """
        nansum(sqrt(a), axis=1)  # NaN
        nanprod(sqrt(a), axis=1)  # NaN
        norm(a)
        norm(a, ord=1, axis=1, keepdims=True)
        norm(a, axis=(1, 2), out_dtype='float64')
        argmax(a)
        argmin(a, axis=1, keepdims=True)
        argmax_channel(a)
        cumsum(a)
        moments(a, axes=(0, 2))
        """,
        "N,3,T",
    ),
]

PRODUCTS = [
    *calls("FullyConnected(a, b, c, 5)", "N,2,3", weight("5,6"), weight("5")),
    *calls("FullyConnected(a, b, c, 5, flatten=False)", SEQUENCES, weight("5,3"), weight("5")),
    *calls("FullyConnected(a, b, num_hidden=5, no_bias=True)", "N,3", "5,3"),
    *varied("dot(a, b, {x}, {y})", "T,2,T", "T,3,T", x=BOTH, y=BOTH),
    *calls("dot(a, a)", "T"),
    *varied("batch_dot(a, b, {x}, {y})", "N,2,T,T", "N,2,T,T", x=BOTH, y=BOTH),
    *calls(
        "linalg.gemm2(a, b, True, False, 2.5)\n linalg.gemm(a, b, a, False, True, 2, 3)\n linalg.syrk(a)",
        "N,T,T",
        "N,T,T",
    ),
    *calls("linalg.gemm2(a, a, transpose_b=True, axis=0)", "T,N,3"),
    *calls("contrib.div_sqrt_dim(a)", "N,T"),
    *calls("contrib.interleaved_matmul_selfatt_qk(a, 2)", "T,N,18"),
    *calls("contrib.interleaved_matmul_selfatt_valatt(a, b, 2)", "T,N,18", "2*N,T,T"),
    *calls("contrib.interleaved_matmul_encdec_qk(a, b, 2)", "T,N,6", "H,N,12"),
    *calls("contrib.interleaved_matmul_encdec_valatt(a, b, 2)", "H,N,12", "2*N,T,H"),
]

STATISTICS = [weight("4"), weight("4"), weight("4"), between(0.5, 2, "4", is_weight=True)]
LAYERS = [
    *calls(
        """
        Convolution(a, b, c, (3, 2), num_filter=4, num_group=2)
        Convolution(a, b, c, (3, 2), (2, 1), (1, 2), (1, 2), 4, 2)
        Convolution_v1(a, b, c, (3, 2), pad=(1, 1), num_filter=4, num_group=2)
        Deconvolution(a, b, c, (3, 2), (2, 3), (2, 1), (1, 0), (1, 2), num_filter=4, num_group=2, no_bias=False)
        Deconvolution(a, b, kernel=(3, 2), stride=(2, 2), target_shape=(12, 10), num_filter=4, num_group=2)
        """,
        IMAGES,
        weight("4,2,3,2"),
        weight("4"),
    ),
    *calls("Convolution(a, b, kernel=3, num_filter=2, no_bias=True)", "N,3,T", weight("2,3,3")),
    *calls(
        "Convolution(a, b, kernel=(2, 2, 2), num_filter=2, no_bias=True)",
        "N,3,T,H,W",
        weight("2,3,2,2,2"),
    ),
    *calls(
        "Convolution(a, b, c, (3, 2), num_filter=2, layout='NHWC')",
        "N,H,W,3",
        weight("2,3,2,3"),
        weight("2"),
    ),
    *calls(
        "Convolution(a, b, kernel=(2, 2), num_filter=2, no_bias=True)  # float64",
        Array(IMAGES, dtype="float64"),
        weight("2,4,2,2", dtype="float64"),
    ),
    *calls(
        """
        BatchNorm(a, b, c, d, e)
        BatchNorm(a, b, c, d, e, eps=0.1, fix_gamma=False, output_mean_var=True)
        BatchNorm(transpose(a, (0, 2, 3, 1)), b, c, d, e, fix_gamma=False, axis=-1)
        BatchNorm(cast(a, 'float16'), b, c, d, e, fix_gamma=False)
        BatchNorm(sum(a, (2, 3)), b, c, d, e, fix_gamma=False)
        contrib.BatchNormWithReLU(a, b, c, d, e, fix_gamma=False)
        contrib.SyncBatchNorm(a, b, c, d, e, fix_gamma=False, key='norm')
        LayerNorm(a, b, c, axis=1)
        LayerNorm(transpose(a, (0, 2, 3, 1)), b, c, eps=0.1, output_mean_var=True)
        InstanceNorm(a, b, c)
        GroupNorm(concat(a, a * a), b, c, 4)
        LeakyReLU(a, b, 'prelu')
        LeakyReLU(sum(a, (2, 3)), b, 'prelu')
        LRN(a, 0.5, 0.6, 1.5, 3)
        Dropout(a)
        SoftmaxActivation(a)
        SoftmaxActivation(a, 'channel')
        softmax(a, axis=1, temperature=2)
        softmax(a, dtype='float64')
        log_softmax(a, 2)
        softmin(a)
        SoftmaxOutput(a, a)
        SoftmaxOutput(a, a, multi_output=True)
        SoftmaxOutput(a, a, preserve_shape=True)
        LogisticRegressionOutput(a, a)
        [LinearRegressionOutput(a, a), MAERegressionOutput(a, a)]
        SVMOutput(sum(a, (2, 3)), sum(a, (1, 2, 3)))
        """,
        IMAGES,
        *STATISTICS,
    ),
    *varied(
        "LeakyReLU(a, act_type='{f}', slope=0.3)",
        IMAGES,
        f=["leaky", "elu", "selu", "gelu", "rrelu"],
    ),
    *varied("L2Normalization(a, 0.1, '{mode}')", IMAGES, mode=["instance", "channel", "spatial"]),
    *calls("softmax(a, b, axis=1, use_length=True)", "N,T,3", whole(0, "T", "N,3", dtype="int32")),
]

POOLING = [
    *varied(
        "Pooling(a, {window}, pool_type={kind}, pooling_convention='{convention}')",
        between(0.1, 2, IMAGES),
        window=[
            "(3, 3), stride=(2, 2)",
            "(3, 2), stride=(2, 3), pad=(1, 1)",
            "(2, 2), stride=(4, 3), pad=(2, 0)",
        ],
        kind=["'max'", "'avg'", "'avg', count_include_pad=False", "'sum'", "'lp', p_value=2"],
        convention=["valid", "full"],
    ),
    *varied(
        "Pooling(a, global_pool=True, pool_type={kind})",
        IMAGES,
        kind=["'max'", "'avg'", "'sum'", "'lp', p_value=3"],
    ),
    *calls("Pooling(a, 3, stride=2, pooling_convention='same')", "N,2,T"),
    *calls("Pooling(a, (2, 2, 2), 'avg', stride=(2, 1, 2))", "N,2,T,H,W"),
    *calls("Pooling(a, (2, 3), layout='NHWC')", "N,H,W,3"),
    *calls("Pooling_v1(a, (3, 3), 'avg', stride=(2, 2), pad=(1, 1))", IMAGES),
    *varied("contrib.AdaptiveAvgPooling2D(a, {size})", IMAGES, size=[1, 3, (4, 5), 8]),
]


def rnn_cases(mode, gates, options="", width=4):
    """Two layers in both directions, of 4 units on 3 features."""
    rows, projection = 4 * gates, 0 if width == 4 else 4 * width
    count = 2 * (rows * (3 + 2 * width + 2 * width + 4) + 2 * projection)
    arrays = (
        SEQUENCES,
        weight(str(count)),
        f"4,N,{width}",
        "4,N,4",
        whole(0, "T", "N", dtype="int32"),
    )
    cell = "d, " if mode == "lstm" else ""
    text = f"RNN(a, b, c, {cell}{{lengths}}state_size=4, num_layers=2, bidirectional=True, mode='{mode}', state_outputs=True{options})"
    return varied(text, *arrays, lengths=["", "sequence_length=e, use_sequence_length=True, "])


SEQUENCE_LAYERS = [
    *varied(
        "Sequence{f}(a, b, use_sequence_length=True)",
        SEQUENCES,
        LENGTHS,
        f=["Mask", "Last", "Reverse"],
    ),
    *varied("Sequence{f}(a)", SEQUENCES, f=["Mask", "Last", "Reverse"]),
    *calls(
        "SequenceMask(a, b, True, -1e9, axis=1)\n SequenceLast(a, b, True, axis=1)",
        "N,T,3",
        LENGTHS,
    ),
    *calls("SequenceLast(a, b, True)\n SequenceReverse(a, b, True)", "T,N", LENGTHS),
    *rnn_cases("lstm", 4),
    *rnn_cases("gru", 3),
    *rnn_cases("rnn_tanh", 1),
    *rnn_cases("rnn_relu", 1),
    *rnn_cases("lstm", 4, ", projection_size=2", 2),
    *rnn_cases("lstm", 4, ", lstm_state_clip_min=-0.2, lstm_state_clip_max=0.3"),
    *calls(
        "RNN(a, b, zeros((1, 0, 2)), state_size=2, num_layers=1, mode='gru')",
        SEQUENCES,
        weight("42"),
    ),
    *calls(
        """
        sum(contrib.foreach(lambda x, s: (x * s, tanh(s + x + b)), a, b)[0], 0)
        list(contrib.foreach(lambda x, s: (x + s, s + x), a, zeros_like(b)))
        contrib.cond(sum(b) > 0, lambda: a * 2, lambda: relu(a))
        [*(it[0] for it in contrib.while_loop(lambda s: max(abs(s)) < 9, lambda s: ([s + b], [s * 3]), [b], 5))]
        """,
        SEQUENCES,
        "N,3",
    ),
]


def draw_regions(rng, shape, lengths):
    corners = rng.uniform(-2, 8, (shape[0], 2))
    images = rng.integers(-1, lengths["N"], (shape[0], 1))
    return np.hstack([images, corners, corners + rng.uniform(0.5, 9, corners.shape)])


def draw_detections(rng, shape, _):
    """Rows of class, score and box, with inverted boxes among them."""
    rows = rng.uniform(0, 0.6, shape)
    rows[..., 0], rows[..., 1] = rng.integers(-1, 3, shape[:-1]), rng.uniform(-0.1, 1, shape[:-1])
    rows[..., 4:6] = rows[..., 2:4] + rng.uniform(-0.05, 0.6, (*shape[:-1], 2))
    return rows


def draw_anchors(rng, shape, _):
    corners = rng.uniform(0, 0.5, (*shape[:-1], 2))
    return np.concatenate([corners, corners + rng.uniform(0.2, 0.6, corners.shape)], -1)


def draw_image_sizes(rng, shape, lengths):
    return np.broadcast_to([lengths["H"] * 8 - 3, lengths["W"] * 8, 1.5], shape)


REGIONS, ANCHORS = Array("T,5", draw_regions), Array("1,K,4", draw_anchors)
VISION = [
    *calls(
        """
        UpSampling(a, scale=3, sample_type='nearest')
        UpSampling(a, tile(a, (2, 2)), scale=2, sample_type='nearest', num_args=2)
        UpSampling(a, a * a, scale=2, sample_type='nearest', num_args=2, multi_input_mode='sum')
        UpSampling(a, b, scale=2, sample_type='bilinear', num_filter=4, num_args=2)
        contrib.BilinearResize2D(a, tile(a, (2, 3)), mode='like')
        contrib.BilinearResize2D(a, scale_height=2, scale_width=0.5, mode='odd_scale')
        """,
        IMAGES,
        weight("4,1,4,4"),
    ),
    *varied(
        "contrib.BilinearResize2D(a, {size}, align_corners={aligned})",
        IMAGES,
        size=[
            "height=11, width=4",
            "height=1, width=1",
            "scale_height=1.7, scale_width=0.6",
            "mode='to_even_up'",
            "mode='to_odd_down'",
        ],
        aligned=BOTH,
    ),
    *calls("BilinearSampler(a, b)", IMAGES, between(-1.3, 1.3, "N,2,T,3")),
    *calls("BilinearSampler(a, GridGenerator(b, 'warp'))", IMAGES, "N,2,H,W"),
    *calls("SpatialTransformer(a, b, (3, 4), 'affine', 'bilinear')", IMAGES, "N,6"),
    *calls(
        """
        contrib.DeformableConvolution(a, b, d, kernel=(3, 3), pad=(1, 1), num_filter=2, no_bias=True)
        contrib.ModulatedDeformableConvolution(a, b, c, d, kernel=(3, 3), pad=(2, 2), dilate=(2, 2), num_filter=2, no_bias=True)
        """,
        IMAGES,
        "N,18,H,W",
        "N,9,H,W",
        weight("2,4,3,3"),
    ),
    *varied(
        "contrib.ROIAlign(a, b, (2, 2), 0.7, {ratio}, {sensitive}, {aligned})",
        IMAGES,
        REGIONS,
        ratio=[-1, 2],
        sensitive=BOTH,
        aligned=BOTH,
    ),
    *calls(
        "contrib.PSROIPooling(a, b, 0.7, 1, 2)\n contrib.PSROIPooling(a, b, 1.07, 1, 3, 2)",
        IMAGES,
        REGIONS,
    ),
    *calls(
        "Correlation(a, b, 1, 2, 1, 2, 2)\n Correlation(a, b, 3, 3, 2, 2, 3, False)\n Correlation(a, b, 1, 0)",
        IMAGES,
        IMAGES,
    ),
    *calls("ROIPooling(a, b, (2, 3), 0.7)", IMAGES, REGIONS),
    *calls(
        """
        contrib.box_nms(a)
        contrib.box_nms(a, 0.2, id_index=0)
        contrib.box_nms(a, 0.2, valid_thresh=0.3, topk=12, id_index=0, background_id=1)
        contrib.box_nms(a, 0.3, valid_thresh=-1, topk=30, id_index=0, force_suppress=True)
        contrib.box_nms(a, 0.1, in_format='center')
        contrib.box_nms(a, 0.1, out_format='center', topk=100)
        contrib.box_nms(a, 0.1, in_format='center', out_format='center')
        contrib.box_nms(a, topk=0, out_format='center')
        contrib.box_nms(a, valid_thresh=5, id_index=0)
        contrib.box_nms(a, -1, id_index=0)
        contrib.box_nms(a, 2)
        contrib.box_nms(round(a * 20), 0.21, topk=30)  # ties
        contrib.box_nms(stack(a, reverse(a, 1)), 0.2)
        contrib.box_nms(reshape(a, (-3, 0)), 0.2)
        contrib.box_nms(concat(slice_axis(a, 2, 2, 6), a, dim=2), 0.2, coord_start=0, score_index=5, id_index=4)
        """,
        Array("N,K,7", draw_detections),
    ),
    *calls(
        "contrib.box_decode(a, b, 0.1, 0.1, 0.2, 0.2, 0.3, 'corner')\n contrib.box_decode(a, b)\n contrib.box_iou(b, b)",
        "N,K,4",
        ANCHORS,
    ),
    *calls(
        "contrib.MultiBoxPrior(a)\n contrib.MultiBoxPrior(a, (0.2, 0.5), (1, 2, 0.5), True, (0.1, 0.2), (0.3, 0.6))",
        IMAGES,
    ),
    *varied(
        "contrib.MultiBoxDetection(softmax(a, axis=1), b, c, {options})",
        "N,4,K",
        "N,4*K",
        ANCHORS,
        options=[
            "",
            "threshold=0.4, nms_topk=7, clip=False",
            "background_id=2, force_suppress=True, nms_threshold=0.3",
            "nms_threshold=0, threshold=0.4",
        ],
    ),
    *varied(
        "contrib.MultiProposal(a, b * 0.3, c, 50, 30, 0.5, 6, (1, 3), (0.5, 2), 8, True, {iou})",
        between(0, 1, "N,8,H,W"),
        "N,16,H,W",
        Array("N,3", draw_image_sizes),
        iou=BOTH,
    ),
    *calls(
        "contrib.Proposal(a, b * 0.3, c, scales=(1, 3), ratios=(0.5, 2), feature_stride=8)  # ties",
        between(0, 1, "1,8,H,W"),
        "1,16,H,W",
        Array("1,3", draw_image_sizes),
    ),
]

NUMPY = [
    *calls(
        """
        np.tanh(a) * 2 + np.maximum(a, b) / np.power(np.abs(b) + 1, 2)
        np.where(a > b, a, b)
        np.arctan2(a, b)
        np.logical_not(a > 0)
        np.bitwise_xor(np.bitwise_and(a > 0, b < 1), np.bitwise_not(b > 0))
        npi.boolean_mask_assign_scalar(a, a > 0, 7, 0)
        np.isnan(np.sqrt(a))
        np.around(a, 1)
        np.clip(a, -0.3, 0.3)
        np.sum(a)
        np.sum(a > 0, axis=1)
        np.mean(a, axis=(0, 2), keepdims=True)
        np.max(a, axis=-1)
        np.prod(a, axis=2)
        np.var(a, axis=1, ddof=1)
        np.std(a)
        np.any(a > 1, axis=1)
        np.argmax(a, axis=1)
        np.argmin(a)
        np.cumsum(a, axis=1)
        np.linalg.norm(a, axis=1)
        np.reshape(a, (-1, 3))
        npx.reshape(a, (-5, -6, 1, -1))
        npx.reshape(np.expand_dims(a, 0), (-3, -4))
        np.transpose(a, (2, 0, 1))
        np.moveaxis(a, 0, -1)
        np.squeeze(np.expand_dims(a, 1), axis=1)
        np.concatenate([a, a * a], axis=1)
        np.stack([a, -a], axis=-1)
        np.hstack([a, a])
        list(np.split(a, 3, axis=2))
        np.flip(a, 1)
        np.roll(a, 1, axis=2)
        np.tile(a, (2, 1))
        np.repeat(a, 2, axis=1)
        np.pad(a, ((0, 0), (1, 2), (0, 1)), 'constant')
        np.zeros_like(a) + np.ones((3,)) + np.arange(3)
        np.dot(a, np.transpose(b))
        np.matmul(a, np.swapaxes(a, 1, 2))
        np.tensordot(a, b, 2)
        np.einsum('ntc,sc->nst', a, b)
        np.take(a, np.array_split(np.argsort(b), 3, axis=1)[0], axis=2)
        np.tril(np.dot(b, np.transpose(b)))
        np.diff(a, axis=1)
        npx.softmax(npx.relu(a)) + npx.sigmoid(a)
        npx.batch_flatten(a)
        npx.nonzero(a > 0)
        a.astype('float16').astype('int32')
        """,
        "N,T,3",
        "T,3",
    ),
    *calls(
        "np.matmul(a, a)\n np.dot(a, a)\n a / 2\n a % 3\n np.power(a, np.abs(a))",
        whole(-3, 3, "T,T", dtype="int32"),
    ),
]

GROUPS = {
    "formulas": FORMULAS,
    "layout": LAYOUT,
    "indexing": INDEXING,
    "reductions": REDUCTIONS,
    "products": PRODUCTS,
    "layers": LAYERS,
    "pooling": POOLING,
    "sequences": SEQUENCE_LAYERS,
    "vision": VISION,
    "numpy": NUMPY,
}
CASES = [case for group in GROUPS.values() for case in group]
