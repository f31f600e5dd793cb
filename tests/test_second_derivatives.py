"""Higher derivatives against finite differences, for the plugins' tables and the cases below."""

import csv
import itertools
import re
from dataclasses import replace

import mxnet as mx
import numpy as np
import pytest

from support import ROOT, Case, Rand, assert_close
from support.derivatives import Derivatives
from support.tables import cases_in, plugin_test_modules

FAMILIES = ("tensor", "nn", "rnn", "numpy")
# Larger cases are there for the kernels' blocking and threads.
MOST_ELEMENTS = 5000
# The reasons why an operator of those families has no case with a gradient.
NOT_DIFFERENTIABLE = {
    "it takes no floats, or reads only their shape": """
        _(npi_)?(arange|eye|full|linspace|logspace|ones|zeros|identity|indices) _zeros_without_dtype
        _npi_(blackman|hamming|hanning|diag_indices_from|full_like|share_memory|where_scalar2)
        (ones|zeros)_like (shape|size)_array _set_value _npi_(bitwise_.*|lcm.*)
        _npx_constraint_check
    """,
    "it is piecewise constant": """
        (_|_npi_|broadcast_)?(equal|not_equal|greater|less|logical).* _np_(all|any) _npi_is.*
        (_npi_)?(ceil|floor|fix|rint|round|around|trunc|sign) _npi_rcopysign_scalar
        _contrib_allclose
    """,
    "it maps to or from indices and counts": """
        (_npi_)?arg.* _(un)?ravel_.*index one_hot _onehot_encode _histogram _npx_nonzero _npi_unique
    """,
    "it exists to stop the gradient": "BlockGrad",
    "it writes into an array, and has no gradient in MXNet either": """
        _scatter_set_nd _slice_assign(_scalar)? fill_element_0index
    """,
}
# MXNet counts these among them, but they belong to the plugins `custom`, `random` and `linalg`.
ELSEWHERE = """
    Custom _NDArray _Native _npi_(cholesky|eig.*|pinv.*|solve|svd|tensorinv|tensorsolve)
    _npi_(bernoulli|choice|exponential|gamma|gumbel|logistic|multinomial|pareto|powerd|rayleigh)
    _npi_(normal.*|uniform.*|weibull)
"""
# Of other families, these are tested too.
OTHERS = """
    _contrib_BilinearResize2D _contrib_AdaptiveAvgPooling2D BilinearSampler SpatialTransformer
    _contrib_(Modulated)?DeformableConvolution _contrib_(PSROIPooling|ROIAlign)
    _contrib_interleaved_.* _image_resize
    _linalg_(gemm2?|inverse|slogdet|trsm|potri) _npi_(solve|svd|tensor(inv|solve))
"""


def matches(patterns, name):
    return any(re.fullmatch(pattern, name) for pattern in patterns.split())


def convolution(op, data, weight, **attrs):
    return Case(op, [data, weight, (4,)], {"num_filter": 4, "no_bias": False, **attrs})


def recurrent(mode, parameters, **attrs):
    states = [(2, 2, 2)] * (2 if mode == "lstm" else 1)
    attrs = {"mode": mode, "state_size": 2, "num_layers": 2, "state_outputs": True, **attrs}
    return Case("RNN", [(3, 2, 2), (parameters,), *states], attrs)


def batch_norm(**attrs):
    statistics = [(3,), Rand((3,), low=0.5, high=2)]
    return Case("BatchNorm", [(2, 3, 4), (3,), (3,), *statistics], {"fix_gamma": False, **attrs})


def pooling(kind, data=(1, 2, 5, 4), **attrs):
    attrs = {"kernel": (3, 2), "stride": (2, 1), "pool_type": kind, "p_value": 3, **attrs}
    return Case("Pooling", [data], attrs)


STRIDED = {"kernel": (2, 3), "stride": (2, 2), "pad": (0, 1), "num_group": 2}
ZEROS = [[0, 2, 3, 4, 5], [0, 0, 2, 3, 4], [2, 0, 0, 0, 3]]
CLIP = {"lstm_state_clip_min": -0.3, "lstm_state_clip_max": 0.2, "lstm_state_clip_nan": True}

