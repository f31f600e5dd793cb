"""mx.np's operators that move elements."""

from functools import partial

import numpy as np
import pytest

import support
from support import Rand, check, check_refused

Case = partial(support.Case, np_shape=True)
BLOCK = (2, 3, 4)
MODES = ("constant", "edge", "reflect", "symmetric", "maximum", "minimum")


def like(function, op, inputs, **attrs):
    """A case for an operator whose parameters are those of a NumPy function."""
    return Case(op, inputs, attrs, expect=partial(function, **attrs))


def joined(function, op, inputs, **attrs):
    return Case(op, inputs, attrs, expect=lambda *arrays: function(arrays, **attrs))


def at_slice(*bounds, **attrs):
    return dict(zip(("start", "stop", "step"), bounds, strict=True)) | attrs


def deleted(shape, axis, *bounds):
    expect = partial(np.delete, obj=slice(*bounds), axis=axis)
    return Case("_npi_delete", [shape], at_slice(*bounds, axis=axis), expect=expect)


def inserted(op, inputs, obj, **attrs):
    def expect(data, *rest):
        values = attrs["val"] if "val" in attrs else rest[0]
        return np.insert(data, rest[-1] if obj is None else obj, values, attrs.get("axis"))

    return Case(op, inputs, attrs, expect=expect)


SHAPES = [
    *(Case("_np_reshape", [BLOCK], {"newshape": shape}) for shape in ((4, -1), 24)),
    Case("_np_reshape", [(1, 1)], {"newshape": ()}),
    Case("_np_reshape", [(2, 0)], {"newshape": (0, 5)}),
    *(
        Case("_npx_reshape", [(2, 1, 6)], {"newshape": codes, "reverse": reverse})
        for codes, reverse in [
            ((-2, -3, -1), False),
            ((-5, -6, 2, -1), False),
            ((1, -4, 2), False),
            ((-1, -2), True),
        ]
    ),
    *(Case("_np_squeeze", [(1, 3, 1)], {"axis": axis}) for axis in (None, -1, (0, 2))),
    Case("_np_squeeze", [(1,)]),
    *(
        Case(f"_np_atleast_{n}d", [(), (2,), (2, 3)], expect=getattr(np, f"atleast_{n}d"))
        for n in (1, 2, 3)
    ),
    Case("_np_atleast_2d", [(3,)], grad=False),
    Case("_np_atleast_3d", [(3,)], grad=False),
    *(Case("_npi_broadcast_to", [(3, 1)], {"shape": s}) for s in ((2, 3, 4), (-2, 2))),
    like(np.broadcast_to, "_npi_broadcast_to", [(3, 1)], shape=(0, 3, 1)),
]

ORDER = [
    *(Case("_np_transpose", [BLOCK], {"axes": axes}) for axes in (None, (1, -1, 0))),
    Case("_np_transpose", [(1, 3)]),
    Case("_np_transpose", [()]),
    Case("_np_moveaxis", [BLOCK], {"source": (0, -1), "destination": (1, 0)}),
    *(Case("_npi_flip", [BLOCK], {"axis": axis}) for axis in (None, 1, (0, 2))),
    like(np.flip, "_npi_flip", [Rand((2, 3), "bool")], axis=-1),
    *(like(np.rot90, "_npi_rot90", [BLOCK], k=k, axes=(2, 0)) for k in (-1, 0, 1, 2)),
    Case("_npi_rot90", [(2, 3)], {"k": 2, "axes": (0, 1)}),
    Case("_np_roll", [BLOCK], {"shift": 5}),
    Case("_np_roll", [BLOCK], {"shift": (1, -6), "axis": (0, 2)}),
    like(np.roll, "_np_roll", [BLOCK], shift=1, axis=(1, 1, 0)),
    Case("_np_roll", [(0,)], {"shift": 1}),
]

