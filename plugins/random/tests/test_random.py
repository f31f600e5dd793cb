"""Samplers by their distribution, and densities against stock."""

import mxnet as mx
import numpy as np
import pytest
from scipy import stats

from support import Case, Rand, check, check_refused, check_signature

COUNT = 20000

# Each law's parameters, and the same distribution in SciPy.
LAWS = [
    ("uniform", {"low": -2, "high": 3}, stats.uniform(-2, 5)),
    ("normal", {"loc": 1, "scale": 2}, stats.norm(1, 2)),
    ("gamma", {"alpha": 0.5, "beta": 2}, stats.gamma(0.5, scale=2)),
    ("gamma", {"alpha": 9, "beta": 0.5}, stats.gamma(9, scale=0.5)),
    ("exponential", {"lam": 4}, stats.expon(scale=0.25)),
    ("poisson", {"lam": 3}, stats.poisson(3)),
    ("poisson", {"lam": 200}, stats.poisson(200)),
    ("negative_binomial", {"k": 3, "p": 0.25}, stats.nbinom(3, 0.25)),
    ("generalized_negative_binomial", {"mu": 2, "alpha": 0.5}, stats.nbinom(2, 0.5)),
    ("generalized_negative_binomial", {"mu": 2, "alpha": 0}, stats.poisson(2)),
]
FORMS = ["_random_{}", "_random_{}_like", "_sample_{}", "_random_pdf_{}"]
OPERATORS = [
    *sorted({form.format(law[0]) for law in LAWS for form in FORMS}),
    "_random_pdf_dirichlet",
    "_random_randint",
    "_sample_multinomial",
    "_sample_unique_zipfian",
    "_shuffle",
]
TESTED_OTHERWISE = [op for op in OPERATORS if "_pdf_" not in op]


@pytest.fixture(autouse=True)
def seed():
    mx.random.seed(1)


def operator(name):
    return getattr(mx.nd._internal, name)


def assert_follows(samples, law):
    """The Kolmogorov distance, which a true sample exceeds once in 100 000 times."""
    values, counts = np.unique(samples, return_counts=True)
    distance = np.abs(np.cumsum(counts) / samples.size - law.cdf(values)).max()
    assert distance < 2.5 / np.sqrt(samples.size)


@pytest.mark.parametrize("op", OPERATORS)
def test_signature(op):
    check_signature(op)


