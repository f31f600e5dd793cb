"""mx.np's reductions and products."""

from functools import partial

import numpy as np
import pytest

import support
from support import Rand, check, check_refused

Case = partial(support.Case, np_shape=True)
BLOCK = (2, 3, 4)
FLAGS = Rand((3, 4), "bool")
INTS = Rand((3, 4), "int32", -9, 9)
OVER = [{}, {"axis": 1}, {"axis": (0, -1), "keepdims": True}, {"axis": ()}]
INTERPOLATIONS = ("linear", "lower", "higher", "nearest", "midpoint")


def like(function, op, inputs, **attrs):
    """A case for an operator whose parameters are those of a NumPy function."""
    return Case(op, inputs, attrs, expect=partial(function, **attrs))


def in_float32(function):
    return lambda *arrays, **attrs: np.float32(function(*arrays, **attrs))


def norm(shape, ord, axis, flag=-1, name=None, keepdims=False):
    expect = partial(np.linalg.norm, ord=name or ord, axis=axis, keepdims=keepdims)
    attrs = {"ord": ord, "axis": axis, "flag": flag, "keepdims": keepdims}
    return Case("_npi_norm", [Rand(shape, "float64")], attrs, expect=expect, atol=1e-6)


def percentile(shape, q, **attrs):
    def expect(data, q):
        method = attrs.get("interpolation", "linear")
        where = {key: value for key, value in attrs.items() if key != "interpolation"}
        return np.percentile(data, q, method=method, **where).astype(data.dtype)

    return Case("_npi_percentile", [shape, np.array(q, "float64")], attrs, grad=[0], expect=expect)


def einsum(subscripts, *inputs):
    expect = partial(np.einsum, subscripts)
    return Case("_npi_einsum", inputs, {"subscripts": subscripts}, expect=expect)


REDUCTIONS = [
    *(
        Case(name, [BLOCK], over)
        for name in ("_np_sum", "_np_prod", "_npi_mean", "_np_max", "_np_min")
        for over in OVER
    ),
    Case("_np_sum", [()], {"axis": 0}),
    Case("_np_sum", [FLAGS], {"axis": 0}),
    Case("_np_sum", [Rand((300,), "int8", 50, 99)], {"dtype": "int32"}),
    Case("_np_sum", [np.full(3, 6e4, "float16")], {"dtype": "float32"}, grad=False),
    like(np.sum, "_np_sum", [(2, 0)], axis=1, initial=2),
    like(np.prod, "_np_prod", [(2, 0)], axis=1),
    like(np.prod, "_np_prod", [[2, 0, 3]], initial=2),
    like(np.max, "_np_max", [(2, 0)], axis=1, initial=2),
    like(np.min, "_np_min", [(4, 2)], axis=1, initial=-0.25),
    Case("_npi_mean", [INTS], {"axis": 1}),
    like(np.mean, "_npi_mean", [INTS], dtype="int32", axis=0),
    like(in_float32(np.mean), "_npi_mean", [FLAGS]),
    *(Case(name, [FLAGS], {"axis": 0}) for name in ("_np_all", "_np_any")),
    *(Case(name, [[[0, 0.5], [1, np.nan]]], grad=False) for name in ("_np_all", "_np_any")),
    like(np.all, "_np_all", [Rand((2, 0), "bool")], axis=1),
    like(np.any, "_np_any", [Rand((0, 2), "int32")], keepdims=True),
    *(Case(n, [BLOCK], {"axis": a}) for n in ("_npi_argmax", "_npi_argmin") for a in (None, -2)),
    Case("_npi_argmax", [()], {"axis": 0}),
    Case("_npi_argmax", [np.arange(3000) == 2999], expect=np.argmax),
]