JOINS = [
    # From the first of several inputs stock infers shapes that need not be true.
    *(Case(f"_npi_{name}", [BLOCK]) for name in ("concatenate", "hstack", "dstack")),
    joined(np.concatenate, "_npi_concatenate", [(2, 3), (0, 3), (1, 3)]),
    joined(np.concatenate, "_npi_concatenate", [(2, 1), (2, 3)], axis=-1),
    joined(np.concatenate, "_npi_concatenate", [(2, 2), (), (3,)], axis=None),
    Case("_npi_stack", [(2, 3), (2, 3)], {"axis": 1}),
    Case("_npi_stack", [(), ()]),
    Case("_npi_vstack", [(2, 3), (1, 3)]),
    Case("_npi_column_stack", [(2, 3), (2, 1)]),
    joined(np.hstack, "_npi_hstack", [(2, 1, 2), (2, 3, 2)]),
    joined(np.dstack, "_npi_dstack", [(2, 1, 2), (2, 1, 3)]),
    joined(np.vstack, "_npi_vstack", [(3,), (2, 3)]),
    joined(np.column_stack, "_npi_column_stack", [(2,), (2, 3), (2,)]),
    joined(np.hstack, "_npi_hstack", [(), (3,)]),
    joined(np.dstack, "_npi_dstack", [(3,), (1, 3), (1, 3, 2)]),
    Case("_npi_hsplit", [(2, 5)], {"indices": (0, 1, 4)}),
    Case("_npi_hsplit", [(4,)], {"indices": (), "sections": 2}),
    Case("_npi_dsplit", [BLOCK], {"indices": (0, 3), "axis": 2}),
]

MATRICES = [
    *(Case("_np_diag", [shape], {"k": k}) for shape in ((3,), (3, 4)) for k in (0, -1, 5)),
    Case("_np_diagflat", [(2, 2)], {"k": 1}),
    like(np.diagonal, "_np_diagonal", [BLOCK], offset=1, axis1=-1, axis2=0),
    Case("_np_diagonal", [BLOCK], {"offset": 1}),
    Case("_np_trace", [BLOCK], {"offset": -1, "axis1": 2, "axis2": 1}),
    Case("_np_trace", [(3, 3)], {"offset": 4}),
    like(np.trace, "_np_trace", [np.eye(3, dtype=bool)]),
    *(Case("_npi_tril", [shape], {"k": k}) for shape, k in ((BLOCK, 0), ((3,), -1), ((3, 2), 1))),
    Case("_npi_tril", [[[1, np.nan], [np.inf, 2]]]),
    Case("_npi_pad", [(2, 3)], {"pad_width": ((1, 0), (2, 3)), "constant_value": 7}),
    *(like(np.pad, "_npi_pad", [(2, 3)], pad_width=((3, 3), (7, 7)), mode=mode) for mode in MODES),
    like(np.pad, "_npi_pad", [(1, 3)], pad_width=(2, 1), mode="reflect"),
    like(np.pad, "_npi_pad", [(0,)], pad_width=((2, 1),)),
    Case(
        "_npi_pad",
        [(3,)],
        {"pad_width": (1, 8), "mode": "symmetric"},
        expect=lambda x: x[[0, 0, 1, 2, 2, 1, 0, 0, 1, 2, 2, 1]],
    ),
]

EDITS = [
    Case("_npi_insert_scalar", [(3,)], {"int_ind": -1, "axis": 0, "val": 5}, grad=False),
    inserted("_npi_insert_scalar", [(3, 2), (2, 3)], 1, int_ind=1, axis=1),
    inserted("_npi_insert_scalar", [(2, 2)], 4, int_ind=4, val=7),
    inserted(
        "_npi_insert_slice", [(2, 5), (3,)], slice(4, None, -2), **at_slice(4, None, -2, axis=1)
    ),
    inserted("_npi_insert_slice", [(3,), (2,)], slice(1, 2), **at_slice(1, 2, 1)),
    inserted("_npi_insert_tensor", [(3, 2), (3, 1), np.array([3, -3, 3])], None, axis=0),
    inserted("_npi_insert_tensor", [(3, 2), (2, 3), np.array(1)], None, axis=1),
    inserted("_npi_insert_tensor", [Rand((3,), "int32"), np.array([1])], None, val=2),
    deleted((2, 9), 1, 1, 8, 3),
    deleted((2, 4), None, None, 1, -2),
    deleted((4, 2), 0, 2, None, -1),
    deleted((3,), 0, 5, 9, 2),
    Case("_npi_delete", [BLOCK], {"int_ind": -2, "axis": 1}, expect=lambda x: x[:, ::2]),
    Case(
        "_npi_delete",
        [(5, 2), np.array([3, -1, 0, 3])],
        {"axis": 0},
        graph=False,
        expect=lambda x, _: x[1:3],
    ),
    Case("_npi_delete", [(5,), np.array([3, 0])], graph=False, expect=np.delete),
]

