"""Each quantized operator against stock, and against NumPy where stock is wrong."""

import mxnet as mx
import numpy as np
import pytest

from support import STOCK, Case, Rand, assert_close, check, check_refused, check_signature


def i8(*shape):
    return Rand(shape, "int8", -128, 128)


def u8(*shape):
    return Rand(shape, "uint8", 0, 256)


def weights(*shape):
    """Without VNNI stock halves the weights and saturates pairs of products. These escape both."""
    return (2 * np.random.default_rng(0).integers(-31, 32, shape)).astype("int8")


def ranges(*reaches):
    return [[end] for reach in reaches for end in (-reach, reach)]


def calibrated(low, high):
    return {"min_calib_range": low, "max_calib_range": high}


def case(name, inputs, attrs=None, **options):
    return Case(f"_contrib_{name}", inputs, attrs or {}, grad=False, train=False, **options)


def run_bound(name, arrays, attrs):
    symbol = getattr(mx.sym.contrib, name)(
        *(mx.sym.var(f"in{i}") for i in range(len(arrays))), **attrs
    )
    executor = symbol.bind(mx.cpu(), [mx.nd.array(array, dtype=array.dtype) for array in arrays])
    return [output.asnumpy() for output in executor.forward()]


def bound_case(name, inputs, attrs):
    """For an operator whose eager call or partial inference is broken in stock."""
    return case(name, inputs, attrs, expect=lambda *x: STOCK.call(run_bound, name, x, attrs))


def f32(*numbers):
    return [np.array([number], "float32") for number in numbers]


def convolve(data, weight, stride, pad, dilate, groups):
    """In int64, for any number of spatial axes."""
    data = np.pad(data.astype("int64"), [(0, 0), (0, 0)] + [(p, p) for p in pad])
    kernel = weight.shape[2:]
    spans = [(k - 1) * d + 1 for k, d in zip(kernel, dilate, strict=True)]
    axes = tuple(range(2, data.ndim))
    windows = np.lib.stride_tricks.sliding_window_view(data, spans, axes)
    windows = windows[(..., *[slice(None, None, step) for step in (*stride, *dilate)])]
    taps = [1, *range(data.ndim, windows.ndim)]
    parts = zip(np.split(windows, groups, 1), np.split(weight, groups), strict=True)
    sums = [np.tensordot(part, w.astype("int64"), (taps, [1, *axes])) for part, w in parts]
    return np.moveaxis(np.concatenate(sums, -1), -1, 1)


def conv_case(data, weight, stride=None, pad=None, dilate=None, groups=1):
    """With ranges that make each step one real unit, and then the bias counts as it stands."""
    ones = (1,) * (len(weight.shape) - 2)
    stride, pad, dilate = stride or ones, pad or (0,) * len(ones), dilate or ones
    steps, filters = 255.5 if data.dtype == "uint8" else 127.5, weight.shape[0]
    reach = steps / (steps - 0.5) * 127.5 / 127 * 2**31

    def expect(data, weight, bias, *_):
        sums = convolve(data, weight, stride, pad, dilate, groups) + bias.reshape(-1, *ones)
        return [sums.astype("int32"), *f32(-reach, reach)]

    attrs = {"kernel": weight.shape[2:], "num_filter": filters, "num_group": groups}
    attrs |= {"stride": stride, "pad": pad, "dilate": dilate}
    inputs = [data, weight, i8(filters), *ranges(steps, 127.5, 127.5)]
    return case("quantized_conv", inputs, attrs, expect=expect)


def long_sums(data, weight, *_):
    sums = data.astype("int64") @ weight.astype("int64").T
    assert abs(sums).min() > 2**24
    return [sums.astype("int32"), *f32(-(2**31), 2**31)]


def lstm(data, parameters, hidden, cell, scale, shift):
    """One layer of 8 units over 6 features. Stock's wheel fails on every quantized LSTM."""
    from_data, from_state, *biases = np.split(parameters, [192, 448, 480])
    matrix = np.hstack([from_data.reshape(32, 6), from_state.reshape(32, 8)])
    steps = 127 / abs(matrix).max(1)
    matrix, results = np.rint(matrix * steps[:, None]), []
    state = np.rint(hidden[0] * scale + shift).clip(0, 255)
    for inputs in data:
        gates = (np.hstack([inputs, state]) - shift) @ matrix.T / (steps * scale) + sum(biases)
        admit, keep, _, emit = np.split(1 / (1 + np.exp(-gates)), 4, 1)
        cell = keep * cell + admit * np.tanh(gates[:, 16:24])
        state = np.rint(emit * np.tanh(cell[0]) * scale + shift).clip(0, 255)
        results.append((state - shift) / scale)
    return [np.array(result, "float32") for result in (results, results[-1:], cell)]


