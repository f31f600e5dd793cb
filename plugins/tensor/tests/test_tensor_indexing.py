import numpy as np
import pytest

from support import Case, Rand, check, check_refused

S = (2, 3, 4)
STRAY = Rand((2, 4), low=-5, high=8, whole=True)
PAIRS = np.array([[1, 0, 1], [2, 0, -2]], "int32")

CASES = [
    *[
        Case("take", [S, STRAY], {"axis": axis, "mode": mode}, grad=[0])
        for axis, mode in [(0, "clip"), (1, "wrap"), (-1, "clip")]
    ],
    Case("take", [(50, 700), Rand((90,), "int64", 0, 50)], {"mode": "raise"}),
    Case("take", [Rand(S, "int8"), [1, 1]], grad=False),
    Case("take", [S, np.zeros(0, "int32")], expect=lambda x, i: x[i], np_shape=True),
    Case("pick", [S, STRAY], {"axis": 1}, grad=[0]),
    Case("pick", [S, STRAY], {"axis": 1, "mode": "wrap", "keepdims": True}, grad=[0]),
    Case("pick", [S, Rand((2, 3, 1), "int32", 0, 4)]),
    Case("pick", [(700, 3, 13), Rand((700, 13), "int32", 0, 3)], {"axis": 1}),
    Case("pick", [(4,), np.array([2], "int32")]),
    Case("batch_take", [(3, 4), np.array([3, -1, 7], "int32")], grad=False),
    Case("gather_nd", [S, np.array([[1, 0, 1], [2, 0, 2]], "int32")]),
    Case("gather_nd", [S, PAIRS], expect=lambda x, i: x[tuple(i)]),
    Case("gather_nd", [S, Rand((3, 2, 2), "int64", 0, 2)]),
    Case("scatter_nd", [(3, 4), np.abs(PAIRS) - np.array([0, 0, 1], "int32")], {"shape": S}),
    Case(
        "_scatter_set_nd", [S, (3, 4), PAIRS], {"shape": S}, grad=False, expect=lambda *x: put(*x)
    ),
    Case(
        "fill_element_0index",
        [(3, 4), (3,), [3, 0, 1]],
        grad=False,
        expect=lambda x, values, columns: put(x, values, [range(3), columns.astype(int)]),
    ),
    Case("one_hot", [STRAY], {"depth": 4}),
    Case("one_hot", [PAIRS], {"depth": 3, "on_value": 7, "off_value": -1, "dtype": "int8"}),
    Case(
        "_onehot_encode",
        [[2, 0], (2, 3)],
        grad=False,
        expect=lambda *_: np.eye(3, dtype="float32")[[2, 0]],
    ),
    Case("_ravel_multi_index", [[[1, 0, 1], [2, 0, 1]]], {"shape": (2, 3)}),
    Case("_unravel_index", [np.array([23, 0, 7])], {"shape": S}),
    Case("_unravel_index", [[23, 0, 7]], {"shape": (-1, 4)}),
    *[
        Case("topk", [S], {"axis": axis, "k": 2, "ret_typ": returns, "is_ascend": ascend})
        for axis, returns, ascend in [
            (-1, "indices", False),
            (1, "value", True),
            (1, "both", False),
            (1, "mask", False),
            (None, "value", False),
            (None, "mask", True),
        ]
    ],
    Case("sort", [(40_000,)], grad=False),
    Case("sort", [Rand((40_000,), "float64")], {"is_ascend": False}, grad=False),
    Case("topk", [S], {"k": 0, "dtype": "int32"}, grad=False),
    *[Case("sort", [S], {"axis": axis, "is_ascend": axis == 0}) for axis in (0, -1, None)],
    Case(
        "argsort",
        [Rand((5, 40), "int32")],
        {"is_ascend": False, "dtype": "int64"},
        expect=lambda x: np.argsort(-x, kind="stable"),
    ),
    Case("argsort", [S], {"axis": 1}),
    Case("sort", [[2, np.nan, -np.inf, 1]], expect=np.sort, grad=False),
]

REFUSED = [
    (Case("take", [S, [2]], {"mode": "raise"}), "indices"),
    (Case("take", [S, [0]], {"axis": 3}), "axis"),
    (Case("take", [(0, 2), [0]], np_shape=True), "indices"),
    (Case("pick", [S, (2, 2)]), "index"),
    (Case("gather_nd", [S, [[-3]]]), "indices"),
    (Case("gather_nd", [(2,), PAIRS]), "indices"),
    (Case("scatter_nd", [(1,), [[1e8]]], {"shape": (3,)}), "indices"),
    (Case("scatter_nd", [(2,), [[0]]], {"shape": (3,)}), "data"),
    (Case("fill_element_0index", [(1, 2), (1,), [2]]), "out of range"),
    (Case("_ravel_multi_index", [[[1], [3]]], {"shape": (2, 3)}), "outside"),
    (Case("_unravel_index", [[6]], {"shape": (2, 3)}), "outside"),
    (Case("_unravel_index", [[0]], {"shape": (2, 0)}), "shape"),
    (Case("topk", [S], {"k": 5}), "k is 5"),
    (Case("argsort", [(300,)], {"dtype": "uint8"}), "dtype"),
]


def put(array, values, indices):
    result = array.copy()
    result[tuple(indices)] = values
    return result


@pytest.mark.parametrize("case", CASES, ids=str)
def test_case(case):
    check(case)


@pytest.mark.parametrize(("case", "cause"), REFUSED, ids=str)
def test_refused(case, cause):
    check_refused(case, case.op, cause)