CASES = SHAPES + ORDER + JOINS + MATRICES + EDITS

REFUSALS = [
    (Case("_np_reshape", [BLOCK], {"newshape": (5, -1)}), "another size"),
    (Case("_np_reshape", [BLOCK], {"newshape": (-1, -1)}), "only one"),
    (Case("_np_reshape", [(0, 2)], {"newshape": (0, -1)}), "any length"),
    (Case("_np_reshape", [BLOCK], {"newshape": 24, "order": "F"}), "order"),
    (Case("_npx_reshape", [BLOCK], {"newshape": (-3, -4)}), "-3"),
    (Case("_npx_reshape", [BLOCK], {"newshape": (-6, 0, -1, -4)}), "split"),
    (Case("_npx_reshape", [BLOCK], {"newshape": (-4, -2)}), "no dimension"),
    (Case("_np_squeeze", [BLOCK], {"axis": 1}), "length 3"),
    (Case("_npi_broadcast_to", [(3,)], {"shape": (2, 2)}), "broadcast"),
    (Case("_npi_broadcast_to", [(3,)], {"shape": (-2, 3)}), "-2"),
    (Case("_np_transpose", [BLOCK], {"axes": (0, 1, 1)}), "twice"),
    (Case("_np_moveaxis", [BLOCK], {"source": 3, "destination": 0}), "source"),
    (Case("_npi_flip", [BLOCK], {"axis": 3}), "axis 3"),
    (Case("_npi_rot90", [BLOCK], {"axes": (0,)}), "2 items"),
    (Case("_np_roll", [BLOCK], {"shift": (1, 2)}), "shift"),
    (Case("_npi_concatenate", [(), ()]), "axis"),
    (Case("_npi_vstack", [(3,), (2, 4)]), "arg1"),
    (Case("_npi_hstack", [(), (2, 4)]), "data1"),
    (Case("_npi_dsplit", [(2, 2)], {"indices": (0,)}), "3 dimensions"),
    (Case("_np_diag", [BLOCK]), "1 or 2"),
    (Case("_np_trace", [(3,)]), "axis 1"),
    (Case("_npi_pad", [(2, 2)], {"pad_width": ((1, -1), (0, 0))}), "pad_width"),
    (Case("_npi_pad", [BLOCK], {"pad_width": ((1, 1), (0, 0))}), "pad_width"),
    (Case("_npi_pad", [(0,)], {"pad_width": (1, 1), "mode": "edge"}), "empty"),
    (Case("_npi_pad", [(2,)], {"pad_width": (2**62, 2**62), "mode": "edge"}), "large"),
    (Case("_npi_insert_scalar", [(3,)], {"int_ind": 4, "val": 0}), "int_ind 4"),
    (Case("_npi_insert_tensor", [(3,), (3,), np.array([0, 1])]), "values"),
    (Case("_npi_delete", [(3,)], {"int_ind": 3}), "int_ind 3"),
    (Case("_npi_delete", [(3,)], {"step": 0}), "step"),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_case(case):
    check(case)


@pytest.mark.parametrize(("case", "cause"), REFUSALS, ids=str)
def test_refusal(case, cause):
    check_refused(case, case.op, cause)


def test_an_insertion_out_of_range_fails_when_it_is_read():
    check_refused(Case("_npi_insert_tensor", [(3,), np.array([0, -4])], {"val": 0}), "obj -4")