STATISTICS = [
    *(Case(name, [BLOCK], {"axis": 1, "ddof": 1}, grad=False) for name in ("_npi_var", "_npi_std")),
    *(like(np.var, "_npi_var", [BLOCK], **over) for over in OVER),
    like(np.std, "_npi_std", [BLOCK], axis=(0, 2), ddof=1),
    like(np.std, "_npi_std", [[2, 2, 2]]),
    like(in_float32(np.var), "_npi_var", [INTS]),
    Case("_npi_average", [BLOCK], {"axis": 1, "weighted": False}),
    Case("_npi_average", [BLOCK, Rand(BLOCK, low=1, high=2)], {"axis": (0, 2)}),
    Case(
        "_npi_average",
        [BLOCK, Rand((3,), low=1, high=2)],
        {"axis": 1, "returned": True},
        expect=lambda x, weights: np.average(x, 1, weights, returned=True),
    ),
    *(percentile((2, 7), [0, 30, 75, 100], axis=1, interpolation=kind) for kind in INTERPOLATIONS),
    percentile(BLOCK, 40, axis=(0, 2), keepdims=True),
    Case("_npi_percentile", [INTS], {"q_scalar": 35}),
    Case(
        "_npi_percentile",
        [[[1, np.nan], [1, 3]]],
        {"q_scalar": 0, "axis": 1},
        grad=False,
        expect=lambda _: np.float32([np.nan, 1]),
    ),
    Case("_npi_norm", [BLOCK], {"flag": -2}),
    Case("_npi_norm", [BLOCK], {"ord": 3, "axis": 1, "keepdims": True}),
    *(norm(BLOCK, order, -1) for order in (0, 1, 2, -1.5, np.inf, -np.inf)),
    *(norm(BLOCK, order, (2, 0)) for order in (1, -1, np.inf, -np.inf)),
    *(norm(BLOCK, order, (2, 1), flag=0, keepdims=order > 0) for order in (2, -2)),
    norm(BLOCK, 2, (0, 2), flag=1, name="fro"),
    norm((3, 2), 2, None, flag=2, name="nuc"),
    like(in_float32(np.linalg.norm), "_npi_norm", [INTS], axis=0),
]

NEIGHBOURS = [
    *(Case("_np_cumsum", [BLOCK], {"axis": axis}) for axis in (None, 0, 2)),
    like(np.cumsum, "_np_cumsum", [BLOCK], axis=-2),
    Case("_np_cumsum", [()]),
    Case("_np_cumsum", [(2, 0)], {"axis": 0}),
    Case("_np_cumsum", [Rand((9,), "float16")], {"dtype": "float64"}),
    like(np.cumsum, "_np_cumsum", [FLAGS], axis=1),
    support.Case("cumsum", [(2, 3)], {"axis": 1}),
    *(Case("_npi_diff", [BLOCK], {"n": n, "axis": axis}) for n, axis in ((1, 0), (2, -1), (0, 1))),
    like(np.diff, "_npi_diff", [(2, 3)], n=9),
    like(np.diff, "_npi_diff", [FLAGS]),
    Case("_npi_ediff1d", [(2, 3)], {"to_begin_scalar": 2}),
    Case("_npi_ediff1d", [(3,), (2,)], {"to_end_arr_given": True, "to_begin_scalar": 1}),
    Case("_npi_ediff1d", [(0,), (2,), ()], {"to_begin_arr_given": True, "to_end_arr_given": True}),
]