@pytest.mark.parametrize(("name", "params", "law"), LAWS)
def test_every_form_follows_its_distribution(name, params, law):
    plain = operator(f"_random_{name}")(shape=(COUNT,), **params)
    like = getattr(mx.nd.random, f"{name}_like")(data=mx.nd.zeros(COUNT, dtype="float64"), **params)
    inputs = [mx.nd.full(2, value) for value in params.values()]
    each = operator(f"_sample_{name}")(*inputs, shape=(COUNT // 2,))
    assert (plain.dtype, like.dtype, each.shape) == (np.float32, np.float64, (2, COUNT // 2))
    for samples in (plain, like, each):
        assert_follows(samples.asnumpy(), law)


def test_the_seed_decides_the_samples():
    first, second = (mx.nd.random.normal(shape=5).asnumpy() for _ in range(2))
    mx.random.seed(1)
    assert (mx.nd.random.normal(shape=5).asnumpy() == first).all()
    assert (first != second).all()


def test_in_a_symbol_the_neighbours_decide_a_missing_shape():
    x = mx.sym.var("x")
    for noise in (mx.sym.random.uniform(), mx.sym.random.randn(data=mx.sym.var("ignored"))):
        (samples,) = (noise + x).eval(x=mx.nd.zeros((2, 3)))
        assert samples.shape == (2, 3) and len(np.unique(samples.asnumpy())) == 6
    assert mx.sym.random.uniform().eval()[0].shape == operator("_random_uniform")().shape == (1,)


def test_the_shape_and_type_default_to_those_of_out():
    out = mx.nd.zeros((2, 3), dtype="float16")
    mx.nd.random.uniform(1, 2, out=out)
    assert (out.asnumpy() >= 1).all()
    assert mx.nd.random.uniform().shape == (1,)


@pytest.mark.parametrize(("low", "dtype"), [(-3, "int32"), (2**60, "int64")])
def test_integers_are_uniform_and_exact(low, dtype):
    samples = mx.nd.random.randint(low, low + 7, COUNT, dtype=dtype).asnumpy()
    assert samples.dtype == dtype
    assert_follows(samples - low, stats.randint(0, 7))


def test_every_order_of_the_rows_is_as_likely():
    data = mx.nd.array([[0, 10], [1, 11], [2, 12]])
    orders = np.array([mx.nd.shuffle(data).asnumpy() for _ in range(1200)])
    assert (orders[..., 1] == orders[..., 0] + 10).all()
    distinct, ranks = np.unique(orders[..., 0], axis=0, return_inverse=True)
    assert (np.sort(distinct) == [0, 1, 2]).all()
    assert_follows(ranks, stats.randint(0, 6))


def test_multinomial_samples_and_the_gradient_of_their_log_probability():
    table = np.array([[0.1, 0.2, 0.7], [0.5, 0.25, 0.25]], "float32")
    data = mx.nd.array(table)
    data.attach_grad()
    with mx.autograd.record():
        samples, log_probs = mx.nd.random.multinomial(data, shape=5000, get_prob=True)
    log_probs.backward()
    for row, drawn in enumerate(samples.asnumpy()):
        assert_follows(drawn, stats.rv_discrete(values=([0, 1, 2], table[row])))
        np.testing.assert_allclose(log_probs[row].asnumpy(), np.log(table[row][drawn]), rtol=1e-5)
        expected = np.bincount(drawn) / table[row]
        np.testing.assert_allclose(data.grad[row].asnumpy(), expected, rtol=1e-3)


def test_zipfian_rows_hold_different_classes_and_favour_the_first():
    samples, tries = operator("_sample_unique_zipfian")(range_max=1000, shape=(4000, 5))
    samples = samples.asnumpy()
    assert (np.diff(np.sort(samples)) > 0).all() and (tries.asnumpy() >= 5).all()
    first = stats.loguniform(1, 1000)
    assert_follows(samples[:, 0] + 1.5, first)


def density(name, sample, *params):
    inputs = [Rand((2, 3, 4), "float64", *sample), *[Rand((2, 3), "float64", *p) for p in params]]
    return [Case(f"_random_pdf_{name}", inputs, {"is_log": log}, rtol=1e-5) for log in (0, 1)]


POSITIVE, WHOLE = (0.5, 3), (0, 6, True)
CASES = [
    *density("uniform", (0, 1), (-2, -1), (1, 2)),
    *density("normal", (-2, 2), (-1, 1), POSITIVE),
    *density("gamma", POSITIVE, POSITIVE, POSITIVE),
    *density("exponential", POSITIVE, POSITIVE),
    *density("poisson", WHOLE, POSITIVE),
    *density("negative_binomial", WHOLE, POSITIVE, (0.2, 0.8)),
    *density("generalized_negative_binomial", WHOLE, POSITIVE, POSITIVE),
    Case("_random_pdf_dirichlet", [Rand((2, 5, 3), low=0.1), Rand((2, 3), low=1, high=3)]),
    Case("_random_pdf_dirichlet", [[0.2, 0.8], [2, 3]], {"is_log": True}),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_density(case):
    check(case)


def test_a_gamma_parameter_of_zero_in_an_array_gives_zeros():
    samples = mx.nd.random.gamma(mx.nd.array([0, 2]), mx.nd.array([1, 0]), shape=3)
    assert samples.asnumpy().tolist() == [[0] * 3] * 2


REFUSED = [
    (Case("_sample_gamma", [[-1], [1]]), "alpha"),
    (Case("_random_uniform", [], {"low": 2, "high": 1}), "low"),
    (Case("_random_normal", [], {"scale": -1}), "scale"),
    (Case("_random_gamma", [], {"alpha": 0}), "alpha"),
    (Case("_random_poisson", [], {"lam": "nan"}), "lam"),
    (Case("_random_negative_binomial", [], {"p": 2}), "p must"),
    (Case("_random_uniform", [], {"dtype": "int32"}), "floating-point"),
    (Case("_sample_exponential", [[1, -1]]), "lam"),
    (Case("_random_randint", [], {"low": 1, "high": 1}), "low"),
    (Case("_random_randint", [], {"low": 0, "high": 2**40}), "int32"),
    (Case("_sample_multinomial", [[0, 0]]), "data"),
    (Case("_sample_multinomial", [Rand((300,), low=0)], {"dtype": "uint8"}), "dtype"),
    (Case("_sample_unique_zipfian", [], {"range_max": 3, "shape": (1, 4)}), "range_max"),
    (Case("_random_pdf_poisson", [(2, 3), (3,)]), "lam"),
]


@pytest.mark.parametrize(("case", "cause"), REFUSED, ids=str)
def test_refused(case, cause):
    check_refused(case, case.op, cause)


def test_a_bad_parameter_is_raised_at_the_read():
    samples = mx.nd.random.normal(0, -1, shape=2)
    with pytest.raises(mx.MXNetError, match="scale"):
        samples.asnumpy()
