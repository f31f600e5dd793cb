from itertools import product

import numpy as np
import pytest

from support import Case, Rand, check, check_refused

S = (2, 3, 4)
AXES = [{}, {"axis": (0, -1), "keepdims": True}, {"axis": 1}, {"axis": 1, "exclude": True}]
NANS = [[1, np.nan, 3], [2, 4, np.nan]]
CLOSE = [1, np.inf, np.nan, 0]


def transposes(op, m, k, n, batch=()):
    for a, b in product((False, True), repeat=2):
        lhs, rhs = (k + m if a else m + k), (n + k if b else k + n)
        yield Case(op, [batch + lhs, batch + rhs], {"transpose_a": a, "transpose_b": b})


def closeness(a, b, answer, **attrs):
    return Case(
        "_contrib_allclose",
        [a, b],
        attrs,
        grad=False,
        np_shape=True,
        expect=lambda *_: np.uint8(answer),
    )


CASES = [
    *[Case(op, [S], attrs) for op in ("sum", "mean", "prod", "max", "min") for attrs in AXES],
    *[Case(op, [Rand(S, "int32", 1, 4)], {"axis": 2}) for op in ("sum", "mean", "prod", "max")],
    *[Case(op, [NANS], {"axis": 1}) for op in ("nansum", "nanprod")],
    Case("sum", [(300, 500)], {"axis": 0}, atol=1e-4),
    *[Case(op, [(900, 3)], {"axis": axis}, atol=1e-4) for op in ("sum", "max") for axis in (0, 1)],
    Case("sum", [np.array([2**60, 1])]),
    Case("sum", [(2, 0)], {"axis": 1}, expect=lambda x: x.sum(1), np_shape=True),
    Case("max", [[[1, 3, 3]]], {"axis": 1}),
    Case("max", [NANS], {"axis": 0}, grad=False, expect=lambda x: x.max(0)),
    Case("prod", [[[2, 0, 3], [0, 0, 7], [1, 2, 3]]], {"axis": 1}, expect=lambda x: x.prod(1)),
    Case("nanprod", [[[2, 0, np.nan]]], {"axis": 1}, expect=lambda x: np.nanprod(x, 1)),
    *[Case("norm", [S], {"ord": order, **attrs}) for order in (1, 2) for attrs in AXES[:3]],
    Case(
        "norm",
        [S],
        {"axis": 1, "out_dtype": "float64"},
        expect=lambda x: np.linalg.norm(x.astype("float64"), axis=1),
    ),
    *[Case(op, [S], {"axis": axis}) for op in ("argmax", "argmin") for axis in (None, 1, -1)],
    Case("argmax", [Rand((5, 30), "int32")], {"axis": 1, "keepdims": True}),
    Case("argmax_channel", [S], grad=False),
    Case("shape_array", [S], grad=False),
    Case("size_array", [S], grad=False),
    Case("_histogram", [(200,)], {"bin_cnt": 7, "range": (-0.5, 0.9)}, grad=False),
    Case(
        "_histogram",
        [[0, 1, 1.5, 4, 5, np.nan], [0, 1, 4]],
        grad=False,
        expect=lambda _, bins: [np.array([1, 3]), bins],
    ),
    closeness(CLOSE, [1 + 5e-6, np.inf, np.nan, 5e-9], 1),
    closeness(CLOSE, CLOSE, 0, equal_nan=False),
    closeness([1, 1], [1, 1.001], 0),
    closeness([1], [np.inf], 0),
    *transposes("dot", (2,), (3,), (4,)),
    *transposes("dot", (2, 5), (3,), (4, 2)),
    *transposes("batch_dot", (2,), (3,), (4,), batch=(2, 5)),
    Case("dot", [(3,), (3,)]),
    Case("dot", [(2, 3), (3,)]),
    Case("dot", [Rand((3,), "float64"), Rand((3, 2), "float64")]),
    Case("dot", [(2, 0), (0, 3)], expect=np.dot, np_shape=True),
    Case("batch_dot", [(9, 40, 50), (9, 50, 60)]),
]

REFUSED = [
    (Case("sum", [S], {"axis": 3}), "axis"),
    (Case("sum", [S], {"axis": (0, -3)}), "twice"),
    (Case("max", [(2, 0)], np_shape=True), "empty"),
    (Case("argmin", [(2, 0)], {"axis": 1}, np_shape=True), "empty"),
    (Case("norm", [S], {"ord": 3}), "ord"),
    (Case("_histogram", [S], {"bin_cnt": 3}), "range"),
    (Case("_histogram", [S, [2, 1]]), "bins"),
    (Case("dot", [(2, 3), (2, 3)]), "rhs"),
    (Case("batch_dot", [S, (3, 4, 2)]), "rhs"),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_case(case):
    check(case)


@pytest.mark.parametrize(("case", "cause"), REFUSED, ids=str)
def test_refused(case, cause):
    check_refused(case, case.op, cause)