def histogram(values, bins):
    reach = abs(values).max()
    return [part.astype("float32") for part in np.histogram(values, bins, (-reach, reach))]


NORMAL = np.random.default_rng(0).normal(size=20_000)
TIES = np.array([-200, -2.5, -1.5, -0.5, 0, 0.5, 1.5, 2.5, 126.5, 300], "float32")
SUMS = Rand((3, 50), "int32", -(10**6), 10**6)
IMAGES = (2, 3, 7, 8)
STATISTICS = [(3,), (3,), (3,), Rand((3,), low=0.5, high=2)]
DENSE = {"num_hidden": 5}

CASES = [
    *[
        case("quantize", [data, [low], [high]], {"out_type": dtype})
        for dtype in ("int8", "uint8")
        for data, low, high in [(IMAGES, -0.9, 0.7), (TIES, -127, 127), (TIES, 0, 255)]
    ],
    *[
        case("quantize_v2", [(3, 50)], {"out_type": dtype, **calibration})
        for dtype in ("int8", "uint8", "auto")
        for calibration in ({}, calibrated(-0.8, 0.5), calibrated(0, 0.7))
    ],
    case("quantize_v2", [i8(2, 9)]),
    case("quantize_v2", [u8(2, 9)], {"out_type": "uint8", **calibrated(0, 3)}),
    case("quantize_v2", [u8(2, 9)], expect=lambda x: [x, *f32(0, 255.5)]),
    case("quantize_v2", [np.zeros(4, "float32")], expect=lambda x: [x.astype("int8"), *f32(0, 0)]),
    case("quantize_asym", [(4, 3, 20)]),
    case("quantize_asym", [(4, 3, 20)], calibrated(-0.5, 0.9)),
    case("dequantize", [i8(*IMAGES), [-3], [2]]),
    case("dequantize", [u8(2, 9), [0], [2]]),
    *[
        case("requantize", [SUMS, *ranges(4000)], {"out_type": dtype, **calibration})
        for dtype in ("int8", "uint8", "auto")
        for calibration in ({}, calibrated(-1.1, 0.9), calibrated(0, 1.3))
    ],
    case("calibrate_entropy", histogram(NORMAL, 1001)),
    case("calibrate_entropy", histogram(abs(NORMAL) ** 3, 801), {"num_quantized_bins": 31}),
    case("calibrate_entropy", histogram(NORMAL, 255)),
    case("quantized_act", [i8(*IMAGES), *ranges(2)], {"act_type": "relu"}),
    case(
        "quantized_act",
        [u8(2, 9), [0], [2]],
        {"act_type": "relu"},
        expect=lambda *inputs: list(inputs),
    ),
    case("quantized_flatten", [i8(*IMAGES), *ranges(2)]),
    case("quantized_flatten", [u8(5), *ranges(2)]),
    *[
        case("quantized_pooling", [data, *ranges(2)], {"pool_type": kind, **window})
        for kind in ("max", "avg")
        for data, window in [
            (i8(*IMAGES), {"kernel": (2, 2), "stride": (2, 2)}),
            (u8(*IMAGES), {"kernel": (3, 3), "stride": (2, 2), "pad": (1, 1)}),
            (u8(*IMAGES), {"kernel": (3, 3), "pad": (1, 1), "count_include_pad": False}),
            (i8(2, 3, 7, 7), {"kernel": (7, 7), "global_pool": True}),
            (u8(1, 2, 4, 5, 6), {"kernel": (1, 3, 3)}),
        ]
    ],
    case(
        "quantized_embedding",
        [Rand((2, 4), high=6, whole=True), i8(6, 3), *ranges(2)],
        {"input_dim": 6, "output_dim": 3},
    ),
    *[
        case(
            "quantized_batch_norm",
            [data, *STATISTICS, *ranges(2)],
            {"fix_gamma": False, **calibrated(-2, 2.5)},
        )
        for data in (i8(*IMAGES), u8(*IMAGES))
    ],
    *[
        bound_case("quantized_concat", [first, second, *ends], {"num_args": 2})
        for first, second, ends in [
            (i8(2, 3, 4, 4), i8(2, 5, 4, 4), ranges(2, 3.1)),
            (u8(2, 3, 4, 4), u8(2, 5, 4, 4), [[0], [2.3], [0], [1]]),
            (i8(2, 30), u8(2, 50), [[-1.3], [1.3], [0], [2]]),
        ]
    ],
    *[
        case("quantized_elemwise_add", [left, right, *ranges(2.1, 3)], calibrated(-4.3, 4))
        for left, right in [(i8(4, 30), i8(4, 30)), (u8(4, 30), u8(4, 30)), (i8(4, 30), u8(4, 30))]
    ],
    *[
        bound_case("quantized_elemwise_mul", [i8(4, 30), i8(4, 30), *ranges(2.1, 3)], attrs)
        for attrs in ({}, calibrated(-6.5, 6.5), {"enable_float_output": True})
    ],
    *[
        case("quantized_fully_connected", [data, weights(5, 12), i8(5), *ranges(2, 3, 0.7)], attrs)
        for data, attrs in [
            (i8(4, 12), DENSE),
            (u8(4, 3, 4), DENSE),
            (i8(2, 3, 12), {**DENSE, "flatten": False}),
        ]
    ],
    case(
        "quantized_fully_connected",
        [
            Rand((3, 4001), "uint8", 200, 256),
            Rand((5, 4001), "int8", -128, -100),
            *ranges(255, 127),
        ],
        {**DENSE, "no_bias": True},
        expect=long_sums,
    ),
    case(
        "quantized_rnn",
        [u8(5, 3, 6), (512,), (1, 3, 8), (1, 3, 8), [150], [120.3]],
        {"mode": "lstm", "state_size": 8, "num_layers": 1, "state_outputs": True},
        expect=lstm,
    ),
    conv_case(u8(2, 3, 7, 8), i8(4, 3, 3, 3), pad=(1, 1)),
    conv_case(i8(2, 4, 9, 8), i8(6, 2, 3, 2), (2, 3), (3, 2), (2, 1), groups=2),
    conv_case(i8(1, 3, 40, 41), i8(3, 1, 3, 3), pad=(1, 1), groups=3),
    conv_case(u8(2, 2, 11), i8(3, 2, 4), (2,), (5,)),
    conv_case(u8(1, 2, 4, 5, 6), i8(3, 2, 2, 3, 2), (1, 2, 1), (1, 0, 1), (2, 1, 2)),
    conv_case(Rand((1, 200, 14, 14), "uint8", 200, 256), Rand((260, 200, 3, 3), "int8", 90, 128)),
]


