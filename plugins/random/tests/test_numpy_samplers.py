"""The samplers of `mx.np.random` and `mx.npx.random`, by their distribution."""

import mxnet as mx
import numpy as np
import pytest
from mxnet import npx
from mxnet.numpy import random
from scipy import stats

from support import STOCK, Case, assert_close, check_refused, check_signature

COUNT = 20000

NAMES = """bernoulli choice exponential gamma gumbel logistic multinomial normal normal_n pareto
    powerd rayleigh uniform uniform_n weibull"""
TESTED_OTHERWISE = [f"_npi_{name}" for name in NAMES.split()]

# Each sampler's parameters, and the same distribution in SciPy.
LAWS = [
    ("uniform", (-2, 3), stats.uniform(-2, 5)),
    ("uniform", (3, -2), stats.uniform(-2, 5)),
    ("normal", (1, 2), stats.norm(1, 2)),
    ("gamma", (0.5, 2), stats.gamma(0.5, scale=2)),
    ("gumbel", (1, 2), stats.gumbel_r(1, 2)),
    ("logistic", (1, 2), stats.logistic(1, 2)),
    ("exponential", (4,), stats.expon(scale=4)),
    ("rayleigh", (3,), stats.rayleigh(scale=3)),
    ("weibull", (1.5,), stats.weibull_min(1.5)),
    ("pareto", (3,), stats.lomax(3)),
    ("power", (3,), stats.powerlaw(3)),
]


@pytest.fixture(autouse=True)
def numpy_mode():
    mx.random.seed(1)
    with mx.np_shape():
        yield


def array(values, dtype="float32"):
    return mx.np.array(values, dtype=dtype)


def assert_follows(samples, law):
    """The Kolmogorov distance, which a true sample exceeds once in 100 000 times."""
    values, counts = np.unique(samples, return_counts=True)
    distance = np.abs(np.cumsum(counts) / samples.size - law.cdf(values)).max()
    assert distance < 2.5 / np.sqrt(samples.size)


@pytest.mark.parametrize("op", TESTED_OTHERWISE)
def test_signature(op):
    check_signature(op)


