"""mx.np gives NumPy's values for integers and mixed types."""

import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import support
from support import REMX_LIBRARY, ROOT, Rand, check, check_refused
from support.programs import run_script

Case = partial(support.Case, np_shape=True)
LONG = 2**60 + 15
STAMPS = np.array([LONG, -5], "int64")
BYTES = np.array([[200, 100, 250], [7, 255, 0]], "uint8")
HALVES = Rand((3, 40), "float16", 100, 101)

# These need none of the package's shims.
CASES = [
    Case("_np_sum", [BYTES], expect=lambda x: x.sum(dtype="int64")),
    Case("_np_prod", [BYTES], {"axis": 1}, expect=lambda x: x.prod(1, "int64")),
    Case("_np_cumsum", [BYTES], expect=lambda x: x.cumsum(dtype="int64")),
    Case("_npi_sqrt", [BYTES], expect=lambda x: np.sqrt(x, dtype="float32")),
    Case("_npi_rint", [[0.5, 1.5, -2.5]], grad=False, expect=np.rint),
    Case(
        "_npi_add_scalar",
        [STAMPS],
        {"scalar": LONG},
        expect=lambda _: np.array([2 * LONG, LONG - 5]),
    ),
    Case("_npi_add_scalar", [BYTES], {"scalar": -300.0}, expect=lambda x: x.astype("int32") - 300),
    Case("_npi_clip", [STAMPS], {"a_min": 0, "a_max": "inf"}, expect=lambda x: x.clip(0)),
    Case("_npi_maximum", [(3,), BYTES], expect=np.maximum),
    Case("_npi_stack", [(2, 3), BYTES], expect=lambda *arrays: np.stack(arrays)),
    Case("_np_dot", [BYTES, (3,)], expect=np.dot),
    Case(
        "_np_repeat", [(2, 3)], {"repeats": [2, 0, 1], "axis": 1}, expect=lambda x: x[:, [0, 0, 2]]
    ),
    Case("_npi_take", [(3,), np.array([-1, 0])], {"mode": "raise"}, expect=np.take),
    Case("_npi_delete", [(3,), np.array([-1])], graph=False, expect=np.delete),
    Case("_npi_var", [HALVES], {"axis": 1}, expect=lambda x: x.var(1, "float64").astype(x.dtype)),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_case(case):
    check(case)


def test_counts_and_positions_must_fit():
    check_refused(Case("_np_repeat", [(3,)], {"repeats": [1, 2]}), "repeats", "2 items")
    check_refused(Case("_npi_delete", [(3,), np.array([3])]), "obj", "out of range")
    check_refused(Case("_npi_take", [(3,), np.array([-4])], {"mode": "raise"}), "-4")


def test_a_negative_power_of_an_integer_is_not_truncated():
    check_refused(Case("_npi_power", [STAMPS, STAMPS]), "power -5")
    check_refused(Case("_npi_rpower_scalar", [STAMPS], {"scalar": 2}), "power -5")
    check(Case("_npi_power_scalar", [np.array([2, 4])], {"scalar": -1}, expect=lambda x: 1 / x))


def test_a_sample_of_the_sweep():
    sweep = [Path(__file__).with_name("numpy_sweep.py"), "--each", "8"]
    env = {"REMX_LIBRARY": str(REMX_LIBRARY), "PYTHONPATH": str(ROOT / "capi/python")}
    subprocess.run([sys.executable, "-m", "remx", "run", *sweep], env=env, check=True)


def test_numpys_rules_hold_outside_numpy_mode():
    script = """
        numbers = mx.np.array([2**31 - 1, 1], dtype="int32")
        assert numbers.cumsum().tolist() == [2**31 - 1, 2**31]
        assert numbers.take(mx.np.array([-1])).tolist() == [1]
        assert mx.nd.cumsum(numbers.as_nd_ndarray()).dtype == np.int32
    """
    run_script(script, with_remx=True)
