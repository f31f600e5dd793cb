"""Formulas as CUDA source: each primitive, each type, broadcasting, fusion and the optimizers."""

import mxnet as mx
import numpy as np
from beside_cpu import DTYPES, FLOATS, Fixed, cast, normal, same
from checking import expect
from mxnet import nd

UNARY = """negative abs floor ceil trunc round rint sqrt cbrt exp expm1 log log1p log2 log10 sin cos
    tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh sigmoid erf erfinv gamma gammaln
    sign relu"""
BINARY = "add sub mul div mod power maximum minimum equal not_equal lesser lesser_equal"
AWKWARD = [0, -0.0, 0.5, -0.5, 1.5, 2.5, -3.25, 1, -1, 7, np.nan, np.inf, -np.inf, 0.1, -0.9, 20]


class Block(mx.gluon.HybridBlock):
    def __init__(self, function):
        super().__init__()
        self.function = function
        self.hybridize()

    def hybrid_forward(self, F, *inputs):
        return self.function(F, *inputs)


def fused(function):
    return lambda *inputs: Block(function)(*inputs)


def check_each_unary_primitive():
    def all_of(F, x):
        shifted = x + 0  # The formulas that read one result are fused with it.
        return [getattr(F, name)(shifted) for name in UNARY.split()]

    for dtype in ("float32", "float64"):
        same(fused(all_of), np.array(AWKWARD), dtype=dtype, trains=False)
    same(lambda x: nd.gammaln(x), np.array([0.3, 5, 40, -2.5]))


def check_each_binary_primitive():
    def all_of(F, x, y):
        return [getattr(F, "broadcast_" + name)(x, y) for name in BINARY.split()]

    pairs = np.array(AWKWARD)[:, None], np.array(AWKWARD)[None]
    same(lambda x, y: [*all_of(nd, x, y), nd.broadcast_hypot(x, y)], *pairs, trains=False)
    whole = np.array([0, 1, -1, 2, -7, 5, 13, -20])
    same(lambda x, y: all_of(nd, x, y), whole[:, None], whole[None], dtype="int64")
    same(lambda x, y: mx.np.arctan2(x.as_np_ndarray(), y.as_np_ndarray()), *pairs, trains=False)


def check_each_type():
    for dtype in DTYPES:
        same(
            lambda x, y: nd.where(x, x, y),
            normal(3, 8) * 9 % 9,
            normal(3, 8) * 9 % 9,
            dtype=dtype,
            trains=False,
        )
        same(lambda x, to=dtype: cast(x, to), np.array([*AWKWARD, 300, -200.7, 1e30]), trains=False)


def check_broadcasting_and_views():
    same(lambda x, y: x * y + 0.3, normal(2, 1, 3, 8), normal(5, 1, 1))
    same(lambda x, y: x * y + 0.3, normal(7, 3), normal(3))
    same(lambda x: x[1:] - x[:-1], normal(9), trains=False)
    same(lambda x: x * 2, np.zeros(1), trains=False)
    same(lambda x: nd.add_n(x, x, x) * 0.25, normal(3000))
    same(lambda x: nd.add_n(*[x] * 600), normal(1), trains=False)


def check_fused_chains():
    for dtype in FLOATS:
        same(
            fused(lambda F, x, y: F.tanh(x * y + 2) * F.sigmoid(x)),
            normal(4, 8),
            normal(4, 8),
            dtype=dtype,
        )


def check_a_cast_in_a_chain_still_rounds():
    chain = fused(lambda F, x: (x + 0).astype("float16").astype("float32") - 1)
    expect(chain(nd.array([1.0001], mx.gpu())).asscalar() == 0)


def check_each_value_of_a_chain_keeps_its_type():
    def in_type(dtype, function, values):
        chain = fused(lambda F, x: F.cast(function(F, F.cast(x, dtype)), "float32"))
        return chain(nd.array(values, mx.gpu())).asnumpy().tolist()

    expect(in_type("float16", lambda F, x: x * 1000 / 1000, [100, 1]) == [np.inf, 1])
    expect(in_type("float16", lambda F, x: x + 2048 - 2048, [0.5, 3]) == [0, 4])
    expect(in_type("uint8", lambda F, x: (x + 100) / 2, [200, 1]) == [22, 50])
    dimmed = fused(lambda F, x: (x.astype("float32") / 255 * 200).astype("uint8"))
    expect(dimmed(nd.array([50, 255], mx.gpu(), "uint8")).asnumpy().tolist() == [39, 200])


def check_optimizers():
    def updated(name, **options):
        def update(weight, gradient):
            updater = mx.optimizer.get_updater(mx.optimizer.create(name, wd=0.01, **options))
            for _ in range(2):
                updater([0], [gradient], [weight])
            return weight

        return update

    for name in ("adam", "rmsprop", "lamb"):
        same(updated(name), normal(4, 5), normal(4, 5), trains=False)
    same(updated("sgd", momentum=0.9), normal(20), normal(20), trains=False)
    same(
        updated("sgd", multi_precision=True), normal(20), normal(20), dtype="float16", trains=False
    )


def check_many_arrays_at_once():
    same(lambda *all: nd.multi_sum_sq(*all, num_arrays=2), normal(5, 2), normal(7), trains=False)
    for last in (1, np.nan, np.inf):
        same(
            lambda *all: nd.multi_all_finite(*all, num_arrays=2),
            normal(300),
            np.array([last]),
            trains=False,
        )
    same(
        lambda x, out: nd.all_finite(x, init_output=False, out=out),
        normal(3),
        Fixed([0]),
        trains=False,
    )
    same(lambda x, y: nd.reset_arrays(x, y, num_arrays=2) or x, normal(3), normal(4), trains=False)
