"""mx.np's functions of single elements, and the operators that make arrays."""

from functools import partial

import numpy as np
import pytest

import support
from support import Rand, check, check_refused

Case = partial(support.Case, np_shape=True)
ODD = np.array([np.nan, np.inf, -np.inf, 0, -1.5], "float32")
POSITIVE = Rand((2, 3), low=0.5, high=3)
INTS = Rand((2, 3), "int32", -20, 20)
FLAGS = Rand((2, 4), "bool")
LARGE = np.array([2**60 + 15, -(2**60) - 25, 25, 35], "int64")

SMOOTH = "absolute negative sign square exp expm1 cbrt degrees radians rint ceil floor trunc fix"
ANGULAR = "sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arctanh"
ARITHMETIC = [
    "add",
    "subtract",
    "multiply",
    "true_divide",
    "mod",
    "power",
    "ldexp",
    "copysign",
    "arctan2",
]
COMPARISONS = ["equal", "not_equal", "greater", "greater_equal", "less", "less_equal"]
INTEGRAL = ["bitwise_and", "bitwise_or", "bitwise_xor", "lcm"]


def cast(function, dtype):
    return lambda *arrays: function(*arrays).astype(dtype)


UNARY = [
    *(Case(f"_npi_{name}", [(2, 3)]) for name in f"{SMOOTH} {ANGULAR}".split()),
    *(
        Case(f"_npi_{name}", [POSITIVE])
        for name in ["reciprocal", "sqrt", "log", "log1p", "log2", "log10"]
    ),
    Case("_npi_arccosh", [Rand((3,), low=1.5, high=3)]),
    *(Case(name, [shape]) for name in ("_npx_relu", "_npx_sigmoid") for shape in ((4,), ())),
    Case("_np_copy", [(2, 0)]),
    Case("_np_copy", [FLAGS]),
    Case("_npi_abs", [INTS]),
    *(
        Case(f"_npi_{name}", [data], grad=False, expect=getattr(np, name))
        for name in ["isnan", "isinf", "isposinf", "isneginf", "isfinite", "logical_not"]
        for data in (ODD, INTS)
    ),
    Case("_npi_bitwise_not", [INTS]),
    *(Case("_npi_bitwise_not", [x], expect=np.invert) for x in (FLAGS, Rand((4,), "uint8"), LARGE)),
    *(Case("_npi_around", [Rand((9,), high=99)], {"decimals": count}) for count in (0, 1, -1)),
    Case("_npi_around", [[0.5, 1.5, -2.5, 3e38]], {"decimals": 99}, grad=False, expect=np.copy),
    Case(
        "_npi_around",
        [LARGE],
        {"decimals": -1},
        expect=lambda x: np.array([round(int(n), -1) for n in x]),
    ),
    Case("_npi_nan_to_num", [ODD]),
    Case("_npi_nan_to_num", [ODD.astype("float16")], {"nan": 2, "posinf": 7}),
    Case("_npi_polyval", [(4,), (2, 3)]),
    Case("_npi_polyval", [(1,), (3,)], expect=np.polyval),
    Case("_npi_polyval", [Rand((3,), "int64"), Rand((2000,), "int64")]),
]