@pytest.mark.parametrize("row", CASES, ids=str)
def test_case(row):
    check(row)


@pytest.mark.parametrize("name", sorted({row.op for row in CASES}))
def test_signature(name):
    check_signature(name)


def invoke(name, arrays, attrs):
    inputs = [mx.nd.array(array, dtype=getattr(array, "dtype", "float32")) for array in arrays]
    outputs = getattr(mx.nd.contrib, name)(*inputs, **attrs)
    return [output.asnumpy() for output in (outputs if isinstance(outputs, list) else [outputs])]


def test_convolution_has_stocks_sums_and_a_range_that_fits_uint8():
    arrays = case("conv", [u8(*IMAGES), weights(4, 3, 3, 3), [0], [2], *ranges(3)]).arrays()
    call = "quantized_conv", arrays, {"kernel": (3, 3), "num_filter": 4, "no_bias": True}
    (sums, _, reach), (stock_sums, _, stock_reach) = invoke(*call), STOCK.call(invoke, *call)
    assert_close(sums, stock_sums)
    assert_close(reach, stock_reach * np.float32(127 / 255))


@pytest.mark.parametrize("left, right", [(i8, i8), (u8, u8), (i8, u8), (u8, i8)])
def test_uncalibrated_sum_fills_int32(left, right):
    arrays = case("add", [left(4, 30), right(4, 30), *ranges(2.1, 3)]).arrays()
    sums, _, reach = invoke("quantized_elemwise_add", arrays, {})
    terms = [invoke("dequantize", [arrays[i], *arrays[2 + 2 * i : 4 + 2 * i]], {}) for i in (0, 1)]
    assert sums.dtype == np.int32
    assert_close((sums * reach / 2**31).astype("float32"), terms[0][0] + terms[1][0])
    if left is right:  # Stock loses the uint8 term of a mixed sum.
        stock_sums = STOCK.call(invoke, "quantized_elemwise_add", arrays, {})[0]
        np.testing.assert_allclose(sums, stock_sums, atol=2**8)


def test_batch_norm_finds_its_own_range_and_can_ignore_gamma():
    data, *statistics = case("norm", [i8(*IMAGES), *STATISTICS]).arrays()
    result = invoke("quantized_batch_norm", [data, *statistics, *ranges(2)], {})
    real = [data.astype("float32") * np.float32(2 / 127.5), *statistics]
    expected = mx.nd.BatchNorm(*map(mx.nd.array, real), fix_gamma=True).asnumpy()
    assert_close(invoke("dequantize", result, {})[0], expected, atol=abs(expected).max() / 200)


