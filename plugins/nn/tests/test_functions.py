"""Activations, normalisations, sequence operators and losses, against stock or NumPy."""

import mxnet as mx
import numpy as np
import pytest

from support import Case, Rand, check, check_refused, check_signature

TESTED_OTHERWISE = ["IdentityAttachKLSparseReg"]
WIDE = Rand((3, 4, 5), low=-4, high=4)
DOUBLE = Rand((3, 4, 5), "float64", -4, 4)
LENGTHS = {"use_sequence_length": True}


def labels(shape, classes, low=0):
    return Rand(shape, low=low, high=classes, whole=True)


def loss(op, data, label, **attrs):
    return Case(op, [data, label], attrs, grad=[0])


def sequence(op, lengths, **attrs):
    return Case(op, [(4, 4, 2), lengths], {**LENGTHS, **attrs}, grad=[0])


def ctc(label, *lengths, **attrs):
    return Case("CTCLoss", [(6, 2, 4), label, *lengths], attrs, grad=[0])


def log_softmax(x):
    return x - np.logaddexp.reduce(x, axis=-1, keepdims=True)


def selu(x):
    return np.where(x > 0, x, 1.6732632423543772 * np.expm1(x)) * 1.0507009873554805


def rrelu(x):
    slopes = np.full_like(x, (0.125 + 0.334) / 2)
    return [np.where(x > 0, x, slopes * x), slopes]


def weighted_cross_entropy(inputs, heads):
    return [(np.exp(log_softmax(inputs[0])) - inputs[1]) * heads[0], None]


def layer_norm(x, gamma, beta):
    x = x.astype("float64")
    standard = (x - x.mean(-1, keepdims=True)) / x.std(-1, keepdims=True)
    return (standard * gamma + beta).astype(gamma.dtype)