PRODUCTS = [
    *(
        Case("_np_dot", shapes)
        for shapes in (
            [(3,), (3,)],
            [(2, 3), (3, 4)],
            [(), (2, 3)],
            [BLOCK, (4,)],
            [(2, 3), (4, 3, 2)],
            [(3, 1), (1, 2)],
        )
    ),
    like(np.dot, "_np_dot", [(2, 0), (0, 3)]),
    Case("_np_dot", [np.array([[2**40 + 1, 3]]), np.array([[2**20], [5]])], expect=np.dot),
    like(np.dot, "_np_dot", [FLAGS, Rand((4, 2), "bool")]),
    *(
        Case("_npi_matmul", shapes)
        for shapes in (
            [(3,), (3,)],
            [(3,), (2, 3, 4)],
            [BLOCK, (4,)],
            [BLOCK, (2, 4, 2)],
        )
    ),
    like(np.matmul, "_npi_matmul", [(2, 1, 2, 3), (3, 3, 2)]),
    like(np.matmul, "_npi_matmul", [Rand(BLOCK, "int32"), Rand((2, 4, 2), "int32")]),
    Case("_npi_tensordot", [BLOCK, (4, 5, 2)], {"a_axes_summed": (0, -1), "b_axes_summed": (2, 0)}),
    *(Case("_npi_tensordot_int_axes", [(2, 3), (2, 3)], {"axes": axes}) for axes in (0, 2)),
    Case("_npi_tensordot_int_axes", [BLOCK, (4, 2)], {"axes": 1}),
    Case("_npi_einsum", [(2, 3), (3, 4)], {"subscripts": "ij,jk"}),
    Case("_npi_einsum", [(2, 3), (3, 4), (4, 2)], {"subscripts": "ij,jk,kl->li", "optimize": 1}),
    einsum("ii", (3, 3)),
    einsum("iji->ji", (2, 3, 2)),
    einsum("bA", (2, 3)),
    einsum("bi,bi->b", (2, 3), (2, 3)),
    einsum("i,j,->ji", (2,), (3,), ()),
    einsum("bqhd,bkhd->bhqk", (2, 3, 2, 2), (2, 2, 2, 2)),
    einsum("...ij, k...j -> k...i", (2, 1, 2, 3), (2, 3, 3)),
    einsum("ij,jk->i", (2, 1), (3, 2)),
    einsum("ab,cd,bc,ba->d", (2, 3), (2, 2), (3, 2), (3, 2)),
    einsum("ji,kj->ik", INTS, Rand((2, 3), "int32")),
    einsum("ij,j", Rand((2, 3), "float16"), Rand((3,), "float16")),
]

CASES = REDUCTIONS + STATISTICS + NEIGHBOURS + PRODUCTS

REFUSALS = [
    (Case("_np_sum", [BLOCK], {"axis": 3}), "axis 3"),
    (Case("_np_sum", [BLOCK], {"axis": (1, -2)}), "twice"),
    (Case("_np_max", [(2, 0)]), "empty"),
    (Case("_npi_argmin", [(2, 0)], {"axis": 1}), "empty"),
    (Case("_npi_average", [BLOCK, (3,)]), "weights"),
    (Case("_npi_percentile", [(0,)], {"q_scalar": 5}), "empty"),
    (Case("_npi_norm", [(2, 2)], {"ord": 3}), "ord 3"),
    (Case("_npi_norm", [BLOCK], {"axis": (0, 1, 2)}), "axis"),
    (Case("_np_cumsum", [BLOCK], {"axis": -4}), "axis -4"),
    (Case("_npi_diff", [()]), "axis"),
    (Case("_np_dot", [(2, 1), (3, 2)]), "shape"),
    (Case("_npi_matmul", [(), (2,)]), "dimension"),
    (Case("_npi_matmul", [BLOCK, (3, 4, 2)]), "broadcast"),
    (Case("_npi_tensordot_int_axes", [(2,), (2, 2)], {"axes": 2}), "axes"),
    *(
        (Case("_npi_einsum", [(2, 3)], {"subscripts": subscripts}), cause)
        for subscripts, cause in [
            ("i", "2 dimensions"),
            ("ii", "shape"),
            ("i1", "'1'"),
            ("ij,j", "2 terms"),
            ("ij->k", "'k'"),
            ("ij->ii", "twice"),
            ("i...->i", "..."),
            ("......", "'.'"),
        ]
    ),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_case(case):
    check(case)


@pytest.mark.parametrize(("case", "cause"), REFUSALS, ids=str)
def test_refusal(case, cause):
    check_refused(case, case.op, cause)


@pytest.mark.parametrize("q", [-1, 101, np.nan])
def test_a_percentage_out_of_range_is_refused(q):
    check_refused(Case("_npi_percentile", [(3,), [q]]), "percentile", "0 to 100")
