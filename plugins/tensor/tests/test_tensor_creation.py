import mxnet as mx
import numpy as np
import pytest

from support import Case, check, check_refused

TESTED_OTHERWISE = ["_set_value"]
CASES = [
    Case("_zeros", attrs={"shape": (2, 3)}),
    Case("_zeros", attrs={"shape": (2, 0)}, np_shape=True),
    Case("_ones", attrs={"shape": (2,), "dtype": "int8"}),
    Case("_ones", attrs={"shape": ()}, np_shape=True),
    Case("_full", attrs={"shape": (2, 3), "value": 1.5, "dtype": "float16"}),
    Case("_zeros_without_dtype", attrs={"shape": (2,), "dtype": 1}),
    Case("_arange", attrs={"start": 5}),
    Case("_arange", attrs={"start": 2, "stop": -1, "step": -0.7, "repeat": 2}),
    Case("_arange", attrs={"start": 2**53, "stop": 2**53 + 8, "step": 3, "dtype": "int64"}),
    Case("_linspace", attrs={"start": 1, "stop": 3, "num": 7}),
    Case("_linspace", attrs={"start": 1, "stop": 3, "num": 4, "endpoint": False}),
    Case("_linspace", attrs={"start": 1, "stop": 3, "num": 1}),
    Case("_eye", attrs={"N": 3}),
    *[Case("_eye", attrs={"N": 3, "M": 4, "k": k, "dtype": "int32"}) for k in (-1, 2, 9)],
]

REFUSED = [
    (Case("_zeros", attrs={"shape": (-2,)}), "shape"),
    (Case("_zeros", attrs={"shape": (2, 0)}), "shape"),
    (Case("_arange", attrs={"start": 0, "stop": 1, "step": 0}), "step"),
    (Case("_arange", attrs={"start": 0, "stop": "inf"}), "stop"),
    (Case("_linspace", attrs={"start": 0, "stop": 1, "num": -1}), "num"),
    (Case("_eye", attrs={"N": -1}), "parameter N"),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_case(case):
    check(case)


@pytest.mark.parametrize(("case", "cause"), REFUSED, ids=str)
def test_refused(case, cause):
    check_refused(case, case.op, cause)


def test_set_value_fills_its_output():
    array = mx.nd.zeros((2, 3), dtype="int32")
    mx.nd._internal._set_value(7, out=array)
    np.testing.assert_array_equal(array.asnumpy(), np.full((2, 3), 7))


def test_open_shapes_follow_from_their_use():
    total = mx.sym.var("x") + mx.sym.arange(2, infer_range=True) + mx.sym.ones((0,))
    np.testing.assert_array_equal(total.eval(x=mx.nd.zeros(3))[0].asnumpy(), [3, 4, 5])