CASES = [
    *[
        Case("Activation", [data], {"act_type": kind})
        for kind in ("relu", "sigmoid", "softrelu", "softsign", "tanh")
        for data in (WIDE, DOUBLE)
    ],
    *[Case("LeakyReLU", [WIDE], {"act_type": kind}) for kind in ("leaky", "elu", "gelu")],
    # Stock's gradient is up to 5 percent off on the negative side.
    Case("LeakyReLU", [WIDE], {"act_type": "selu"}, expect=selu),
    Case("LeakyReLU", [[-200, 200]], {"act_type": "elu", "slope": 2}),
    Case("LeakyReLU", [WIDE], {"act_type": "rrelu"}, train=False, grad=False, expect=rrelu),
    *[Case("LeakyReLU", [WIDE, gamma], {"act_type": "prelu"}) for gamma in [(4,), (1,), (3, 4)]],
    *[
        Case(op, [data], attrs)
        for op in ("softmax", "log_softmax", "softmin")
        for data, attrs in [(WIDE, {}), (DOUBLE, {"axis": 1, "temperature": 0.5})]
    ],
    Case("softmax", [Rand((2, 7), "float16")], {"dtype": "float32"}, rtol=1e-2, atol=1e-3),
    Case("softmax", [WIDE, Rand((3, 5), "int32", 1, 5)], {"axis": 1, "use_length": True}),
    Case(
        "softmax",
        [[[7, 7]] * 3, np.array([0, 1, 9], "int32")],
        {"use_length": True},
        grad=False,
        expect=lambda *_: np.array([[0, 0], [1, 0], [0.5, 0.5]], "float32"),
    ),
    Case("log_softmax", [[[0, 300, -300]]], expect=log_softmax),
    Case("SoftmaxActivation", [(3, 4)]),
    # Beyond two dimensions, stock's gradient is that of another axis than its result.
    Case("SoftmaxActivation", [WIDE], expect=lambda x: np.exp(log_softmax(x))),
    Case("SoftmaxActivation", [WIDE], {"mode": "channel"}),
    loss("SoftmaxOutput", (5, 3), labels((5,), 3)),
    loss("SoftmaxOutput", (5, 3), Rand((5, 3), low=0), grad_scale=2),
    # Stock multiplies by the output in place of the head gradient.
    Case(
        "SoftmaxOutput",
        [(5, 3), (5, 3)],
        {"out_grad": True},
        grad=[0],
        expect=lambda data, label: np.exp(log_softmax(data)),
        expect_grad=weighted_cross_entropy,
    ),
    loss("SoftmaxOutput", (5, 3), labels((5,), 3), smooth_alpha=0.2, normalization="batch"),
    loss("SoftmaxOutput", WIDE, labels((3, 4), 5, -1), preserve_shape=True, use_ignore=True),
    *[
        loss("SoftmaxOutput", WIDE, labels((3, 5), 4), multi_output=True, **attrs)
        for attrs in [
            {},
            {"normalization": "batch"},
            {"normalization": "valid", "use_ignore": True, "ignore_label": 1},
        ]
    ],
    loss("SoftmaxOutput", (2, 3, 2, 2), labels((2, 2, 2), 3), multi_output=True),
    loss("LinearRegressionOutput", (4, 3), (4, 3), grad_scale=2),
    loss("LinearRegressionOutput", (4, 1), (4,)),
    loss("LogisticRegressionOutput", (4, 3), (4, 3)),
    loss("MAERegressionOutput", (4, 3, 2), (4, 6)),
    Case("MakeLoss", [WIDE], {"grad_scale": 3}),
    Case("MakeLoss", [WIDE], {"normalization": "batch"}),
    Case("MakeLoss", [WIDE], {"normalization": "valid", "valid_thresh": 1}),
    loss("SVMOutput", (5, 3), labels((5,), 3), margin=0.5, regularization_coefficient=2),
    loss("SVMOutput", (5, 3), labels((5,), 3), margin=0.5, use_linear=True),
    loss("softmax_cross_entropy", (5, 3), labels((5,), 3)),
    ctc([[1, 1, 2], [3, 0, 0]]),
    ctc([[0, 2, 2], [1, -1, -1]], [6, 3], blank_label="last", use_data_lengths=True),
    ctc([[1, 2, 3], [3, 1, 2]], [2, 3], use_label_lengths=True),
    ctc([[1, 2, 3], [3, 1, 2]], [4, 5], [1, 2], use_data_lengths=True, use_label_lengths=True),
    Case("LayerNorm", [WIDE, (5,), (5,)]),
    Case("LayerNorm", [DOUBLE, Rand((4,), "float64"), Rand((4,), "float64")], {"axis": 1}),
    Case("LayerNorm", [WIDE, (5,), (5,)], {"output_mean_var": True}, grad=False),
    Case(
        "LayerNorm",
        [Rand((2, 8), "float16", -900, 900), Rand((8,), "float16"), Rand((8,), "float16")],
        expect=layer_norm,
        grad=False,
    ),
    Case("GroupNorm", [WIDE, (2,), (2,)], {"num_groups": 2}),
    Case("GroupNorm", [WIDE, (2,), (2,)], {"num_groups": 2, "output_mean_var": True}, grad=False),
    Case("InstanceNorm", [(2, 3, 4, 2), (3,), (3,)]),
    *[Case("L2Normalization", [WIDE], {"mode": m}) for m in ("instance", "channel", "spatial")],
    Case("LRN", [Rand((2, 6, 3, 2), low=-3, high=3)], {"nsize": 3, "alpha": 0.5}),
    Case("LRN", [Rand((2, 6, 7, 5), low=-3, high=3)], {"nsize": 5, "alpha": 0.5, "beta": 0.6}),
    Case("moments", [WIDE], {"axes": (0, 2)}),
    Case("moments", [WIDE], {"axes": (1,), "keepdims": True}),
    Case("moments", [WIDE], expect=lambda x: [x.mean().reshape(1), x.var().reshape(1)]),
    *[Case(op, [WIDE]) for op in ("SequenceMask", "SequenceReverse")],
    # Stock crashes in this backward pass.
    Case("SequenceLast", [WIDE], expect=lambda x: x[-1]),
    *[sequence("SequenceMask", [0, 4, 2, 1], axis=axis, value=7) for axis in (0, 1)],
    *[sequence("SequenceLast", [1, 4, 2, 3], axis=axis) for axis in (0, 1)],
    sequence("SequenceReverse", np.array([1, 4, 2, 3], "int32")),
    Case("softmax", [(0, 3)], np_shape=True, expect=np.copy, grad=False),
    Case("SequenceMask", [(0, 2, 2)], np_shape=True, expect=np.copy, grad=False),
]

