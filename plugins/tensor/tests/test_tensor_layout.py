import mxnet as mx
import numpy as np
import pytest

from support import Case, Rand, check, check_refused

S = (2, 3, 4)
IMAGES = (2, 2, 4, 6)
PADS = (0, 0, 0, 0, 1, 3, 2, 0)
PART = {"begin": (None, 2), "end": (None, None), "step": (1, -2)}


def numpy_case(op, inputs, attrs, expect, **options):
    return Case(op, inputs, attrs, expect=expect, np_shape=True, **options)


CASES = [
    *[
        Case("Reshape", [S], {"shape": shape, "reverse": reverse})
        for shape, reverse in [
            ((4, 6), False),
            ((0, -1), False),
            ((0, -1), True),
            ((-3, -2), False),
            ((0, 0, -4, -1, 2), False),
        ]
    ],
    Case("Reshape", [S], {"target_shape": (7, 0, 2), "keep_highest": True}),
    Case("Flatten", [S]),
    Case("Flatten", [(3,)]),
    *[Case("expand_dims", [S], {"axis": axis}) for axis in (0, -1)],
    *[Case("squeeze", [(1, 3, 1)], attrs) for attrs in ({}, {"axis": -1})],
    Case("squeeze", [(1, 1)]),
    Case("reshape_like", [S, (6, 4)]),
    Case("reshape_like", [(6, 4), (5, 2, 3)], {"lhs_end": -1, "rhs_begin": 1}),
    Case("transpose", [S]),
    Case("transpose", [Rand(S, "uint8")], {"axes": (1, 2, 0)}),
    Case("transpose", [(70, 3, 450)], {"axes": (2, 0, 1)}),
    Case("transpose", [(300, 5, 3)], {"axes": (2, 0, 1)}),
    Case("transpose", [(70, 33)]),
    Case("SwapAxis", [S], {"dim1": 0, "dim2": -1}),
    Case("depth_to_space", [(2, 8, 2, 3)], {"block_size": 2}),
    Case("space_to_depth", [IMAGES], {"block_size": 2}),
    Case("slice", [S], PART),
    Case("slice", [Rand(S, "float64")], {"begin": (-1, 0, 1), "end": (9, -1, 3)}),
    Case("slice_axis", [S], {"axis": -1, "begin": -3, "end": None}),
    Case("slice_axis", [S], {"axis": 1, "begin": 0, "end": -1}),
    Case("slice_like", [S, (1, 2, 2)]),
    Case("slice_like", [S, (1, 2)], {"axes": (1,)}),
    Case("reverse", [S], {"axis": (0, 2)}),
    Case("Crop", [IMAGES], {"offset": (1, 2), "h_w": (2, 3)}),
    Case("Crop", [IMAGES, (1, 1, 3, 2)], {"center_crop": True}),
    Case("_slice_assign", [S, (2, 2, 4)], PART, grad=False),
    Case("_slice_assign_scalar", [Rand(S, "float16")], {"scalar": 1.5, **PART}, grad=False),
    Case("broadcast_to", [(2, 1, 1)], {"shape": (0, 3, 4)}),
    Case("broadcast_axis", [(1, 3, 1)], {"axis": (0, 2), "size": (2, 4)}),
    Case("broadcast_like", [(1, 3, 1), S]),
    Case("broadcast_like", [(1, 5), S], {"lhs_axes": (0,), "rhs_axes": (-1,)}),
    Case("repeat", [S], {"repeats": 2}),
    Case("repeat", [S], {"repeats": 3, "axis": -2}),
    *[Case("tile", [(2, 3)], {"reps": reps}) for reps in ((2,), (2, 1, 3))],
    *[Case("diag", [shape], {"k": k}) for shape in ((3,), (3, 5)) for k in (-1, 2)],
    Case("diag", [S], {"k": 1, "axis1": 2, "axis2": 0}),
    Case("Pad", [IMAGES], {"mode": "constant", "pad_width": PADS, "constant_value": 2}),
    *[Case("Pad", [IMAGES], {"mode": mode, "pad_width": PADS}) for mode in ("edge", "reflect")],
    # With an input unknown, stock infers an output as long as the known inputs alone.
    Case("Concat", [S, (2, 1, 4), S], expect=lambda *x: np.concatenate(x, 1)),
    Case("Concat", [S, (2, 3, 1)], {"dim": -1}, grad=[1], expect=lambda *x: np.concatenate(x, -1)),
    Case("Concat", [S], {"dim": 0}),
    # Large enough for several tasks.
    Case("Concat", [(90, 700), (90, 1), (90, 60)], grad=False, expect=lambda *x: np.hstack(x)),
    Case("SliceChannel", [(90, 750)], {"num_outputs": 3}),
    *[Case("stack", [S, S], {"axis": axis}) for axis in (0, 2, -1)],
    Case("SliceChannel", [S], {"num_outputs": 2, "axis": -1}),
    Case("SliceChannel", [S], {"num_outputs": 3, "squeeze_axis": True}),
    Case("SliceChannel", [S], {"num_outputs": 1}),
    Case("_split_v2", [S], {"indices": (0, 1, 2), "axis": 2}),
    Case("_split_v2", [S], {"indices": (), "sections": 3, "axis": 2}),
    numpy_case("transpose", [(2, 0, 3)], {}, np.transpose),
    numpy_case("transpose", [()], {}, np.transpose),
    numpy_case("expand_dims", [()], {"axis": 0}, lambda x: x[None]),
    numpy_case("Reshape", [(1,)], {"shape": ()}, lambda x: x[0]),
    numpy_case("Reshape", [(2, 0)], {"shape": (-1, 4)}, lambda x: x.reshape(0, 4)),
    numpy_case("slice", [S], {"begin": (2,), "end": (1,)}, lambda x: x[2:1]),
    numpy_case("tile", [S], {"reps": (0, 2)}, lambda x: np.tile(x, (0, 2))),
    numpy_case("Concat", [(2, 0), (2, 3)], {}, lambda *x: np.concatenate(x, 1)),
    numpy_case("Concat", [(3, 0), (3, 30_000), (3, 0)], {}, lambda *x: np.hstack(x), grad=False),
    numpy_case("stack", [(), ()], {}, lambda *x: np.stack(x)),
    numpy_case("_split_v2", [S], {"indices": (0, 1, 1, 9)}, lambda x: np.split(x, (1, 1, 9), 1)),
    numpy_case(
        "Pad",
        [(3, 2)],
        {"mode": "reflect", "pad_width": (2, 1, 0, 1)},
        lambda x: np.pad(x, ((2, 1), (0, 1)), "reflect"),
    ),
]

