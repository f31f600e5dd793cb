"""After one seed, everything that draws random numbers gives what stock gives."""

import mxnet as mx
import numpy as np
import pytest
from mxnet.gluon import nn

from support import STOCK, remx_with

# One part, several uneven ones, and more than the 1024 twisters' usual share.
SHAPES = [(1,), (3, 5), (257,), (7, 9, 11), (66_000,), (2,)]
FLOATS = ["float32", "float64", "float16"]
LAWS = [
    ("uniform", (-2.1, 3.3)),
    ("normal", (1.1, 2.3)),
    ("gamma", (0.4, 2.1)),
    ("gamma", (9.3, 0.6)),
    ("exponential", (0.3,)),
    ("poisson", (3.3,)),
    ("poisson", (150.5,)),
    ("negative_binomial", (3, 0.3)),
    ("generalized_negative_binomial", (2.2, 0.3)),
    ("generalized_negative_binomial", (20.0, 0)),
]
NUMPY_LAWS = [
    ("uniform", (-2.1, 3.3)),
    ("uniform", (3.0, 1.0)),
    ("normal", (1.1, 2.3)),
    ("lognormal", (0.1, 0.3)),
    ("gumbel", (1.1, 2.3)),
    ("logistic", (1.1, 2.3)),
    ("exponential", (0.3,)),
    ("rayleigh", (0.3,)),
    ("weibull", (1.7,)),
    ("pareto", (3.7,)),
    ("power", (1.7,)),
]
WEIGHTS = [0.1, 0.0, 0.35, 0.05, 0.2, 0.3]


def draws(expression, seed="mx.random.seed(42)", shapes=SHAPES):
    """`expression` for each `shape`, and then what both kinds of generator give next."""
    names = globals() | {"nd": mx.nd, "np": mx.np, "npx": mx.npx}
    exec(seed, names)
    results = []
    for shape in shapes:
        with mx.util.np_shape("np." in expression or "npx." in expression):
            result = eval(expression, names | {"shape": shape, "count": int(np.prod(shape))})
        results += result if isinstance(result, list) else [result]
    results += [mx.nd.uniform(shape=66_000)[::64], mx.np.random.uniform(size=3)]
    return [result.asnumpy() for result in results]


def assert_stocks(expression, rtol=0, **options):
    ours, theirs = draws(expression, **options), STOCK.call(draws, expression, **options)
    for got, expected in zip(ours, theirs, strict=True):
        assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
        rounding = np.finfo(got.dtype).eps if got.dtype.kind == "f" else 0
        limit = max(rtol, rounding) if rtol and rounding else 0
        got, expected = got.astype("float64"), expected.astype("float64")
        np.testing.assert_allclose(got, expected, rtol=limit, atol=limit)


def training(function, *args, **kwargs):
    with mx.autograd.train_mode():
        return function(*args, **kwargs)


def ramp(shape, dtype="float32"):
    return (mx.nd.arange(np.prod(shape)) % 251).reshape(shape).astype(dtype)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("name", "parameters"), LAWS)
def test_classic_samplers_to_the_bit(name, parameters, dtype):
    assert_stocks(f"nd.random.{name}(*{parameters}, shape=shape, dtype='{dtype}')")


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("name", "parameters"), LAWS)
def test_samplers_like_an_array_and_with_arrays_of_parameters(name, parameters, dtype):
    like = f"nd.random.{name}_like(ramp(shape, '{dtype}'), *{parameters})"
    inputs = "float32" if dtype == "float16" else dtype
    arrays = f"[nd.array([p, p / 2, p], dtype='{inputs}') for p in {parameters}]"
    each = f"nd.sample_{name}(*{arrays}, shape=shape, dtype='{dtype}')"
    assert_stocks(f"[{like}, {each}]", shapes=SHAPES[:4])


@pytest.mark.parametrize(("name", "parameters"), NUMPY_LAWS)
def test_numpy_samplers(name, parameters):
    numbers = f"np.random.{name}(*{parameters}, size=shape)"
    first = f"np.full(shape[-1:], {parameters[0]})"
    assert_stocks(f"[{numbers}, np.random.{name}({first}, *{parameters[1:]}, size=shape)]", 2e-6)