THIRD_ORDER_CASES = [
    convolution("Convolution", (2, 5, 6, 2), (4, 2, 3, 1), layout="NHWC", dilate=(2, 1), **STRIDED),
    convolution("Deconvolution", (2, 3, 2, 2), (2, 2, 3, 2), layout="NHWC", adj=(1, 1), **STRIDED),
    *[pooling(kind, pooling_convention="full", pad=(1, 1)) for kind in ("max", "avg", "lp")],
    batch_norm(output_mean_var=True),
    batch_norm(use_global_stats=True),
    Case("LayerNorm", [(2, 4), (4,), (4,)]),
    Case("softmax", [(2, 4), np.array([3, 0], "int32")], {"use_length": True, "temperature": 2}),
    Case("SoftmaxOutput", [(2, 3), [2, 0]], {"out_grad": True}),
    Case("CTCLoss", [(4, 3, 3), [[1, 1], [2, 1], [0, 0]], [2, 3, 4]], {"use_data_lengths": True}),
    Case("Embedding", [[2, 0, 2], (3, 2)], {"input_dim": 3, "output_dim": 2}),
    recurrent("gru", 72),
    recurrent("lstm", 96, p=0.5, **CLIP),
    Case("prod", [ZEROS], {"axis": 1}, grad=[0]),
    Case("_contrib_BilinearResize2D", [(1, 2, 3, 4)], {"height": 5, "width": 3}),
]
CASES = [
    *THIRD_ORDER_CASES,
    convolution("Deconvolution", (1, 2, 2, 3, 2), (2, 4, 2, 1, 2), kernel=(2, 1, 2)),
    *[pooling(kind, (1, 5, 4, 2), layout="NHWC") for kind in ("max", "sum", "lp")],
    pooling("lp", p_value=2, global_pool=True),
    pooling("max", kernel=(1, 1), pad=(1, 1)),  # windows that lie in the padding
    replace(batch_norm(output_mean_var=True, fix_gamma=True), train=False),
    Case(
        "IdentityAttachKLSparseReg", [Rand((3, 2), low=0.1, high=0.9), [0.5, 0.3]], {"penalty": 2}
    ),
    Case("LeakyReLU", [(3, 4)], {"act_type": "rrelu"}),
    Case("Dropout", [(3, 4)]),
    Case("softmax_cross_entropy", [(2, 3), [2, 0]]),
    Case("LogisticRegressionOutput", [(2, 3), (2, 3)]),
    Case("broadcast_power", [[2, 3], [0, 1]], grad=[0, 1]),
    *[Case(op, [(3, 2, 4)], {"axis": (0, 2)}) for op in ("nansum", "nanprod")],
    *[Case(op, [(3, 4)], {"a_min": -0.5, "a_max": 0.5}) for op in ("clip", "_npi_clip")],
    *[Case(op, [(3, 4)], np_shape=True) for op in ("_np_copy", "_npi_abs", "_npi_nan_to_num")],
]

with (ROOT / "tests/conformance/operators.tsv").open() as table:
    ROWS = list(csv.DictReader(table, delimiter="\t"))
CANONICAL = {alias: row["name"] for row in ROWS for alias in row["aliases"].split(",")}


def rows_of(*plugins):
    modules = itertools.chain(*map(plugin_test_modules, plugins))
    return [case for module in modules for case in cases_in(module)]


def by_operator():
    """An operator of MXNet's families is listed even if no table has it."""
    others = rows_of("vision", "contrib", "image", "linalg")
    names = [row["name"] for row in ROWS if row["family"] in FAMILIES]
    cases = {name: [] for name in names if not matches(ELSEWHERE, name)}
    for case in [*CASES, *rows_of(*FAMILIES), *(row for row in others if matches(OTHERS, row.op))]:
        cases.setdefault(CANONICAL.get(case.op, case.op), []).append(case)
    return cases


BY_OPERATOR = by_operator()


def check(case, order):
    """Whether the case has a gradient to compare."""
    if sum(array.size for array in case.arrays()) > MOST_ELEMENTS:
        return False
    eager = Derivatives(case)
    if not (eager.is_double and eager.is_differentiable()):
        return False
    gradients = eager.check(order)
    if case.graph:
        hybridized = Derivatives(case, hybridized=True).gradients(eager.values, order)
        for got, expected in zip(hybridized, gradients, strict=True):
            assert_close(got, expected, f"{case}: hybridized")
    return True


@pytest.mark.parametrize("operator", BY_OPERATOR)
def test_second_derivative(operator):
    if not any(matches(names, operator) for names in NOT_DIFFERENTIABLE.values()):
        assert sum(check(case, 2) for case in BY_OPERATOR[operator]), "no case has a gradient"
        return
    for case in BY_OPERATOR[operator]:
        try:
            assert not Derivatives(case).is_differentiable()
        except mx.MXNetError as error:
            assert str(error).endswith(f"{operator} has no gradient")


@pytest.mark.parametrize("case", THIRD_ORDER_CASES, ids=str)
def test_third_derivative(case):
    assert check(case, 3)


@pytest.mark.parametrize("hybridized", [False, True])
def test_a_missing_derivative_is_an_error_with_the_operator_and_the_order(hybridized):
    attrs = {"pooled_size": (2, 2), "spatial_scale": 1}
    case = Case("ROIPooling", [(1, 1, 4, 4), [[0, 0, 0, 3, 3]]], attrs)
    with pytest.raises(mx.MXNetError, match=r"\bROIPooling has no second derivative"):
        Derivatives(case, hybridized).check(2)