REFUSED = [
    (Case("Activation", [Rand((2,), "int32")], {"act_type": "tanh"}), "floating-point"),
    (Case("LeakyReLU", [WIDE, (5,)], {"act_type": "prelu"}), "gamma"),
    (Case("softmax", [WIDE], {"axis": 3}), "axis"),
    (Case("log_softmax", [(1, 2)], {"use_length": True}), "use_length"),
    (loss("SoftmaxOutput", (5, 3), (4,)), "label"),
    (loss("LinearRegressionOutput", (5, 3), (5,)), "label"),
    (loss("softmax_cross_entropy", (1, 3), [3]), "label"),
    (ctc([[1, 4], [1, 1]]), "label"),
    (ctc([[1], [1]], [7, 1], use_data_lengths=True), "data_lengths"),
    (ctc([[1], [1]], [1, 2], use_label_lengths=True), "label_lengths"),
    (Case("GroupNorm", [WIDE, (3,), (3,)], {"num_groups": 3}), "groups"),
    (Case("LRN", [(1, 4, 2, 2)], {"nsize": 2}), "nsize"),
    (sequence("SequenceMask", [1, -1, 1, 1]), "sequence_length"),
    (sequence("SequenceLast", [1, 0, 1, 1]), "sequence_length"),
    (sequence("SequenceReverse", [1, 5, 1, 1]), "sequence_length"),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_case(case):
    check(case)


@pytest.mark.parametrize("op", [*sorted({case.op for case in CASES}), "IdentityAttachKLSparseReg"])
def test_signature(op):
    check_signature(op)


@pytest.mark.parametrize(("case", "cause"), REFUSED, ids=str)
def test_refused(case, cause):
    check_refused(case, case.op, cause)


def test_rrelu_draws_slopes_between_its_bounds_and_uses_them_in_backward():
    data = -mx.nd.ones(1000)
    data.attach_grad()
    with mx.autograd.record():
        out, _ = mx.nd.LeakyReLU(data, act_type="rrelu", lower_bound=0.25, upper_bound=0.5)
    out.backward()
    slopes = -out.asnumpy()
    assert 0.25 <= slopes.min() < 0.26 and 0.49 < slopes.max() < 0.5
    np.testing.assert_array_equal(data.grad.asnumpy(), slopes)


def test_sparseness_penalty_follows_the_moving_mean_activation():
    symbol = mx.sym.IdentityAttachKLSparseReg(
        mx.sym.var("data"), sparseness_target=0.25, penalty=3, momentum=0.5
    )
    grad, average = mx.nd.zeros((2, 2)), mx.nd.array([0.5, 0])
    data = mx.nd.array([[0.25, 0.5], [0.75, 0.5]])
    executor = symbol.bind(mx.cpu(), [data], [grad], aux_states=[average])
    np.testing.assert_array_equal(executor.forward(is_train=True)[0].asnumpy(), data.asnumpy())
    for _ in range(2):
        np.testing.assert_array_equal(average.asnumpy(), [0.5, 0.25])
        executor.backward(mx.nd.ones((2, 2)))
        np.testing.assert_allclose(grad.asnumpy(), [[4, 1], [4, 1]])
