"""Layers with weights or windows, against stock."""

import mxnet as mx
import numpy as np
import pytest

from support import Case, Rand, assert_close, check, check_refused, check_signature

IMAGES = (2, 4, 6, 7)


def f64(*shapes):
    return [Rand(shape, "float64") for shape in shapes]


def conv(data, kernel, filters=6, op="Convolution", dtype="float32", **attrs):
    groups = attrs.get("num_group", 1)
    if op == "Deconvolution":
        weight = (data[1], filters // groups, *kernel)
    else:
        weight = (filters, data[1] // groups, *kernel)
    attrs = {"kernel": kernel, "num_filter": filters, "no_bias": False, **attrs}
    shapes = [data, weight] if attrs["no_bias"] else [data, weight, (filters,)]
    return Case(op, [Rand(shape, dtype) for shape in shapes], attrs)


def pool(data, kind, op="Pooling", dtype="float32", **attrs):
    return Case(op, [Rand(data, dtype)], {"pool_type": kind, **attrs})


def batch_norm(data, op="BatchNorm", dtype="float32", train=True, grad=True, **attrs):
    channels, wide = (data[attrs.get("axis", 1)],), "float64" if dtype == "float64" else "float32"
    attrs.setdefault("fix_gamma", False)
    # Stock overwrites a fixed gamma with ones.
    gamma = np.ones(channels, wide) if attrs["fix_gamma"] else Rand(channels, wide)
    statistics = [Rand(channels, wide), Rand(channels, wide, 0.5, 2)]
    inputs = [Rand(data, dtype), gamma, Rand(channels, wide), *statistics]
    # Stock rounds each term of a float16 gradient's sum.
    atol = 1e-2 if dtype == "float16" else None
    return Case(op, inputs, attrs, train=train, grad=grad, atol=atol)


def upsample(inputs, scale, sample_type="nearest", **attrs):
    return Case("UpSampling", inputs, {"scale": scale, "sample_type": sample_type, **attrs})


def embedding(indices, dtype="float32"):
    return Case(
        "Embedding", [indices, Rand((5, 3), dtype)], {"input_dim": 5, "output_dim": 3}, grad=[1]
    )


def two_cubes(data):
    return np.stack([data[..., :2].ravel(), data[..., 1:].ravel()], axis=1)[None]


WINDOW = {"kernel": (3, 2), "stride": (2, 1), "pad": (1, 1)}
FULL = {"kernel": (3, 3), "stride": (2, 2), "pooling_convention": "full"}

CASES = [
    Case("FullyConnected", [(3, 2, 4), (5, 8), (5,)], {"num_hidden": 5}),
    Case("FullyConnected", f64((3, 2, 4), (5, 4)), {"num_hidden": 5, "flatten": 0, "no_bias": 1}),
    conv(IMAGES, (3, 3), pad=(1, 1)),
    conv(IMAGES, (1, 1), no_bias=True),
    conv(IMAGES, (3, 2), dtype="float64", stride=(2, 3), pad=(2, 1), dilate=(2, 1), num_group=2),
    conv(IMAGES, (3, 3), filters=4, num_group=4, layout="NCHW"),
    conv((2, 4, 9), (3,), stride=(2,), pad=(3,), dilate=(2,)),
    conv((1, 2, 4, 5, 6), (2, 3, 2), stride=(1, 2, 2), pad=(1, 0, 1)),
    conv((1, 16, 40, 30), (3, 3), filters=1, dtype="float64"),
    conv(IMAGES, (3, 3), op="Convolution_v1", stride=(2, 1), pad=(1, 0), num_group=2),
    conv(IMAGES, (3, 3), op="Deconvolution", no_bias=True),
    conv(IMAGES, (3, 4), op="Deconvolution", stride=(2, 3), pad=(1, 1), adj=(1, 2), num_group=2),
    conv(IMAGES, (3, 3), op="Deconvolution", dtype="float64", stride=(2, 2), target_shape=(12, 13)),
    conv((2, 4, 5), (3,), op="Deconvolution", stride=(2,), dilate=(2,)),
    Case("im2col", [IMAGES], {**WINDOW, "dilate": (1, 2)}),
    Case("im2col", [(1, 1, 2, 2, 3)], {"kernel": (2, 2, 2)}, expect=two_cubes),
    Case("col2im", [(2, 12, 24)], {"output_size": (6, 7), **WINDOW}),
    *[
        pool(IMAGES, kind, dtype=dtype, **attrs)
        for kind in ("max", "avg", "sum")
        for dtype, attrs in [
            ("float32", WINDOW),
            ("float64", {**FULL, "pad": (1, 1)}),
            ("float32", {"global_pool": True}),
        ]
    ],
    pool(IMAGES, "max", **FULL),
    pool(IMAGES, "max", layout="NHWC", dtype="float64", **WINDOW),
    *[
        pool(
            (1, 2, 4, 5, 6),
            kind,
            dtype="float64",
            kernel=(2, 3, 2),
            stride=(1, 2, 3),
            pad=(1, 1, 0),
        )
        for kind in ("max", "avg")
    ],
    pool(IMAGES, "avg", count_include_pad=False, **WINDOW),
    pool(IMAGES, "avg", layout="NHWC", dtype="float64", **WINDOW),
    pool(IMAGES, "max", layout="NHWC", dtype="float64", global_pool=True),
    *[pool(IMAGES, "lp", dtype="float64", p_value=power, **WINDOW) for power in (1, 2, 3)],
    pool(
        (2, 3, 10),
        "max",
        "Pooling",
        "float64",
        kernel=4,
        stride=3,
        pad=(0, 0, 0),
        pooling_convention="same",
    ),
    pool((1, 2, 4, 5, 6), "max", kernel=(2, 3, 2), stride=(2, 1, 2), pad=(0, 1, 0)),
    *[pool(IMAGES, kind, op="Pooling_v1", **WINDOW) for kind in ("max", "avg", "sum")],
    pool(IMAGES, "avg", op="Pooling_v1", **FULL),
    pool(IMAGES, "avg", op="Pooling_v1", global_pool=True),
    batch_norm(IMAGES),
    batch_norm(IMAGES, fix_gamma=True, momentum=0.5),
    batch_norm(IMAGES, use_global_stats=True),
    batch_norm(IMAGES, train=False),
    batch_norm(IMAGES, dtype="float16"),
    batch_norm((5, 3), eps=1e-5),
    batch_norm((3, 4, 5), dtype="float64", axis=-1),
    batch_norm(IMAGES, output_mean_var=True, grad=False),
    batch_norm(IMAGES, op="BatchNorm_v1", grad=False, train=False),
    batch_norm(IMAGES, op="_contrib_SyncBatchNorm", key="a"),
    batch_norm((5, 3), op="_contrib_SyncBatchNorm", key="b", output_mean_var=True, grad=False),
    batch_norm(IMAGES, op="_contrib_SyncBatchNorm", key="c", ndev=2, train=False, grad=False),
    batch_norm(IMAGES, op="_contrib_BatchNormWithReLU"),
    batch_norm(IMAGES, op="_contrib_BatchNormWithReLU", train=False, grad=False),
    upsample([(2, 3, 2, 4)], 3),
    upsample([(2, 3, 2, 4), (2, 1, 4, 8), (2, 2, 1, 2)], 2),
    upsample([(2, 3, 2, 4), (2, 3, 1, 2)], 2, multi_input_mode="sum"),
    upsample([(2, 3, 2, 4), (3, 1, 4, 4)], 2, "bilinear", num_filter=3),
    upsample([(1, 2, 3, 3), (2, 1, 5, 5)], 3, "bilinear", num_filter=2),
    embedding(Rand((2, 6), high=5, whole=True)),
    embedding(np.array([-2, 4, 9, 4], "int32"), "float64"),
    Case("Dropout", [(3, 4)], train=False),
    Case("Dropout", [(3, 4)], {"p": 0}),
    # Stock gives NaN.
    Case("Dropout", [(3, 4)], {"p": 1}, expect=np.zeros_like),
]

REFUSED = [
    (conv(IMAGES, (7, 7)), "kernel"),
    (conv(IMAGES, (3, 3), stride=(0, 1)), "stride"),
    (conv(IMAGES, (3, 3), pad=(1,)), "pad"),
    (conv(IMAGES, (3, 3), num_group=3), "groups"),
    (conv(IMAGES, (3, 3), layout="NDHWC"), "layout"),
    (batch_norm(IMAGES, op="_contrib_SyncBatchNorm", key="a", ndev=0), "ndev"),
    (conv(IMAGES, (3, 3), op="Deconvolution", adj=(1, 1)), "adj"),
    (conv(IMAGES, (3, 3), op="Deconvolution", target_shape=(20, 20)), "target_shape"),
    (conv(IMAGES, (3, 3), op="Deconvolution", pad=(9, 9)), "pad"),
    (pool(IMAGES, "max"), "kernel"),
    (pool(IMAGES, "max", kernel=(2, 2), stride=(0, 0)), "stride"),
    (pool(IMAGES, "lp", kernel=(2, 2)), "p_value"),
    (pool(IMAGES, "max", kernel=(2, 2), layout="NCW"), "layout"),
    (Case("col2im", [(2, 12, 5)], {"output_size": (6, 7), **WINDOW}), "data"),
    (upsample([(1, 1, 2, 2), (1, 1, 3, 3)], 2), "divide"),
    (Case("Dropout", [(3,)], {"axes": (2,)}), "axis"),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_case(case):
    check(case)


@pytest.mark.parametrize("op", sorted({case.op for case in CASES}))
def test_signature(op):
    check_signature(op)


@pytest.mark.parametrize(("case", "cause"), REFUSED, ids=str)
def test_refused(case, cause):
    check_refused(case, case.op, cause)


@pytest.mark.parametrize("op", ["Convolution", "Deconvolution"])
@pytest.mark.parametrize(
    ("layout", "data"),
    [("NHWC", (2, 4, 4, 4)), ("NHWC", (1, 34, 6, 7)), ("NDHWC", (2, 4, 3, 4, 5))],
)
def test_channels_last_is_channels_first_transposed(op, layout, data):
    """Stock runs these layouts on a GPU only."""
    rank = len(data) - 2
    case = conv(data, (2, 3, 2)[:rank], 4, op, num_group=2, stride=(2, 1, 1)[:rank])

    def run(axis, **attrs):
        inputs = [mx.nd.array(np.moveaxis(a, 1, axis) if a.ndim > 1 else a) for a in case.arrays()]
        for array in inputs:
            array.attach_grad()
        with mx.autograd.record():
            out = getattr(mx.nd, op)(*inputs, **case.attrs, **attrs)
        out.backward(mx.nd.cos(out))
        results = [array.asnumpy() for array in (out, *(array.grad for array in inputs))]
        return [np.moveaxis(a, axis, 1) if a.ndim > 1 else a for a in results]

    for got, expected in zip(run(-1, layout=layout), run(1), strict=True):
        assert_close(got, expected, atol=1e-4)


def test_convolution_infers_its_data_from_its_output():
    data = mx.sym.var("data", shape=(0, 3, 0, 0))
    out = mx.sym.Convolution(data, kernel=(3, 3), num_filter=4)
    shapes = (out + mx.sym.var("other", shape=(2, 4, 5, 6))).infer_shape()[0]
    assert shapes[:3] == [(2, 3, 7, 8), (4, 3, 3, 3), (4,)]


def test_variables_that_need_it_get_an_initialiser():
    data = mx.sym.var("data")
    attrs = mx.sym.LeakyReLU(mx.sym.BatchNorm(data, name="bn"), act_type="prelu", name="act")
    initialisers = {name: own.get("__init__") for name, own in attrs.attr_dict().items()}
    assert initialisers["bn_moving_mean"] == '["zero", {}]'
    assert initialisers["bn_moving_var"] == '["one", {}]'
    assert initialisers["act_gamma"] == '["Constant", {"value": 0.25}]'


def test_old_batch_norm_trains_like_the_new_one():
    def step(operator):
        data = mx.nd.arange(24).reshape(4, 3, 2) ** 2
        others = [mx.nd.full(3, value) for value in (2, 3, 0, 1)]
        data.attach_grad()
        with mx.autograd.record():
            out = operator(data, *others, fix_gamma=False)
        out.backward(mx.nd.cos(data))
        return [array.asnumpy() for array in (out, data.grad, *others)]

    def old(*inputs, **attrs):
        names = ["data", "gamma", "beta", "mean", "var"]
        symbol = mx.sym.BatchNorm_v1(*map(mx.sym.var, names[:3]), **attrs)
        return mx.nd.CachedOp(symbol)(*inputs)

    for got, expected in zip(step(old), step(mx.nd.BatchNorm), strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-6)


@pytest.mark.parametrize("axes", [(), (1,)])
def test_dropout_drops_its_share_and_reuses_the_mask_in_backward(axes):
    mx.random.seed(0)
    data = mx.nd.ones((20001, 3))
    data.attach_grad()
    with mx.autograd.record():
        out = mx.nd.Dropout(data, p=0.75, axes=axes)
    out.backward()
    out = out.asnumpy()
    assert set(out.flat) == {0, 4}
    assert abs((out == 0).mean() - 0.75) < 0.015
    assert (out == out[:, :1]).all() == bool(axes)
    np.testing.assert_array_equal(data.grad.asnumpy(), out)


def test_dropout_can_stay_on_in_prediction():
    assert set(mx.nd.Dropout(mx.nd.ones(200), mode="always").asnumpy()) == {0, 2}
