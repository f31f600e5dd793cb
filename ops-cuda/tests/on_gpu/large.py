"""Sizes past one block of threads and one tile of a library, which are no multiple of either."""

import itertools

import mxnet as mx
from beside_cpu import RANDOM, Fixed, normal, same
from checking import Skipped, expect_close, in_each_arithmetic, options
from expressions import fused
from layers import layer, norm_operands, recurrent_operands
from mxnet import nd
from vision import detections

TYPES = ("float32", "float16")


@in_each_arithmetic
def check_convolutions():
    # Channels, filters, side, and the rest of the layer.
    cases = [
        (3, 64, 45, {"kernel": (7, 7), "stride": (2, 2), "pad": (3, 3)}),
        (72, 136, 13, {"kernel": (3, 3), "pad": (1, 1)}),
        (67, 130, 19, {"kernel": (1, 1), "stride": (2, 2)}),
        (96, 96, 21, {"kernel": (3, 3), "pad": (2, 2), "dilate": (2, 2), "num_group": 96}),
        (40, 72, 15, {"kernel": (3, 3), "layout": "NHWC"}),
    ]
    for (channels, filters, side, attrs), dtype in itertools.product(cases, TYPES):
        data = normal(3, channels, side, side + 2)
        weight = normal(filters, channels // attrs.get("num_group", 1), *attrs["kernel"]) / 9
        if "layout" in attrs:
            data, weight = data.transpose(0, 2, 3, 1), weight.transpose(0, 2, 3, 1)
        convolve = layer(nd.Convolution, num_filter=filters, **attrs)
        same(convolve, data, weight, normal(filters), dtype=dtype)
    for dtype in TYPES:
        enlarge = layer(nd.Deconvolution, kernel=(4, 4), stride=(2, 2), pad=(1, 1), num_filter=40)
        same(enlarge, normal(2, 72, 9, 11), normal(72, 40, 4, 4) / 9, dtype=dtype)


@in_each_arithmetic
def check_products():
    for dtype in (*TYPES, "bfloat16"):
        dense = layer(nd.FullyConnected, num_hidden=264)
        same(dense, normal(136, 520), normal(264, 520) / 20, normal(264), dtype=dtype)
        same(layer(nd.dot, transpose_a=True), normal(515, 131), normal(515, 257) / 20, dtype=dtype)
        same(layer(nd.batch_dot), normal(9, 70, 65), normal(9, 65, 133) / 8, dtype=dtype)


@options(settings={"MXNET_CUDA_TENSOR_OP_MATH_ALLOW_CONVERSION": "1", "CHECK_ALLOWS_TF32": "1"})
def check_products_in_tf32():
    same(layer(nd.dot), normal(136, 520), normal(520, 264))


@in_each_arithmetic
def check_recurrent_layers():
    for mode, dtype, trains in itertools.product(("lstm", "gru"), TYPES, (True, False)):
        rnn = layer(nd.RNN, mode=mode, state_size=136, num_layers=2, bidirectional=True)
        operands = recurrent_operands(mode, 2, 2, data=(4, 9, 72), size=136)
        same(rnn, *operands, dtype=dtype, trains=trains)


@in_each_arithmetic
def check_normalization_and_pooling():
    for dtype in TYPES:
        for shape, axis in [((5, 70, 23, 29), 1), ((5, 23, 29, 70), 3), ((70000, 3), 1)]:
            normalize = layer(nd.BatchNorm, fix_gamma=False, axis=axis)
            same(normalize, *norm_operands(shape, dtype, axis), dtype=dtype)
        for kind in ("max", "avg"):
            pool = layer(nd.Pooling, pool_type=kind, kernel=(3, 3), stride=(2, 2), pad=(1, 1))
            same(pool, normal(3, 70, 37, 41), dtype=dtype)


def check_lines_and_reductions():
    for dtype, shape in itertools.product(TYPES, [(3, 30522), (700, 129)]):
        same(lambda x: [nd.softmax(x), nd.log_softmax(x)], normal(*shape), dtype=dtype)
        affine = normal(shape[1]), normal(shape[1])
        same(layer(nd.LayerNorm), normal(*shape), *affine, dtype=dtype)
        same(lambda x: [x.sum(0), x.mean(1), x.max(), x.mean()], normal(*shape), dtype=dtype)
    same(lambda x: [x.sum(), x.argmax(0), nd.cumsum(x)], normal(1_200_007) + 1, trains=False)


def check_formulas_and_copies():
    for dtype in TYPES:
        chain = fused(lambda F, x, y: F.tanh(F.broadcast_mul(x, y) + 2) * F.sigmoid(x))
        same(chain, normal(301, 1028), normal(1028), dtype=dtype)
        same(lambda x: [x.T, x[3::2, 1:], nd.concat(x, x)], normal(301, 1027), dtype=dtype)


def check_lookups_and_sorting():
    for dtype in TYPES:
        words = Fixed(RANDOM.randint(300, size=(9, 130)))
        same(lambda i, w: nd.Embedding(i, w, 300, 264), words, normal(300, 264), dtype=dtype)
    places = Fixed(RANDOM.randint(70, size=(2, 9000)))
    same(lambda x, i: nd.scatter_nd(x, i, (70, 70, 3)), normal(9000, 3), places)
    same(lambda x: nd.topk(x, k=2000, ret_typ="both"), normal(3, 20000), trains=False)


def check_detection():
    same(layer(nd.contrib.BilinearResize2D, height=120, width=130), normal(2, 21, 15, 17))
    corners = RANDOM.uniform(0, 300, (130, 2))
    regions = [[i % 2, *low, *(low + RANDOM.uniform(9, 200, 2))] for i, low in enumerate(corners)]
    align = layer(nd.contrib.ROIAlign, pooled_size=(7, 7), spatial_scale=1 / 16)
    same(align, normal(2, 20, 25, 31), Fixed(regions))
    same(layer(nd.contrib.box_nms, id_index=0, topk=3000), detections(2, 5000))


@options(is_alone=True)
def check_more_elements_than_32_bits_count():
    """A grid has 2^28 threads, so each also takes several turns."""
    count = (1 << 32) + 1001
    if mx.context.gpu_memory_info()[0] < 4 * count:
        raise Skipped("it needs 18 GB")
    data = nd.ones(count, mx.gpu(), "uint8")
    data[count - 2 :] = 7
    data += 1
    expect_close(data.slice_axis(0, count - 3, count), [2, 8, 8])
    expect_close(data.max(), [8])
    expect_close(nd.flip(data, 0)[:3], [8, 8, 2])