REFUSED = [
    (Case("Reshape", [S], {"shape": (5, 5)}), "shape"),
    (Case("Reshape", [S], {"shape": (2, 2)}), "shape"),
    (Case("Reshape", [S], {"shape": (-4, 0, -1, -2)}), "-4"),
    (Case("Reshape", [S], {"shape": (2**62 + 6, 4)}), "shape"),
    (Case("reshape_like", [S, (5,)]), "shape"),
    (Case("expand_dims", [S], {"axis": 4}), "axis"),
    (Case("squeeze", [S], {"axis": 0}), "axis"),
    (Case("transpose", [S], {"axes": (0, 1, 1)}), "twice"),
    (Case("depth_to_space", [IMAGES], {"block_size": 2}), "block_size"),
    (Case("slice", [S], {"begin": (0,), "end": (1,), "step": (0,)}), "step"),
    (Case("slice_axis", [S], {"axis": 0, "begin": 0, "end": 3}), "end"),
    (Case("slice_like", [S, (3, 3, 3)]), "shape_like"),
    (Case("Crop", [IMAGES], {"offset": (3, 0), "h_w": (2, 2)}), "offset"),
    (Case("_slice_assign", [S, S], PART), "rhs"),
    (Case("broadcast_to", [S], {"shape": (4, 3, 4)}), "broadcast"),
    (Case("broadcast_axis", [S], {"axis": (5,), "size": (2,)}), "axis"),
    (Case("tile", [S], {"reps": (-1,)}), "reps"),
    (Case("diag", [(2, 2)], {"k": 3}), "diagonal"),
    (Case("Pad", [(2,)], {"mode": "reflect", "pad_width": (2, 0)}), "pad_width"),
    (Case("Concat", [S, (3, 3, 4)]), "arg1"),
    (Case("SliceChannel", [S], {"num_outputs": 2}), "num_outputs"),
    (Case("_split_v2", [S], {"indices": (0, 2, 1)}), "indices"),
]

# A result, what is known of the input x and of the result, and what x must then be. 0 is unknown.
INFERRED_BACKWARDS = [
    (lambda x: mx.sym.reshape(x, shape=(0, -1)), (2, 0, 4), (2, 12), S),
    (lambda x: mx.sym.Flatten(x), (0, 3, 4), (2, 12), S),
    (lambda x: mx.sym.transpose(x, axes=(1, 2, 0)), (), (3, 4, 2), S),
    (lambda x: mx.sym.expand_dims(x, axis=1), (), (2, 1, 3, 4), S),
    (lambda x: mx.sym.concat(x, mx.sym.ones((2, 2, 4))), (), (2, 5, 4), S),
    (lambda x: mx.sym.stack(x, x, axis=1), (0, 3, 0), (2, 2, 3, 4), S),
    (lambda x: mx.sym.split(x, 3, squeeze_axis=True)[1], (0, 0, 4), (2, 4), S),
    (lambda x: mx.sym.sum(x, axis=1), (0, 3, 0), (2, 4), S),
    (lambda x: mx.sym.dot(x, mx.sym.ones((4, 5))), (0, 0, 0), (2, 3, 5), S),
    (lambda x: mx.sym.batch_dot(x, mx.sym.ones((2, 4, 5))), (0, 0, 0), (2, 3, 5), S),
    (lambda x: mx.sym.where(x, x, x), (0, 3, 0), S, S),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_case(case):
    check(case)


@pytest.mark.parametrize(("case", "cause"), REFUSED, ids=str)
def test_refused(case, cause):
    check_refused(case, case.op, cause)


@pytest.mark.parametrize(("function", "partial", "result", "expected"), INFERRED_BACKWARDS)
def test_shapes_flow_from_the_result(function, partial, result, expected):
    symbol = function(mx.sym.var("x", shape=partial)) + mx.sym.var("y", shape=result)
    assert symbol.infer_shape()[0][0] == expected


@pytest.mark.parametrize(
    ("key", "source"),
    [
        (np.s_[::-1], np.s_[:]),
        (np.s_[1:], np.s_[:-1]),
        (np.s_[:, 1::2], np.s_[:, :2]),
        (np.s_[[2, -3], 1:], np.s_[:2, :3]),
        (np.s_[[2, 0, 1]], np.s_[:]),
    ],
)
def test_assignment_from_the_same_array_reads_first(key, source):
    expected = np.arange(12, dtype="float32").reshape(3, 4)
    array = mx.nd.array(expected)
    array[key] = array[source]
    expected[key] = expected[source].copy()
    np.testing.assert_array_equal(array.asnumpy(), expected)