@pytest.mark.parametrize("dtype", FLOATS[1:])
@pytest.mark.parametrize("name", ["uniform", "normal"])
def test_numpy_samplers_of_other_types(name, dtype):
    assert_stocks(f"np.random.{name}(0.5, 2.1, size=shape, dtype='{dtype}')", 2e-6)


@pytest.mark.parametrize("dtype", FLOATS)
def test_numpy_gamma(dtype):
    """Given two numbers, stock reads a flag that it has not set, and may draw a round in vain."""
    call = f"np.random.gamma(np.array([0.5, 4.5]), 2.1, size=(*shape, 2), dtype='{dtype}')"
    assert_stocks(f"[{call}, np.random.beta(np.array(2), np.array(0.75), size=shape)]", 1e-5)


@pytest.mark.parametrize(
    "expression",
    [
        "nd.random.randint(-5, 1000, shape)",
        "nd.random.randint(-2**40, 2**45, shape, dtype='int64') % 2**50",
        "nd.random.randint(0, 2**63 - 1, shape, dtype='int64')",
        "nd.random.randn(*shape)",
        "nd.random.shuffle(ramp(shape))",
        "nd.random.shuffle(ramp((count, 2), 'uint8'))",
        "nd.random.multinomial(nd.array(WEIGHTS), shape)",
        "nd.random.multinomial(nd.array([WEIGHTS, WEIGHTS[::-1]], dtype='float64'), shape)",
        "nd.random.multinomial(nd.array([WEIGHTS] * 3), shape, get_prob=True)",
        "nd._internal._sample_unique_zipfian(range_max=50, shape=(count % 3000 + 1, 7))",
        "list(nd.contrib.rand_zipfian(nd.array([1]), count, 1000))[0]",
        "np.random.rand(*shape)",
        "np.random.randint(-5, 1000, shape)",
        "np.random.choice(1000, shape)",
        "np.random.choice(np.arange(9) * 2, shape)",
        "np.random.choice(6, shape, p=np.array(WEIGHTS))",
        "np.random.choice(6, count % 5 + 1, replace=False, p=np.array(WEIGHTS))",
        "np.random.choice(1000, 1, replace=False)",
        "np.sort(np.random.choice(400, count % 400 + 1, replace=False))",
        "np.random.multinomial(5, WEIGHTS, shape)",
        "np.random.multinomial(3, np.array(WEIGHTS, dtype='float64'), shape)",
        "npx.random.bernoulli(0.3, size=shape)",
        "npx.random.bernoulli(np.array(WEIGHTS), size=(*shape, 6), dtype='int32')",
        "npx.random.bernoulli(logit=0.7, size=shape)",
        "npx.random.uniform_n(np.array([0, 1]), 4, batch_shape=shape)",
        "npx.random.normal_n(np.zeros(2), 1, batch_shape=shape)",
        "shuffled(np.arange(count))",
        "[nd.uniform(shape=shape, ctx=mx.cpu(i)) for i in (0, 3, 1)]",
        "[nd.normal(shape=shape), np.random.uniform(size=shape), nd.shuffle(ramp(shape))]",
    ],
)
def test_other_samplers(expression):
    assert_stocks(expression)


def shuffled(array):
    mx.np.random.shuffle(array)
    return array


@pytest.mark.parametrize(
    "seed",
    [
        "mx.random.seed(0)",
        "mx.random.seed(-7)",
        "mx.random.seed(2**31 - 1)",
        "mx.random.seed(5, mx.cpu())",
        "mx.random.seed(5, mx.cpu(2))",
        "npx.random.seed(9)",
    ],
)
def test_ways_to_seed(seed):
    assert_stocks("[nd.normal(shape=shape), np.random.rand(*shape)]", seed=seed, shapes=[(300,)])


def test_no_seed_at_all_and_any_number_of_threads():
    expression = "[nd.normal(shape=shape), training(nd.Dropout, nd.ones(shape))]"
    STOCK.close()
    expected = STOCK.call(draws, expression, seed="")
    for threads in ("1", "5"):
        worker = remx_with(OMP_NUM_THREADS=threads)
        worker.close()
        np.testing.assert_equal(worker.call(draws, expression, seed=""), expected)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("options", ["p=0.3", "p=0.9, mode='always'", "p=0.5, axes=(0,)", "p=0"])
def test_dropout(options, dtype):
    expression = f"training(nd.Dropout, nd.ones((2, *shape), dtype='{dtype}'), {options})"
    assert_stocks(expression, 1e-6)