BINARY = [
    *(
        Case(f"_npi_{name}", [POSITIVE, Rand((3,), low=0.5, high=2)])
        for name in [*ARITHMETIC, "hypot"]
    ),
    *(Case(f"_npi_{name}_scalar", [POSITIVE], {"scalar": 1.5}) for name in ARITHMETIC[:-2]),
    *(
        Case(f"_npi_r{name}_scalar", [POSITIVE], {"scalar": 2.5})
        for name in ["subtract", "true_divide", "mod", "power", "ldexp"]
    ),
    Case("_npi_copysign_scalar", [(4,)], {"scalar": -2}, expect=lambda x: np.copysign(x, -2)),
    Case("_npi_rcopysign_scalar", [(4,)], {"scalar": 2}, expect=lambda x: np.copysign(2, x)),
    Case("_npi_arctan2_scalar", [(4,)], {"scalar": 2}, expect=lambda x: np.arctan2(x, 2)),
    Case("_npi_rarctan2_scalar", [(4,)], {"scalar": 2}, expect=lambda x: np.arctan2(2, x)),
    Case("_npi_add", [(), (2, 0)], expect=np.add),
    Case("_npi_add", [FLAGS, FLAGS], expect=np.add),
    Case("_npi_add", [Rand((3,), "int8"), Rand((3,), "uint8")], expect=cast(np.add, "int32")),
    Case("_npi_add", [LARGE, Rand((4,), "int32")], expect=np.add),
    Case("_npi_multiply", [FLAGS, (4,)], expect=np.multiply),
    Case(
        "_npi_multiply",
        [INTS, Rand((3,), "float16")],
        grad=False,
        expect=cast(np.multiply, "float32"),
    ),
    Case("_npi_subtract", [(2, 1), Rand((3,), "float64")], expect=np.subtract),
    Case("_npi_true_divide", [INTS, Rand((3,), "int32", 1, 9)]),
    Case("_npi_true_divide", [Rand((5,), "int8"), Rand((5,), "int8", 1, 9)]),
    Case("_npi_true_divide_scalar", [INTS], {"scalar": 4}),
    Case("_npi_mod", [INTS, np.array([3, -4, 0], "int32")]),
    Case("_npi_mod", [[1, 2], [0, -3]], grad=False, expect=lambda *_: np.float32([np.nan, -1])),
    Case("_npi_copysign", [[1, -2, 3], [-0.0, 0.0, -np.inf]], grad=False, expect=np.copysign),
    Case("_npi_ldexp", [INTS, Rand((3,), "int32", -3, 4)], expect=cast(np.ldexp, "float32")),
    Case("_npi_hypot", [INTS, INTS], expect=cast(np.hypot, "float32")),
    Case("_npi_add_scalar", [FLAGS], {"scalar": 2}),
    Case("_npi_add_scalar", [INTS], {"scalar": 2, "is_int": False}),
    Case("_npi_add_scalar", [LARGE], {"scalar": 1.0}, expect=lambda x: x + 1),
    Case("_npi_multiply_scalar", [INTS], {"scalar": 0.5}, expect=lambda x: x * 0.5),
    *(Case(f"_npi_{name}", [Rand((2, 9), high=3, whole=True), [1]]) for name in COMPARISONS),
    *(Case(f"_npi_{name}_scalar", [[0, 1, 2]], {"scalar": 1}) for name in COMPARISONS),
    Case("_npi_less", [INTS, (3,)], grad=False, expect=np.less),
    Case("_npi_less_scalar", [np.array([1, 2])], {"scalar": 1.5}, expect=lambda x: x < 1.5),
    *(Case("_npi_equal_scalar", [np.array([0.1, 1], t)], {"scalar": 0.1}) for t in ("f2", "f4")),
    *(Case(f"_npi_{name}", [INTS, Rand((3,), "int32", -9, 9)]) for name in INTEGRAL),
    *(Case(f"_npi_{name}_scalar", [INTS], {"scalar": 6.0}) for name in INTEGRAL),
    *(
        Case(f"_npi_{name}", [FLAGS, Rand((4,), "bool")], expect=getattr(np, name))
        for name in INTEGRAL[:3]
    ),
    Case("_npi_bitwise_or", [np.array([[6]]), Rand((600,), "int32")], expect=np.bitwise_or),
    Case("_npi_bitwise_and", [np.array(6), Rand((0,), "int64")], expect=np.bitwise_and),
    Case("_npi_bitwise_xor", [LARGE, Rand((5000, 1), "uint8")], expect=np.bitwise_xor),
    Case("_npi_where", [Rand((2, 1, 4), "bool"), (3, 1), (4,)], expect=np.where),
    Case("_npi_where", [[0, 0.5, 0, 1], LARGE, -LARGE], grad=False, expect=np.where),
    Case("_npi_where_lscalar", [FLAGS, (4,)], {"scalar": 2}, grad=False),
    Case("_npi_where_lscalar", [FLAGS, (4,)], expect=lambda flags, x: np.where(flags, 0, x)),
    Case("_npi_where_rscalar", [FLAGS, (2, 1)], {"scalar": 2}),
    Case(
        "_npi_where_rscalar",
        [Rand((3,), "bool"), INTS],
        {"scalar": 0.5},
        expect=lambda flags, x: np.where(flags, x, 0.5),
    ),
    Case("_npi_where_scalar2", [[0, 2, 0]], {"x": 3, "y": -1}),
]

CREATION = [
    *(
        Case(name, [], {"shape": shape, "dtype": dtype})
        for name in ("_npi_zeros", "_npi_ones")
        for shape, dtype in (((), "float32"), ((2, 0), "int8"), ((3,), "bool"))
    ),
    Case("_npi_arange", [], {"start": 1, "stop": 4, "step": 0.5}),
    Case("_npi_arange", [], {"start": 3, "stop": 1, "dtype": "int64"}),
    Case("_npi_logspace", [], {"start": 0, "stop": 3, "num": 4, "dtype": "int32"}),
    Case("_npi_logspace", [], {"start": -1, "stop": 2, "num": 5, "endpoint": False, "base": 2}),
    *(Case("_npi_eye", [], {"N": 3, "M": m, "k": k}) for m, k in ((None, 0), (4, 1), (0, -1))),
    *(Case("_npi_identity", [], {"shape": (n, n), "dtype": "int32"}) for n in (0, 3)),
    *(Case("_npi_indices", [], {"dimensions": grid}) for grid in ((2, 3), (4,), (2, 0, 1))),
    *(
        Case(f"_npi_{name}", [], {"M": points})
        for name in ("hanning", "hamming", "blackman")
        for points in (-1, 1, 6)
    ),
    Case("_npi_full_like", [(2, 3)], {"fill_value": 2.5}),
    Case("_npi_full_like", [INTS], {"fill_value": 1, "dtype": "bool"}),
    Case("_npi_diag_indices_from", [(2, 2, 2)], grad=False),
]

CASES = UNARY + BINARY + CREATION

REFUSALS = [
    (Case("_npi_add", [(2,), (3,)]), "broadcast"),
    (Case("_npi_subtract", [FLAGS, FLAGS]), "booleans"),
    (Case("_npi_bitwise_and", [INTS, (3,)]), "rhs"),
    (Case("_npi_bitwise_not", [(3,)]), "integer"),
    (Case("_npi_lcm_scalar", [INTS], {"scalar": 0.5}), "scalar"),
    (Case("_npi_polyval", [(2, 2), (3,)]), "p must have 1"),
    (Case("_npi_where", [FLAGS, (3,), (4,)]), "broadcast"),
    (Case("_npi_eye", [], {"N": 2, "M": -1}), "M"),
    (Case("_npi_identity", [], {"shape": (2, 3)}), "square"),
    (Case("_npi_indices", [], {"dimensions": (2, -1)}), "dimensions"),
    (Case("_npi_arange", [], {"start": 0, "stop": 1, "step": 0}), "step"),
    (Case("_npi_hanning", [], {"M": 2**62}), "large"),
    (Case("_npi_diag_indices_from", [(2, 3)]), "one length"),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_case(case):
    check(case)


@pytest.mark.parametrize(("case", "cause"), REFUSALS, ids=str)
def test_refusal(case, cause):
    check_refused(case, case.op, cause)
