"""Moving, reducing, indexing, sorting, sampling and multiplying."""

import mxnet as mx
import numpy as np
from beside_cpu import DTYPES, FLOATS, RANDOM, Fixed, normal, same
from checking import expect, expect_close, expect_error, variants
from mxnet import nd


def check_views():
    def views(x):
        return [
            x.transpose((2, 0, 1)),
            x[:, ::-2, 1:],
            x.slice_axis(1, 1, 3),
            x.tile((1, 2, 1)),
            nd.reshape(x, (4, -1)),
        ]

    for dtype in ("float32", "float16", "float64", "uint8"):
        same(views, normal(2, 4, 16) * 9 % 9, dtype=dtype)
    same(lambda x: [nd.flatten(x), x.repeat(2, 0), x.broadcast_to((3, 5, 2))], normal(3, 1, 2))


def check_joining_and_splitting():
    same(
        lambda x, y: [nd.concat(x, y), nd.concat(y, y, dim=-1), nd.stack(x, x, axis=2)],
        normal(2, 3, 4),
        normal(2, 1, 4),
    )
    same(lambda x: [*nd.split(x, 2), *nd.split_v2(x, (1, 4), axis=2)], normal(3, 4, 5))


def check_assignment():
    def assign(x, y):
        x[:, 1:3] = y
        x[::2, 0] = 7.5
        x[::-1, :] = x
        return x

    same(assign, normal(4, 5), normal(4, 2), trains=False)


def check_reductions():
    shapes = [((3, 700), 1), ((700, 3), 0), ((5, 6, 7), (0, 2)), ((3, 4, 5, 6), (1, 3)), ((1,), 0)]
    for shape, axis in [*shapes, ((20000,), None), ((9000, 2), 0)]:
        same(
            lambda x, axis=axis: [x.sum(axis), x.mean(axis), x.max(axis), x.min(axis)],
            normal(*shape),
        )
    holed = np.where(normal(4, 9) > 1, np.nan, normal(4, 9))
    same(
        lambda x: [x.nansum(1), x.nanprod(1), x.prod(1), x.max(1), x.argmin(1)], holed, trains=False
    )
    same(
        lambda x: [x.norm(), x.norm(ord=1, axis=1), x.norm(axis=1)], normal(3, 5) * [[1], [0], [1]]
    )


def check_reductions_of_each_type():
    for dtype in DTYPES:
        same(lambda x: x.sum(0), normal(12, 3) * 9 % 9, dtype=dtype, trains=False)
    same(lambda x: [x.mean(1), x.min()], normal(3, 12) * 90, dtype="int32")


def check_positions_of_extremes():
    for shape, axis in [((4, 300), 1), ((300, 4), 0), ((9000,), 0)]:
        same(
            lambda x, axis=axis: [x.argmax(axis), x.argmin(axis)],
            RANDOM.randint(5, size=shape),
            trains=False,
        )


def check_lookups():
    picks = Fixed([[2, -1, 0], [7, 2, 2]])
    for mode in ("clip", "wrap"):
        same(lambda x, i, mode=mode: nd.take(x, i, 1, mode), normal(2, 4, 3), picks)
        same(lambda x, i, mode=mode: nd.pick(x, i, 1, mode=mode), normal(2, 4, 3), picks)
    same(lambda x, i: nd.gather_nd(x, i), normal(3, 4, 2), Fixed([[2, -1, 2], [0, 3, 0]], "int32"))
    same(
        lambda i: [nd.one_hot(i, 4, 2.5, -1), nd.one_hot(i, 3, dtype="int32")], picks, trains=False
    )
    for dtype in ("float32", "float64", "float16"):
        same(lambda i, w: nd.Embedding(i, w, 5, 3), picks, normal(5, 3), dtype=dtype)


def check_scattering():
    """Of several values for one place, the last stays."""
    places = Fixed([[2, -1, 0, 2], [1, 1, 3, 1]])
    same(lambda x, i: nd.scatter_nd(x, i, (3, 4, 5)), normal(4, 5), places)
    same(lambda x, i: nd.scatter_nd(x, i, (3, 4)), normal(4) * 50, places, dtype="int64")
    many = Fixed(RANDOM.randint(5, size=(1, 30, 20)))
    same(lambda x, i: nd.scatter_nd(x, i, (6,)), normal(30, 20), many)

    def assign(x, y):
        x[[2, 0], [1, 3]] = y
        return x

    same(assign, normal(3, 4), normal(2), trains=False)
    with mx.gpu(), expect_error("indices holds 3, .* length 3", IndexError):
        nd.scatter_nd(nd.ones(1), nd.array([[3]]), (3,)).asnumpy()