def recurrent(mode, dtype):
    layer = getattr(mx.gluon.rnn, mode)(5, 3, dropout=0.4, bidirectional=True, dtype=dtype)
    layer.initialize(mx.init.Uniform(0.5))
    with mx.autograd.record():
        return layer(ramp((4, 3, 2), dtype) / 20)


@pytest.mark.parametrize("mode", ["LSTM", "GRU", "RNN"])
def test_dropout_between_recurrent_layers(mode):
    """Stock leaves it out in float32, where it calls MKL-DNN."""
    assert_stocks(f"recurrent('{mode}', 'float64')", 1e-6, shapes=SHAPES[:2])


@pytest.mark.parametrize(
    "call",
    [
        "flip_left_right(image)",
        "flip_top_bottom(image)",
        "brightness(image, 0.5, 1.5)",
        "contrast(image, 0.5, 1.5)",
        "hue(image, 0.1, 0.3)",
        "color_jitter(image, 0.4, 0.3, 0, 0)",
        "lighting(image, 0.3)",
        "saturation(image * 0 + 9, 0.5, 1.5) * 0",
    ],
)
def test_image_operators(call):
    call = call.replace("image", "(ramp((4, 6, 3)) + 50)")
    assert_stocks(f"nd.image.random_{call}", 1e-4)


def initialized(initializer, shape):
    weight = mx.gluon.Parameter("weight", shape=(2, *shape), init=initializer)
    weight.initialize()
    return weight.data()


@pytest.mark.parametrize(
    "initializer", ["Uniform()", "Normal()", "Xavier()", "MSRAPrelu()", "Orthogonal()"]
)
def test_initializers(initializer):
    assert_stocks(f"initialized(mx.init.{initializer}, shape)", 1e-5, shapes=SHAPES[:4])


class Noisy(nn.HybridBlock):
    """Its branches draw in an order that fusion and layouts must leave alone."""

    def __init__(self):
        super().__init__()
        self.layers = nn.HybridSequential()
        # A Module initializes in the order of the names, which must not depend on earlier tests.
        self.layers.add(*[nn.Conv2D(8, 3, padding=1, prefix=f"conv{i}_") for i in range(3)])

    def hybrid_forward(self, F, x):
        left = F.Dropout(F.relu(self.layers[0](x)), 0.2)
        right = F.Dropout(self.layers[1](F.Dropout(x, 0.1)), 0.3, axes=(2, 3))
        noise = F.random.normal(shape=(2, 8, 6, 6)) * F.random.uniform_like(left)
        return F.Dropout(self.layers[2](noise + right * left), 0.4) + F.Dropout(left)


def steps(way):
    """The outputs and the input's gradients of two passes."""
    block, x, results = Noisy(), ramp((2, 3, 6, 6)) / 100, []
    if way == "module":
        module = mx.mod.Module(block(mx.sym.var("data")), label_names=[])
        module.bind([("data", x.shape)], inputs_need_grad=True)
        module.init_params(mx.init.Xavier())
        for _ in range(2):
            module.forward(mx.io.DataBatch([x]), is_train=True)
            module.backward([mx.nd.ones((2, 8, 6, 6))])
            results += [module.get_outputs()[0].copy(), module.get_input_grads()[0].copy()]
        return results
    block.initialize(mx.init.Xavier())
    block.hybridize(way != "eager", static_alloc=way == "static", static_shape=way == "static")
    x.attach_grad()
    for _ in range(2):
        with mx.autograd.record():
            y = block(x)
        y.backward()
        results += [y.copy(), x.grad.copy()]
    return results


@pytest.mark.parametrize("way", ["eager", "hybridized", "static", "module"])
def test_graphs_draw_in_stocks_order(way):
    assert_stocks(f"steps('{way}')", 1e-4, shapes=SHAPES[:1])


def test_a_draw_without_replacement_has_a_fair_order():
    """Stock gives these in rising order."""
    firsts = [int(mx.np.random.choice(4, 4, replace=False)[0]) for _ in range(400)]
    assert np.bincount(firsts, minlength=4).min() > 60


def test_a_wide_range_of_integers_has_no_favourites():
    """On stock the first third of this range comes up half of the time."""
    samples = mx.nd.random.randint(0, 3 * 2**61, (20_000,), dtype="int64").asnumpy()
    assert abs((samples < 2**61).mean() - 1 / 3) < 0.02
