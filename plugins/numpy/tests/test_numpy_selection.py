"""mx.np's operators for masks and distinct values, and its questions about whole arrays."""

from functools import partial

import mxnet as mx
import numpy as np
import pytest

import support
from support import Rand, check, check_refused

Case = partial(support.Case, np_shape=True)
# `check` would ask a symbol for the shapes of the results.
Dynamic = partial(Case, graph=False)
MASK = np.array([[True, False, True], [False, True, False]])
REPEATS = Rand((6, 2), high=2, whole=True)
EXTRAS = {"return_index": True, "return_inverse": True, "return_counts": True}


def unique(data, **attrs):
    """The inverse is flat, as it was before NumPy 2."""
    result = np.unique(data, **attrs)
    return (result[0], *(part.reshape(-1) for part in result[1:])) if attrs else result


def assigned(shape, value, start_axis=0, mask=MASK):
    def expect(data, mask, new=value):
        result = data.copy()
        result[(slice(None),) * start_axis + (mask,)] = new
        return result

    attrs = {"start_axis": start_axis}
    if isinstance(value, tuple):
        return Case("_npi_boolean_mask_assign_tensor", [shape, mask, value], attrs, expect=expect)
    attrs["value"] = value
    return Case("_npi_boolean_mask_assign_scalar", [shape, mask], attrs, expect=expect)


CASES = [
    Dynamic("_contrib_boolean_mask", [(3, 2), [0.5, 0, 2]], grad=[0], np_shape=False),
    Dynamic("_npi_boolean_mask", [(3, 2), np.zeros(3, bool)], expect=lambda x, mask: x[mask]),
    Dynamic("_npi_boolean_mask", [(2, 3), MASK[0]], {"axis": -1}, expect=lambda x, m: x[:, m]),
    *(
        Dynamic("_npx_nonzero", [data], grad=False)
        for data in (MASK, np.float32(2), (2, 0), Rand((3, 4, 5), high=2, whole=True))
    ),
    assigned((2, 3), 7),
    assigned((2, 2, 3, 2), -1, start_axis=1),
    assigned((2, 3), (3,)),
    assigned((2, 3), ()),
    assigned((2, 3, 2), (2,)),
    assigned((2, 2, 3, 2), (3, 1), start_axis=1),
    assigned((2, 3), (0, 3), mask=np.zeros(2, bool)),
    assigned((), (1,), mask=np.array(True)),
    Dynamic("_npi_unique", [REPEATS], grad=False),
    Dynamic("_npi_unique", [Rand((9,), "int8", -3, 3)], {"return_counts": True}),
    *(
        Dynamic("_npi_unique", [data], attrs, grad=False, expect=partial(unique, **attrs))
        for data, attrs in [
            (REPEATS, EXTRAS | {"axis": 0}),
            (Rand((2, 7), "bool"), EXTRAS | {"axis": -1}),
            ([np.nan, 0.0, -1, np.nan, -0.0], EXTRAS),
            ((2, 0), EXTRAS),
            (np.array([2**60 + 1, 2**60]), {}),
        ]
    ),
    Dynamic("_npi_bincount", [Rand((20,), "int32")], {"minlength": 3}),
    Dynamic("_npi_bincount", [np.array([], "int64")], {"minlength": 3}),
    Dynamic("_npi_bincount", [np.full(300, 255, "uint8")], expect=np.bincount),
    Dynamic(
        "_npi_bincount",
        [Rand((9,), "int64", high=4), Rand((9,), "float64")],
        {"has_weights": True},
        expect=np.bincount,
    ),
    Case("_npx_constraint_check", [np.ones((2, 2), bool)]),
    Case("_npi_share_memory", [(2,), (2,)], grad=False, expect=np.shares_memory),
]

REFUSALS = [
    (Case("_contrib_boolean_mask", [(3, 2), (2,)]), "index"),
    (Case("_contrib_boolean_mask", [(), (1,)]), "axis"),
    (Case("_npi_boolean_mask_assign_scalar", [(2, 4), MASK], {"value": 1}), "mask"),
    (
        Case("_npi_boolean_mask_assign_scalar", [(2, 3), MASK], {"value": 1, "start_axis": 1}),
        "mask",
    ),
    (Case("_npi_boolean_mask_assign_tensor", [(2, 3), MASK, (2,)]), "selects 3"),
    (Case("_npi_boolean_mask_assign_tensor", [(2, 3, 2), MASK, (3, 3)]), "value"),
    (Case("_npi_unique", [(2,)], {"axis": 1}), "axis 1"),
    (Case("_npi_bincount", [np.array([1, -1])]), "-1"),
    (Case("_npi_bincount", [[1.5]]), "integer"),
    (Case("_npi_bincount", [np.array([2**62])]), "large"),
    (Case("_npi_bincount", [np.array([1, 2]), (3,)], {"has_weights": True}), "weights"),
    (Case("_npx_constraint_check", [MASK], {"msg": "not all set"}), "not all set"),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_case(case):
    check(case)


@pytest.mark.parametrize(("case", "cause"), REFUSALS, ids=str)
def test_refusal(case, cause):
    check_refused(case, cause)


@mx.util.use_np
def test_a_hybridized_block_follows_the_data_from_call_to_call():
    class Block(mx.gluon.HybridBlock):
        def hybrid_forward(self, F, x):
            positive = F.np._internal.boolean_mask(x, x > 0)
            places = F.npx.nonzero(positive > 1).reshape(-1)
            return F.np.delete(positive, places).sum() * 2, F.np.unique(x)

    block = Block()
    block.hybridize()
    for numbers in np.float32([[0.5, -1, 2, 0.5], [-1, -2, 3, 4], [1, 1, 1, 0.25]]):
        x, kept = mx.np.array(numbers), (numbers > 0) & (numbers <= 1)
        x.attach_grad()
        with mx.autograd.record():
            total, distinct = block(x)
        total.backward()
        assert total.item() == 2 * numbers[kept].sum()
        np.testing.assert_array_equal(distinct.asnumpy(), np.unique(numbers))
        np.testing.assert_array_equal(x.grad.asnumpy(), 2 * kept)


@mx.util.use_np
def test_a_mask_assigns_in_place_even_from_the_array_itself():
    x = mx.np.arange(6)
    tail = x[3:]
    x[x > 1] = x[:4]
    assert tail.tolist() == [1, 2, 3]
    flags = x > 1
    flags[flags] = False
    assert not flags.any()


@mx.util.use_np
def test_views_share_memory_where_they_overlap():
    x = mx.np.arange(6)
    assert mx.np.shares_memory(x[:3], x[2:])
    assert not mx.np.shares_memory(x[:3], x[3:])
    assert not mx.np.shares_memory(x, x.reshape(2, 3).T.T)
