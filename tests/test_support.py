"""The operator check notices what is wrong, and workers outlive failures."""

import os

import mxnet as mx
import numpy as np
import pytest

from support import PLAIN, STOCK, Case, Rand, WorkerCrash, WorkerError, check, remx_with

BATCH_NORM_INPUTS = [(4, 3, 2), (3,), (3,), (3,), Rand((3,), low=0.5)]
RIGHT = [
    Case("relu", [(2, 3)]),
    Case("square", [Rand((3,), "float64")], expect=np.square),
    Case("FullyConnected", [(2, 3), (4, 3), (4,)], {"num_hidden": 4}),
    Case("BatchNorm", BATCH_NORM_INPUTS, {"fix_gamma": False}),
    Case("BatchNorm", BATCH_NORM_INPUTS, {"fix_gamma": False}, train=False),
    Case("stack", [(2, 3), (2, 3)], {"axis": 1}),
    Case("sgd_mom_update", [(3,), (3,), (3,)], {"lr": 0.1, "momentum": 0.9}, grad=False),
    Case("_ones", [], {"shape": (2, 3), "dtype": "int32"}),
]


def square_and_spoil_input(x):
    result = x * x
    x += 1
    return result


WRONG = {
    "value": {"expect": np.abs},
    "dtype": {"expect": lambda x: np.square(x, dtype="float64")},
    "shape": {"expect": lambda x: np.square(x)[None]},
    "gradient": {"expect": np.square, "expect_grad": lambda inputs, heads: heads},
    "mutation": {"expect": square_and_spoil_input},
}


@pytest.mark.parametrize("case", RIGHT, ids=str)
def test_right_case_passes(case):
    check(case)


@pytest.mark.parametrize("fault", WRONG)
def test_wrong_expectation_fails(fault):
    with pytest.raises(AssertionError):
        check(Case("square", [(3,)], **WRONG[fault]))


def test_both_sides_can_be_workers():
    check(RIGHT[0], PLAIN, on=remx_with(REMX_CPU="portable"))


def is_remx():
    return hasattr(mx.base._LIB, "RemxVersion")


def divide(a, b):
    return a / b


def die():
    os._exit(3)


def test_worker_survives_an_error_and_a_crash():
    with pytest.raises(WorkerError, match="ZeroDivisionError"):
        STOCK.call(divide, 1, 0)
    with pytest.raises(WorkerCrash):
        STOCK.call(die)
    assert is_remx()
    assert not STOCK.call(is_remx)
