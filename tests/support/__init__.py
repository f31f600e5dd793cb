"""What the tests share: one check for every operator, and workers on other libraries.

The pytest process runs on remx: `target/release/libmxnet.so`, or the file that `REMX_LIBRARY`
names. Run from the repository root, for example `python -m pytest plugins/nn/tests`.

Operators
---------

    import numpy as np
    import pytest
    from support import Case, Rand, check, check_refused, check_signature

    CASES = [
        Case("relu", [(2, 3)]),                        # a shape: float32 in [-1, 1)
        Case("log", [Rand((4,), "float64", 0.1, 9)]),  # shape, dtype, low, high
        Case("take", [(5, 2), Rand((3,), high=5, whole=True)], {"axis": 0}, grad=[0]),
        Case("sum", [np.array([1, 2], "int32")]),      # an array, used as it is
        Case("sgd_update", [(3,), (3,)], {"lr": 0.1}, grad=False),
        Case("square", [(3,)], expect=np.square),      # NumPy is the reference, not stock
    ]

    @pytest.mark.parametrize("case", CASES, ids=str)
    def test_case(case):
        check(case)

    def test_signature():
        check_signature("take")

    def test_bad_axis():
        check_refused(Case("sum", [(2,)], {"axis": 3}), "sum", "axis")

`check` runs the operator once on the reference, eagerly. On remx it runs it eagerly, through an
executor and through a CachedOp; each without gradients, with `write` and with `add`. All must
agree with the reference on shapes, dtypes, values, the inputs after forward and after backward
(so on mutation), and the gradients under a seeded head gradient. It then compares the symbol:
the names of its arguments, outputs and auxiliary states, and inference from all inputs and from
the first alone. `Case` lists the options. `check(case, PLAIN)` takes our own plain kernels as the
reference, and `check(case, PLAIN, on=remx_with(REMX_CPU="avx2"))` picks the side under test too.

Anything else
-------------

`STOCK`, `PLAIN` and `remx_with(...)` are workers: processes that start at first use, are shared by
all tests, and start again after a crash. `call` takes a function defined at the top level of any
file, with arguments and a result that can be pickled (pass NumPy arrays, not NDArrays).

    def halve(x):
        return (mx.nd.array(x) / 2).asnumpy()

    def test_halve():
        assert_close(halve([1, 3]), STOCK.call(halve, [1, 3]))
"""

from .case import Case, Rand
from .checks import assert_close, check, check_refused, check_signature
from .libraries import REMX_LIBRARY, ROOT, copy_libraries
from .worker import PLAIN, STOCK, Worker, WorkerCrash, WorkerError, remx_with

__all__ = [
    "PLAIN",
    "REMX_LIBRARY",
    "ROOT",
    "STOCK",
    "Case",
    "Rand",
    "Worker",
    "WorkerCrash",
    "WorkerError",
    "assert_close",
    "check",
    "check_refused",
    "check_signature",
    "copy_libraries",
    "remx_with",
]