@pytest.mark.parametrize("layers, bidirectional", [(1, True), (3, False), (2, True)])
def test_lstm_is_close_to_float(layers, bidirectional):
    attrs = {"mode": "lstm", "state_size": 8, "num_layers": layers, "state_outputs": True}
    attrs["bidirectional"] = bidirectional
    layer = mx.sym.RNN(mx.sym.var("data"), **attrs)
    data, *others = case("rnn", layer.infer_shape(data=(5, 3, 6))[0]).arrays()
    arrays = invoke("quantize_asym", [data], {})
    arrays[1:1] = others
    results = invoke("quantized_rnn", arrays, attrs)
    floats = mx.nd.RNN(*map(mx.nd.array, [data, *others]), **attrs)
    for result, exact in zip(results, floats, strict=True):
        assert_close(result, exact.asnumpy(), atol=0.05)


def test_empty_batches():
    with mx.np_shape():
        data = invoke("quantize_v2", [np.zeros((0, 12), "float32")], {})
        arrays = [data[0], weights(5, 12), *data[1:], *ranges(1)]
        sums = invoke("quantized_fully_connected", arrays, {**DENSE, "no_bias": True})
        assert invoke("dequantize", invoke("requantize", sums, {}), {})[0].shape == (0, 5)


def test_gradients_are_zero():
    data = mx.nd.array([1, -2])
    data.attach_grad()
    with mx.autograd.record():
        result = mx.nd.contrib.dequantize(*mx.nd.contrib.quantize_v2(data)) + data
    result.backward()
    assert_close(data.grad.asnumpy(), np.ones(2, "float32"))


LSTM_INPUTS = [u8(1, 1, 1), (16,), (1, 1, 1), (1, 1, 1), [1], [0]]
ONE_UNIT = {"state_size": 1, "num_layers": 1}


@pytest.mark.parametrize(
    "row, causes",
    [
        (case("quantize", [(3,), (2,), [1]]), ["min_range", "shape"]),
        (case("quantize", [(3,), [0], [1]], {"out_type": "int32"}), ["out_type", "int32"]),
        (case("quantize_v2", [Rand((3,), "float64")]), ["data", "float64"]),
        (case("quantize_v2", [(3,)], calibrated(0, "nan")), ["max_calib_range", "finite"]),
        (case("dequantize", [(3,), [0], [1]]), ["data", "int8 or uint8"]),
        (case("requantize", [i8(3), [0], [1]]), ["data", "int32"]),
        (case("calibrate_entropy", histogram(NORMAL, 300)), ["hist", "odd"]),
        (case("calibrate_entropy", histogram(NORMAL, 31)), ["num_quantized_bins", "31"]),
        (case("calibrate_entropy", [(301,), (301,)]), ["hist_edges"]),
        (case("calibrate_entropy", [(301,), (302,)]), ["hist", "not a count"]),
        (case("quantized_act", [i8(3), [0], [1]], {"act_type": "tanh"}), ["act_type", "tanh"]),
        (
            case("quantized_pooling", [i8(*IMAGES), [0], [1]], {"kernel": 2, "pool_type": "sum"}),
            ["pool_type", "sum"],
        ),
        (case("quantized_elemwise_add", [i8(3), i8(4), *ranges(1, 1)]), ["lhs", "rhs"]),
        (case("quantized_concat", [i8(2, 3), i8(3, 3), *ranges(1, 1)], {"num_args": 2}), ["shape"]),
        (
            case("quantized_fully_connected", [i8(2, 3), i8(5, 4), i8(5), *ranges(1, 1, 1)], DENSE),
            ["weight", "shape"],
        ),
        (
            case("quantized_fully_connected", [i8(2, 3), u8(5, 3), i8(5), *ranges(1, 1, 1)], DENSE),
            ["weight", "int8"],
        ),
        (case("quantized_fully_connected", [i8(2, 3)], {**DENSE, "hidden": 1}), ["'hidden'"]),
        (case("quantized_rnn", LSTM_INPUTS, {"mode": "gru", **ONE_UNIT}), ["mode", "lstm"]),
        (
            case("quantized_rnn", LSTM_INPUTS, {"mode": "lstm", "projection_size": 1, **ONE_UNIT}),
            ["projection_size"],
        ),
    ],
    ids=str,
)
def test_refused(row, causes):
    check_refused(row, row.op, *causes)