def check_running_sums():
    for shape, axis in [((3, 5, 2), 1), ((2, 700), -1), ((300, 3), 0), ((9, 8000), None)]:
        same(lambda x, axis=axis: nd.cumsum(x, axis), normal(*shape) + 1)
    same(lambda x: nd.cumsum(x, 1), np.ones((2, 2100)), dtype="float16", trains=False)
    same(lambda x: nd.cumsum(x, 1), normal(2, 300) * 50, dtype="int8")


def check_a_bad_index_is_raised_at_the_next_wait():
    found = nd.gather_nd(nd.ones((3, 2), mx.gpu()), nd.array([[5]], mx.gpu()))
    with expect_error("indices holds 5, .* length 3", IndexError):
        found.asnumpy()
    nd.waitall()


def check_sorting():
    for shape, axis in [((3, 5, 2), 1), ((2, 1500), -1), ((1,), 0), ((4, 3), None)]:
        ties = RANDOM.randint(-9, 9, shape) / 2
        same(lambda x, axis=axis: nd.sort(x, axis), ties)
        same(lambda x, axis=axis: nd.argsort(x, axis, is_ascend=False), ties, trains=False)
    awkward = np.array([[0, np.nan, -0.0, np.inf, -1, np.nan]])
    for kind in ("both", "mask", "indices"):
        same(lambda x, kind=kind: nd.topk(x, k=3, ret_typ=kind), awkward, trains=False)
    same(lambda x: nd.topk(x, is_ascend=True, dtype="int32"), normal(3, 7) * 50, dtype="int64")


def check_ranges_and_shapes():
    same(lambda: [nd.arange(2, 9, 0.7, 2), nd.arange(9, -3, -2, dtype="int32")], trains=False)
    same(lambda x: [x.shape_array(), x.size_array()], normal(2, 1, 3), trains=False)


def check_samplers():
    count, gpu = 20000, mx.gpu()
    uniform = nd.random.uniform(2, 6, count, ctx=gpu).asnumpy()
    expect(uniform.min() >= 2 and uniform.max() < 6)
    expect_close(np.histogram(uniform, 4, (2, 6))[0] / count, 0.25, atol=0.015)
    drawn = nd.random.normal(3, 2, count, ctx=gpu).asnumpy()
    expect_close([drawn.mean(), drawn.std(), np.mean(drawn > 5)], [3, 2, 0.1587], 0.06)
    whole = nd.random.randint(-2, 3, count, ctx=gpu).asnumpy()
    expect_close(np.bincount(whole + 2) / count, [0.2] * 5, atol=0.015)
    kept = nd.Dropout(nd.ones(count + 1, gpu), 0.75, "always").asnumpy()
    expect(set(kept) == {0, 4} and abs(kept.mean() - 1) < 0.05)
    mx.random.seed(1)
    first, second = (nd.random.uniform(2, 6, count, ctx=gpu).asnumpy() for _ in range(2))
    expect(np.array_equal(first, uniform) and abs(np.corrcoef(first, second)[0, 1]) < 0.03)


@variants({"": {}, ".plain": {"REMX_CUDA_PLAIN": "1"}})
def check_products():
    for a, b in [(False, False), (True, False), (False, True), (True, True)]:
        left, right = (4, 3) if a else (3, 4), (5, 4) if b else (4, 5)
        same(lambda x, y, a=a, b=b: nd.dot(x, y, a, b), normal(*left), normal(*right))
        same(
            lambda x, y, a=a, b=b: nd.batch_dot(x, y, a, b),
            normal(2, 3, *left),
            normal(2, 3, *right),
        )
    same(lambda x, y: nd.dot(x, y), normal(2, 3, 4), normal(4, 5, 2))
    same(lambda x, y: nd.dot(x, y), normal(2, 1500), normal(1500, 3))
    same(lambda x, y: nd.batch_dot(x, y), normal(66000, 1, 2), normal(66000, 2, 1))
    same(lambda x, y: [nd.dot(x[1:], y[1:]), nd.dot(x, y)], normal(7), normal(7), trains=False)
    for dtype in FLOATS:
        same(
            lambda *all: nd.FullyConnected(*all, 5),
            normal(3, 2, 2),
            normal(5, 4),
            normal(5),
            dtype=dtype,
        )
    same(lambda x, w: nd.FullyConnected(x, w, None, 5, True, False), normal(3, 2, 4), normal(5, 4))
