"""Each kernel of the CPU backend against the plain one, at every level that this CPU has."""

import numpy as np
import pytest

from support import PLAIN, Case, Rand, WorkerError, assert_close, check, remx_with
from support.cpu import LEVELS

RNG = np.random.default_rng(0)


def pick(*choices):
    return choices[RNG.integers(len(choices))]


def whole(*shape):
    """Small whole numbers, so that windows have ties."""
    return Rand(shape, low=-3, high=4, whole=True)


def convolution(batch, channels, filters, size, kernel, groups=1, grad=True, **attrs):
    inputs = [(batch, channels, *size), (filters, channels // groups, *kernel), (filters,)]
    attrs = {"kernel": kernel, "num_filter": filters, "num_group": groups, **attrs}
    inputs = inputs[: 2 if attrs.get("no_bias") else 3]
    return Case("Convolution", inputs, attrs, grad=grad, rtol=1e-4, atol=1e-3)


def random_convolution(rank=None):
    axes, groups = range(rank or pick(1, 2, 2)), pick(1, 1, 2, 3)
    return convolution(
        pick(1, 2, 5),
        groups * pick(1, 3, 8, 20),
        groups * pick(1, 4, 18),
        tuple(pick(9, 12, 21) for _ in axes),
        tuple(pick(1, 2, 3, 5) for _ in axes),
        groups,
        stride=tuple(pick(1, 1, 2, 3) for _ in axes),
        pad=tuple(pick(0, 1, 2) for _ in axes),
        dilate=tuple(pick(1, 1, 2) for _ in axes),
        no_bias=pick(False, True),
    )


def random_deconvolution():
    transposed = random_convolution()
    (batch, _, *size), weight, *bias = transposed.inputs
    channels = weight[1] * transposed.attrs["num_group"]
    adj = tuple(pick(0, stride - 1) for stride in transposed.attrs["stride"])
    inputs = [(batch, weight[0], *size), weight, *[(channels,) for _ in bias]]
    attrs = {**transposed.attrs, "num_filter": channels, "adj": adj}
    return Case("Deconvolution", inputs, attrs, rtol=1e-4, atol=1e-3)


def random_pooling(rank=None):
    axes = range(rank or pick(1, 2, 2))
    attrs = {
        "pool_type": pick("max", "max", "avg", "sum"),
        "kernel": tuple(pick(1, 2, 3) for _ in axes),
        "stride": tuple(pick(1, 2, 3) for _ in axes),
        "pad": tuple(pick(0, 0, 1) for _ in axes),
        "pooling_convention": pick("valid", "full"),
        "count_include_pad": pick(False, True),
        "global_pool": pick(False, False, False, True),
    }
    return Case("Pooling", [whole(pick(1, 3), pick(1, 7), *(pick(5, 14) for _ in axes))], attrs)


def batch_norm(shape, train=True, grad=True, **attrs):
    each = (shape[attrs.get("axis", 1)],)
    inputs = [Rand(shape, low=2, high=5), each, each, each, Rand(each, low=0.5, high=2)]
    return Case("BatchNorm", inputs, attrs, grad=grad, train=train, rtol=1e-4, atol=1e-3)


def random_batch_norm():
    return batch_norm(
        (pick(1, 4), pick(1, 5), pick(3, 7), pick(9, 14)),
        train=pick(True, True, False),
        axis=pick(0, 1, 1, 2),
        fix_gamma=pick(False, True),
        use_global_stats=pick(False, False, True),
    )


def random_fully_connected():
    rows, features, hidden = pick(1, 3, 40), pick(1, 33, 400), pick(1, 10, 70)
    inputs = [(rows, features), (hidden, features), (hidden,)][: pick(2, 3)]
    attrs = {"num_hidden": hidden, "no_bias": len(inputs) == 2}
    return Case("FullyConnected", inputs, attrs, rtol=1e-4, atol=1e-4)


def random_broadcast():
    shape = [pick(2, 5, 130) for _ in range(pick(1, 2))] + [pick(3, 100)]
    dtype = pick("float32", "float32", "float16", "float64", "int32")
    inputs = [Rand(tuple(pick(dim, dim, 1) for dim in shape), dtype) for _ in range(2)]
    return Case(pick("broadcast_add", "broadcast_mul", "broadcast_maximum"), inputs, grad=False)


def random_lines():
    shape = (pick(1, 3, 40), pick(1, 2), pick(1, 7, 16, 33, 100, 5000))
    if pick(True, False, False):
        inputs = [Rand(shape, low=5, high=9), shape[-1:], shape[-1:]]
        return Case("LayerNorm", inputs, rtol=1e-4, atol=1e-3)
    attrs = {"temperature": pick(1, 0.01, -3), "axis": pick(-1, -1, 0)}
    return Case(pick("softmax", "log_softmax"), [shape], attrs, rtol=1e-4, atol=1e-3)


def random_transpose():
    shape = (pick(1, 3), pick(8, 33, 256), pick(1, 9, 140))
    return Case("transpose", [shape], {"axes": pick((0, 2, 1), (2, 0, 1), (1, 2, 0), (2, 1, 0))})


SPECIAL_LINES = np.array([[np.nan, 1, 2], [-np.inf, 0, -200], [np.inf, 0, 0]], "float32")

# The large ones are shared among threads.
CASES = [
    convolution(16, 1, 32, (28, 28), (3, 3), pad=(1, 1)),
    convolution(13, 32, 64, (14, 14), (3, 3), pad=(1, 1)),
    convolution(1, 70, 40, (30, 30), (3, 3)),
    convolution(17, 20, 50, (12, 12), (5, 5)),
    convolution(1, 150, 140, (14, 14), (1, 1), stride=(2, 2)),
    convolution(2, 70, 130, (5, 4), (3, 3), pad=(2, 1), dilate=(2, 1)),
    convolution(3, 9, 128, (7, 7), (2, 3), stride=(2, 3), pad=(0, 4)),
    convolution(3, 20, 20, (30, 30), (3, 3), groups=20, pad=(1, 1)),
    *(convolution(2, 3, 4, (6, 6), (3, 3), grad=[wanted]) for wanted in range(3)),
    Case("Pooling", [whole(8, 32, 28, 28)], {"kernel": (2, 2), "stride": (2, 2)}),
    Case("Pooling", [whole(8, 33, 27, 27)], {"kernel": (3, 3), "stride": (2, 2), "pad": (1, 1)}),
    Case("Pooling", [Rand((2, 3, 7, 7), "float16")], {"kernel": (2, 2), "stride": (2, 2)}),
    batch_norm((16, 32, 14, 14), fix_gamma=False),
    batch_norm((2, 3, 50, 50), fix_gamma=False, grad=[1]),
    Case("FullyConnected", [(130, 700), (90, 700), (90,)], {"num_hidden": 90}, atol=1e-3),
    *(Case(op, [(301, 501)]) for op in ("relu", "sigmoid", "tanh", "exp", "erf", "_copy")),
    *(Case("_power_scalar", [(3, 37)], {"scalar": power}) for power in (1, 3, 4, 5)),
    Case("sgd_mom_update", [(100_003,)] * 3, {"lr": 0.1, "momentum": 0.9}, grad=False),
    Case("Cast", [Rand((1000,), low=0, high=200)], {"dtype": "uint8"}, grad=False),
    Case("ones_like", [Rand((700, 701), "float16")], grad=False),
    *(Case("softmax", [np.tile(SPECIAL_LINES, count)], grad=False) for count in (1, 20)),
    *(random_lines() for _ in range(15)),
    *(
        Case("LayerNorm", [Rand((40, n), "float64", 5, 9), *[Rand((n,), "float64")] * 2], rtol=1e-9)
        for n in (1, 37, 1000)
    ),
    *(random_transpose() for _ in range(8)),
    *(random_convolution() for _ in range(20)),
    *(random_deconvolution() for _ in range(10)),
    *(random_pooling() for _ in range(20)),
    *(random_batch_norm() for _ in range(10)),
    *(random_fully_connected() for _ in range(8)),
    *(random_broadcast() for _ in range(10)),
    *(random_pooling(rank=3) for _ in range(16)),
    Case("Pooling", [whole(2, 16, 8, 28, 28)], {"kernel": (2, 2, 2), "stride": (2, 2, 2)}),
    Case("Pooling", [np.resize(SPECIAL_LINES, (1, 2, 5, 2, 2))], {"kernel": (3, 1, 1)}),
    *(random_convolution(rank=3) for _ in range(8)),
    convolution(2, 16, 32, (5, 12, 12), (3, 3, 3), pad=(1, 1, 1)),
    convolution(2, 9, 20, (7, 6, 5), (3, 1, 1), pad=(1, 0, 0), stride=(2, 1, 1)),
    convolution(1, 9, 20, (3, 30, 30), (1, 1, 1)),
    convolution(1, 6, 6, (2, 7, 7), (3, 3, 3), groups=6, pad=(4, 1, 1)),
    *(convolution(2, 3, 4, (4, 5, 6), (2, 3, 3), grad=[wanted]) for wanted in range(3)),
    convolution(4, 130, 140, (2, 2), (3, 3), pad=(1, 1)),
    convolution(1, 16, 24, (5, 300), (3, 3), pad=(1, 1)),
    convolution(2, 40, 150, (5, 5), (1, 1)),
    convolution(1, 2, 3, (9,), (3,), pad=(2**30,), stride=(2**30,)),
    batch_norm((300, 20), fix_gamma=False),
    batch_norm((3, 9, 9, 5), axis=3, use_global_stats=True),
    *(
        Case("Pooling", [whole(2, 7, 9, 20)], {"kernel": (3, 2), "layout": "NHWC", **attrs})
        for attrs in ({"stride": (2, 1)}, {"pool_type": "avg", "pad": (3, 1)})
    ),
]


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_the_plain_kernel(case, level):
    check(case, PLAIN, on=remx_with(REMX_CPU=level))


def add_one():
    import mxnet as mx

    return (mx.nd.ones(3) + 1).asnumpy()


def test_an_unknown_level_is_an_error():
    with pytest.raises(WorkerError, match="REMX_CPU is 'sse'"):
        remx_with(REMX_CPU="sse").call(add_one)


def large_results():
    import mxnet as mx

    x = mx.nd.array(np.random.default_rng(0).random((1616, 2000), "float32"))
    results = [x.T, x[1:].T, x.softmax(), mx.nd.LayerNorm(x, x[0], x[1]), x * 2 + x]
    return [result.asnumpy().ravel()[::7] for result in results]


def test_results_that_are_written_past_the_caches():
    for actual, expected in zip(large_results(), PLAIN.call(large_results), strict=True):
        assert_close(actual, expected, rtol=1e-4, atol=1e-5)


def trained_layers():
    """Each method of convolution, eager and hybridized, on data with a few outliers."""
    import mxnet as mx

    nn, results = mx.gluon.nn, []
    for is_hybridized in (False, True):
        mx.random.seed(0)
        net = nn.HybridSequential()
        net.add(nn.Conv2D(24, 3, padding=1), nn.Conv2D(32, 3, padding=1), nn.BatchNorm())
        net.add(nn.Conv2D(32, 3, padding=1, groups=32), nn.MaxPool2D(3, 2), nn.Conv2D(140, 3, 2))
        net.add(nn.Conv2D(140, 3, padding=1), nn.InstanceNorm(), nn.GELU(), nn.Conv2D(70, 1))
        net.add(
            nn.Conv2D(70, 5, padding=2, groups=70), nn.Conv2D(40, 1), nn.Conv2DTranspose(5, 4, 2)
        )
        net.initialize()
        net.hybridize(is_hybridized)
        data = mx.nd.random.normal(shape=(3, 3, 37, 40))
        data[:, :, 9, 9] = 1e4
        data.attach_grad()
        with mx.autograd.record():
            out = net(data)
        out.backward(out.sin())
        learned = [p.grad() for p in net.collect_params().values() if p.grad_req != "null"]
        results += [array.asnumpy() for array in [out, net(data), data.grad, *learned]]
    # Three tiles of pixels, with windows that are summed in several blocks.
    data, weight = (
        mx.nd.random.normal(shape=(3, 70, 16, 16)),
        mx.nd.random.normal(shape=(8, 70, 5, 5)),
    )
    deep = mx.nd.Convolution(data, weight, kernel=(5, 5), pad=(2, 2), num_filter=8, no_bias=True)
    results.append(deep.asnumpy())
    return results


def test_results_do_not_depend_on_the_number_of_threads():
    one, *others = (remx_with(OMP_NUM_THREADS=n).call(trained_layers) for n in ("1", "2", "24"))
    for other in others:
        for first, second in zip(one, other, strict=True):
            np.testing.assert_array_equal(first, second)