@pytest.mark.parametrize(("name", "params", "law"), LAWS)
def test_numbers_and_arrays_give_the_distribution(name, params, law):
    for are_arrays in np.ndindex(*[2] * len(params)):
        given = [
            array([[p], [p]]) if flag else p for p, flag in zip(params, are_arrays, strict=True)
        ]
        samples = getattr(random, name)(*given, size=(2, COUNT // 2)).asnumpy()
        assert (samples.dtype, samples.shape) == (np.float32, (2, COUNT // 2))
        assert_follows(samples, law)


@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_each_sample_has_its_own_parameters(dtype):
    low, high = array([[0], [10]]), array([1, 2, 3], "int32")
    samples = npx.random.uniform_n(low, low + high.astype("float32"), 500, dtype=dtype).asnumpy()
    assert (samples.dtype, samples.shape) == (dtype, (500, 2, 3))
    assert_close(samples.min(0), np.array([[0] * 3, [10] * 3], dtype), atol=0.1)
    assert_close(samples.max(0), np.array([[1, 2, 3], [11, 12, 13]], dtype), atol=0.1)
    samples = npx.random.normal_n(low, high, 5000, dtype=dtype).asnumpy()
    assert samples.dtype == dtype
    assert_follows((samples - low.asnumpy()) / high.asnumpy(), stats.norm())


def inferred(name, shapes, size):
    with mx.np_shape():
        inputs = [mx.sym.var(f"x{i}", shape=s).as_np_ndarray() for i, s in enumerate(shapes)]
        module = mx.sym.npx.random if name.endswith("_n") else mx.sym.np.random
        symbol = getattr(module, name)(*inputs, size)
        return symbol.infer_shape()[1], len(symbol.list_outputs())


@pytest.mark.parametrize("size", [None, (4, 0, 2, 3)])
@pytest.mark.parametrize("name", ["uniform", "uniform_n", "normal", "normal_n", "gamma", "gumbel"])
def test_shapes_are_those_of_stock(name, size):
    arguments = (name, [(2, 1), (3,)], size)
    assert inferred(*arguments) == STOCK.call(inferred, *arguments)


def location_and_scale(x, loc, scale):
    return [np.ones_like(x), (x - loc) / scale]


# The slopes of a sample with respect to each parameter.
SLOPES = {
    "normal": location_and_scale,
    "gumbel": location_and_scale,
    "logistic": location_and_scale,
    "exponential": lambda x, scale: [x / scale],
    "rayleigh": lambda x, scale: [x / scale],
    "weibull": lambda x, a: [-x * np.log(x) / a],
    "pareto": lambda x, a: [-(x + 1) * np.log1p(x) / a],
    "power": lambda x, a: [0 * x],
    "uniform": lambda x, low, high: [0 * x, 0 * x],
    "gamma": lambda x, shape, scale: [0 * x, 0 * x],
}


@pytest.mark.parametrize("is_cached", [False, True])
@pytest.mark.parametrize("name", SLOPES)
def test_gradients_are_those_of_the_drawn_samples(name, is_cached):
    count = SLOPES[name].__code__.co_argcount - 1
    params = [array(values) for values in ([1.5, 2, 3], [4, 5, 6])[:count]]
    head = np.linspace(-1, 2, 12, dtype="float32").reshape(4, 3)
    for param in params:
        param.attach_grad()
    with mx.autograd.record():
        if is_cached:
            inputs = [mx.sym.var(f"x{i}").as_np_ndarray() for i in range(count)]
            symbol = getattr(mx.sym.np.random, name)(*inputs, size=head.shape)
            samples = mx.nd.CachedOp(symbol)(*params)
        else:
            samples = getattr(random, name)(*params, size=head.shape)
    samples.backward(array(head))
    slopes = SLOPES[name](samples.asnumpy(), *[param.asnumpy() for param in params])
    for param, slope in zip(params, slopes, strict=True):
        assert_close(param.grad.asnumpy(), (head * slope).sum(0), atol=1e-4)


def test_each_node_and_each_run_of_a_graph_draws_afresh():
    x = mx.sym.var("x").as_np_ndarray()
    nodes = [mx.sym.np.random.normal(loc, 1, size=(4,)) for loc in (x, x, 0, 0)]
    graph = mx.nd.CachedOp(mx.sym.Group(nodes))
    samples = [out.asnumpy() for _ in range(2) for out in graph(array(0))]
    assert np.unique(samples).size == 32


@pytest.mark.parametrize("dtype", ["float32", "int32", "bool"])
def test_bernoulli(dtype):
    logit = np.log(0.3 / 0.7)
    for given in ({"prob": 0.3}, {"prob": array(0.3)}, {"logit": logit}, {"logit": array(logit)}):
        samples = npx.random.bernoulli(**given, size=COUNT, dtype=dtype).asnumpy()
        assert samples.dtype == dtype
        assert_follows(samples.astype(int), stats.bernoulli(0.3))
    certain = npx.random.bernoulli(logit=array([-np.inf, np.inf]), dtype=dtype)
    assert certain.asnumpy().tolist() == [0, 1]


WEIGHTS = [0.1, 0, 0.2, 0.7, 0]
WEIGHTED = stats.rv_discrete(values=(range(5), WEIGHTS))


def test_choice_with_replacement():
    assert_follows(random.choice(7, COUNT).asnumpy(), stats.randint(0, 7))
    samples = random.choice(5, COUNT, p=array(WEIGHTS)).asnumpy()
    assert samples.dtype == np.int64 and set(samples) == {0, 2, 3}
    assert_follows(samples, WEIGHTED)
    assert_follows(random.choice(array([5, 6, 7]), COUNT).asnumpy(), stats.randint(5, 8))


@pytest.mark.parametrize(("weights", "law"), [(None, stats.randint(0, 5)), (WEIGHTS, WEIGHTED)])
def test_choice_without_replacement(weights, law):
    weights = weights and array(weights)
    rows = np.array([random.choice(5, 3, False, weights).asnumpy() for _ in range(1500)])
    assert (np.diff(np.sort(rows)) > 0).all()
    assert_follows(rows[:, 0], law)


def test_a_few_of_very_many_members_take_no_room():
    assert np.unique(random.choice(2**50, 100, replace=False).asnumpy()).size == 100


@pytest.mark.parametrize("convert", [list, array])
def test_multinomial_counts_are_binomial(convert):
    counts = random.multinomial(50, convert(WEIGHTS), size=(2, 2000)).asnumpy()
    assert (counts.dtype, counts.shape) == (np.int64, (2, 2000, 5))
    assert (counts.sum(-1) == 50).all()
    for outcome, weight in enumerate(WEIGHTS):
        assert_follows(counts[..., outcome], stats.binom(50, weight))


@pytest.mark.parametrize(
    ("sampler", "params", "cause"),
    [
        (random.normal, (0, -1), "scale"),
        (random.uniform, (0, np.inf), "high"),
        (random.gamma, (np.nan, 1), "shape"),
        (random.weibull, (0,), "a must"),
        (npx.random.bernoulli, (1.5,), "prob"),
    ],
)
def test_a_bad_parameter_is_a_value_error_at_the_read(sampler, params, cause):
    for given in (params, [array([param] * 2) for param in params]):
        samples = sampler(*given)
        with pytest.raises(ValueError, match=cause):
            samples.asnumpy()


def refused(name, cause, inputs=(), **attrs):
    return Case(f"_npi_{name}", inputs, attrs, np_shape=True), cause


REFUSED = [
    refused("normal", "size", [(3,)], scale=1, size=(1,)),
    refused("normal", "broadcast", [(3,), (2,)]),
    refused("normal", "size", loc=0, scale=1, size=(-1,)),
    refused("uniform", "dtype", low=0, high=1, dtype="int32"),
    refused("choice", "too few", a=0, size=(1,)),
    refused("choice", "too few", a=2, size=(3,), replace=False),
    refused("choice", "too few", [[1, 0]], a=2, size=(2,), replace=False, weighted=True),
    refused("choice", "p has", [[2, -1]], a=2, size=(2,), weighted=True),
    refused("choice", "shape", [[1]], a=2, size=(2,), weighted=True),
    refused("multinomial", "pvals", n=1, pvals=(0.7, 0.7, 0)),
    refused("multinomial", "pvals", [[np.nan, 1]], n=1),
    refused("multinomial", "n cannot", n=-1, pvals=(1,)),
]


@pytest.mark.parametrize(("case", "cause"), REFUSED, ids=str)
def test_refused(case, cause):
    check_refused(case, case.op, cause)
