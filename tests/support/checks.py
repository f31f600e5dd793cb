"""The comparisons. The package's docstring shows how to use them."""

import dataclasses

import numpy as np
import pytest

from . import expectation, observe
from .worker import STOCK

# (rtol, atol). Stock reads float attributes as float32, which limits float64.
TOLERANCES = {"float16": (1e-2, 1e-2), "float32": (1e-4, 1e-5), "float64": (1e-7, 1e-8)}


def assert_close(got, expected, what="", rtol=None, atol=None):
    """Equal shapes and dtypes, and values within the dtype's tolerance. NaN equals NaN."""
    __tracebackhide__ = True
    got, expected = np.asarray(got), np.asarray(expected)
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype), what
    if expected.dtype.kind != "f":
        np.testing.assert_array_equal(got, expected, err_msg=what)
        return
    usual_rtol, usual_atol = TOLERANCES[expected.dtype.name]
    np.testing.assert_allclose(
        got.astype("float64"),
        expected.astype("float64"),
        rtol=usual_rtol if rtol is None else rtol,
        atol=usual_atol if atol is None else atol,
        err_msg=what,
    )


def check(case, reference=STOCK, on=None):
    """Compare `case` on remx (here, or in the worker `on`) with `reference` or `case.expect`."""
    __tracebackhide__ = True
    ours = on.call if on else _here
    call = call_with_gradients(case, ours)
    if case.expect:
        expected = expectation.from_numpy(case, call)
    else:
        expected = reference.call(observe.run, call)

    moved = _moved_statistics(call, reference)
    ways = ["eager"]
    if case.graph:
        # A CachedOp takes its device from its inputs.
        ways += ["executor", "CachedOp"] if call.arrays else ["executor"]
    for way in ways:
        for req in ("null", "write", "add") if call.wanted else ("null",):
            is_recorded = way == "executor" or req != "null"
            own = {"inputs after forward": moved if is_recorded else call.arrays} if moved else {}
            _compare_run(case, call, ours(observe.run, call, way, req), expected | own, way, req)
    if case.graph:
        _check_inference(case, call, ours, call.arrays + expected["outputs"])
    if case.graph and not case.expect:
        names = reference.call(observe.names, call)
        assert ours(observe.names, call)[: len(names)] == names, case
        _check_partial_inference(case, call, ours, reference.call)


def check_refused(case, *causes):
    """The eager call, or reading its result, raises an error that holds every text in `causes`."""
    __tracebackhide__ = True
    import mxnet as mx

    observe.signature(case.op)  # a misspelt operator must not pass as a refusal
    refusals = (mx.MXNetError, ValueError, IndexError, TypeError, NotImplementedError)
    with pytest.raises(refusals) as caught:
        observe.run(_call_of(case))
    for cause in causes:
        assert str(cause).lower() in str(caught.value).lower()


def check_signature(op):
    """The canonical name and the arguments' names, order and type strings are stock's."""
    __tracebackhide__ = True
    ours, stock = observe.signature(op), STOCK.call(observe.signature, op)
    for part in stock:
        assert ours[part] == stock[part], f"{op}: {part}"


def _here(function, *args):
    return function(*args)


def _call_of(case):
    attrs = dict(case.attrs)
    return observe.Call(case.op, case.arrays(), attrs, case.train, case.np_shape, case.seed)


def call_with_gradients(case, ours=_here):
    call = _call_of(case)
    return dataclasses.replace(call, wanted=_wanted(case, call, ours))


def _moved_statistics(call, reference):
    """A batch norm's inputs after a training step. Stock moves them in its backward pass."""
    if "BatchNorm" not in call.op or not call.train:
        return None
    with_gradient = dataclasses.replace(call, wanted=(0,))
    return reference.call(observe.run, with_gradient)["inputs after backward"]


def _wanted(case, call, ours):
    if case.grad is not True:
        return tuple(case.grad or ())
    auxiliary = ours(observe.auxiliary_positions, call) if case.graph else []
    floats = [i for i, array in enumerate(call.arrays) if array.dtype.kind == "f"]
    return tuple(i for i in floats if i not in auxiliary)


def _compare_run(case, call, seen, expected, way, req):
    __tracebackhide__ = True
    for part in [part for part in seen if part in expected]:
        what = f"{case}: {way}, grad_req {req}: {part}"
        assert len(seen[part]) == len(expected[part]), what
        positions = call.wanted if part == "gradients" else range(len(seen[part]))
        for position, got, want in zip(positions, seen[part], expected[part], strict=True):
            if part == "gradients" and req == "add":
                # Not taken from the reference: stock ignores `add` in several operators.
                want = want + call.gradient_before(position)
            assert_close(got, want, f"{what}[{position}]", case.rtol, case.atol)


def _check_inference(case, call, ours, real):
    __tracebackhide__ = True
    inferred = ours(observe.infer, call, len(call.arrays))
    assert inferred["shapes"] == [array.shape for array in real], f"{case}: infer_shape"
    assert inferred["dtypes"] == [array.dtype.type for array in real], f"{case}: infer_type"


def _check_partial_inference(case, call, ours, theirs):
    """From the first input alone we infer all that the reference does, and may infer more."""
    __tracebackhide__ = True
    if len(call.arrays) < 2:
        return
    got = ours(observe.infer, call, 1)
    expected = theirs(observe.infer_or_none, call, 1)
    if expected is None:
        return
    what = f"{case}: from the first input we infer {got}, the reference {expected}"
    unknown_shape, unknown_size = (None, -1) if call.np_shape else ((), 0)
    for shape, want in zip(got["shapes"], expected["shapes"], strict=True):
        if want != unknown_shape:
            assert shape is not None and len(shape) == len(want), what
            assert all(w in (unknown_size, s) for s, w in zip(shape, want, strict=True)), what
    for dtype, want in zip(got["dtypes"], expected["dtypes"], strict=True):
        assert want in (None, dtype), what
