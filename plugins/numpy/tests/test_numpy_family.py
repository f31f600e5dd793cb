"""What holds for the whole family, and what only the frontend's own functions reach."""

import csv
import re

import mxnet as mx
import numpy as np
import pytest

from support import ROOT, STOCK, assert_close, check_signature

# These stand beside their classic twins.
ELSEWHERE = re.compile(
    "uniform|normal|bernoulli|choice|exponential|gamma|gumbel|logistic|multinomial|pareto|powerd"
    "|rayleigh|weibull|cholesky|eig|pinv|solve|svd|tensorinv"
)
with (ROOT / "tests/conformance/operators.tsv").open() as table:
    NAMES = [
        name
        for row in csv.DictReader(table, delimiter="\t")
        if row["family"] == "numpy" or row["name"] == "_contrib_boolean_mask"
        for name in [row["name"], *row["aliases"].split(",")]
        if name != "-" and not ELSEWHERE.search(name)
    ]

FUNCTIONS = {
    "einsum": lambda x: mx.np.einsum("ij,ik,lk->jl", x, x, x),
    "tensordot": lambda x: mx.np.tensordot(x, x, ([0], [0])),
    "cumsum": lambda x: x.cumsum(axis=1),
    "std": lambda x: x.std(axis=0),
    "polyval": lambda x: mx.np.polyval(x[0], x),
    "pad": lambda x: mx.np.pad(x, ((1, 4), (0, 1)), "reflect"),
    "mask": lambda x: x[x > 0],
}


def test_signatures():
    for name in NAMES:
        check_signature(name)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_second_derivative_through_a_chain_of_calls(name):
    def gradient(x, **options):
        x.attach_grad()
        with mx.autograd.record():
            y = mx.np.sin(FUNCTIONS[name](x))
            return mx.autograd.grad(y, [x], **options)[0].as_np_ndarray()

    rng = np.random.default_rng(0)
    with mx.np_shape():
        x, step = (mx.np.array(rng.uniform(-1, 1, (3, 4)), dtype="float64") for _ in range(2))
        numeric = (gradient(x + 1e-6 * step) - gradient(x - 1e-6 * step)) / 2e-6
        gradient(x, create_graph=True, retain_graph=True).backward(step)
        np.testing.assert_allclose(x.grad.asnumpy(), numeric.asnumpy(), atol=1e-5)


def packed_calls():
    with mx.np_shape():
        a, b = mx.np.arange(6).reshape(2, 3), mx.np.arange(6).reshape(3, 2)
        results = [mx.np.zeros(3), mx.np.zeros((), "int8"), mx.np.zeros([2, np.int64(0)], bool)]
        a.attach_grad()
        for axes in (1, 0, (1, 0), [(0, 1), [1, 0]]):
            with mx.autograd.record():
                product = mx.np.tensordot(a, b, axes)
            product.backward()
            results += [product, a.grad.copy()]
        return [result.asnumpy() for result in results], str(mx.np.zeros(1, ctx=mx.cpu(1)).ctx)


def test_packed_functions_agree_with_stock_and_are_recorded():
    (ours, device), (stock, stock_device) = packed_calls(), STOCK.call(packed_calls)
    assert device == stock_device
    for got, expected in zip(ours, stock, strict=True):
        assert_close(got, expected)


def test_packed_functions_name_a_bad_argument():
    x = mx.np.ones((2, 2))
    for call, cause in [
        (lambda: mx.np.zeros(2.5), "shape"),
        (lambda: mx.np.zeros((2, -3)), "shape"),
        (lambda: mx.np.zeros(2, "complex64"), "dtype"),
        (lambda: mx.np.tensordot(x, 2), "two arrays"),
        (lambda: mx.np.tensordot(x, x, (0, 1, 1)), "axes"),
        (lambda: mx.np.tensordot(x, x, ((0, 1), 1)), "axes"),
    ]:
        with pytest.raises(mx.MXNetError, match=cause):
            call()


def test_results_are_scalars_even_without_numpy_shapes():
    x = mx.np.array([1, 2])
    assert not mx.is_np_shape()
    for result in (x.sum(), x.argmax(), x.std(), mx.np.dot(x, x), x[:1].reshape(())):
        assert result.shape == ()


def test_a_weight_gets_its_shape_and_type_from_its_use():
    with mx.np_shape():
        x, weight, bias = (mx.sym.var(name).as_np_ndarray() for name in ("x", "weight", "bias"))
        net = mx.sym.np.dot(x.reshape(4, -1), weight.T) + bias
        assert net.infer_shape(x=(4, 2, 3), weight=(5, -1), bias=(5,))[0][1] == (5, 6)
        assert net.infer_type(x="float64")[0] == [np.float64] * 3


def test_einsum_avoids_the_product_of_all_factors():
    factors = [mx.np.ones((300, 300)) / 300] * 6
    result = mx.np.einsum("ab,cd,ef,bc,de,fg->ag", *factors)
    np.testing.assert_allclose(result.asnumpy(), 1 / 300, rtol=1e-4)


@mx.util.use_np
def test_an_empty_slice_has_a_gradient():
    for key in (np.s_[1:1], np.s_[:, 1:1]):
        x = mx.np.ones((3, 4))
        x.attach_grad()
        x.grad[:] = 7
        with mx.autograd.record():
            y = x[key]
        y.backward()
        assert not x.grad.any()
