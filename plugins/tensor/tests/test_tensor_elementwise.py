import numpy as np
import pytest

from support import Case, Rand, check, check_refused

S = (3, 4)
POSITIVE = Rand(S, low=0.2, high=3)
WIDE = Rand(S, low=-4, high=4)
SMALL_WHOLE = Rand(S, low=-1, high=2, whole=True)
INT = Rand(S, "int32", -9, 9)
HALVES = [-2.5, -1.5, -0.5, 0, 0.5, 1.5, 2.5, 1.9, -1.9]

UNARY = [
    ((S,), "abs sign negative square exp expm1 sin cos tan arcsin arccos arctan sinh cosh tanh"),
    ((S,), "arcsinh arctanh degrees radians erf erfinv sigmoid relu softsign cbrt zeros_like"),
    ((S,), "ones_like _copy BlockGrad make_loss"),
    ((POSITIVE,), "reciprocal sqrt rsqrt rcbrt log log1p log2 log10 gamma gammaln"),
    ((Rand(S, low=1.1, high=4),), "arccosh"),
    ((HALVES,), "ceil floor trunc fix round rint logical_not abs relu sign"),
    ((WIDE,), "hard_sigmoid smooth_l1"),
    ((INT,), "abs negative square sign relu"),
    ((Rand(S, "float16"),), "exp"),
    ((Rand(S, "float64"),), "tanh"),
]
PREDICATES = "equal not_equal greater greater_equal lesser lesser_equal logical_and logical_or"
PREDICATES = [*PREDICATES.split(), "logical_xor"]
SHARED = ["mod", "power", "maximum", "minimum", "hypot"]
ROW = Rand((1, 4), low=0.2, high=3)
COLUMN = Rand((2, 3, 1), low=0.2, high=3)

CASES = [
    *[Case(op, inputs) for inputs, ops in UNARY for op in ops.split()],
    *[Case(f"elemwise_{op}", [S, POSITIVE]) for op in ("add", "sub", "mul", "div")],
    *[Case(f"_{op}", [POSITIVE, POSITIVE]) for op in SHARED],
    *[Case(f"broadcast_{op}", [COLUMN, ROW]) for op in ("add", "sub", "mul", "div", *SHARED)],
    *[
        Case(f"_{op}_scalar", [POSITIVE], {"scalar": 1.25})
        for op in ("plus", "minus", "rminus", "mul", "div", "rdiv", "rmod", "rpower", *SHARED)
    ],
    *[Case(f"_{op}", [SMALL_WHOLE, SMALL_WHOLE]) for op in PREDICATES],
    *[Case(f"broadcast_{op}", [SMALL_WHOLE, [-1, 0, 1, 0]]) for op in PREDICATES],
    *[Case(f"_{op}_scalar", [SMALL_WHOLE], {"scalar": 0}) for op in PREDICATES],
    Case("_grad_add", [S, S], grad=False),
    Case("broadcast_mod", [INT, np.array([3, -3, 0, 1], "int32")]),
    Case("broadcast_div", [INT, np.array([2, -2, 5, 1], "int32")]),
    Case("broadcast_add", [Rand(S, "uint8", 100, 255), Rand((4,), "uint8", 100, 255)]),
    Case("broadcast_mul", [(2, 0), (1,)], np_shape=True, expect=np.multiply),
    Case("_mul_scalar", [INT], {"scalar": 2.5}),
    Case("_mul_scalar", [INT], {"scalar": 2.5, "is_int": False}),
    Case("_plus_scalar", [Rand(S, "bool")], {"scalar": 2}),
    Case("_plus_scalar", [np.array([2**60 + 1])], {"scalar": 2}),
    Case("_lesser_scalar", [INT], {"scalar": 1.5}, expect=lambda x: (x < 1.5).astype("int32")),
    Case("_maximum", [[1, 2, 3], [1, 3, 2]]),
    Case("_power_scalar", [[-2, 0, 3]], {"scalar": 2}),
    Case("relu", [[np.nan, -1, 0, 2]]),
    Case("clip", [[-2, -1, 0, 0.5, 2]], {"a_min": -1, "a_max": 0.5}),
    Case("hard_sigmoid", [WIDE], {"alpha": 0.3, "beta": 0.4}),
    Case("smooth_l1", [S], {"scalar": 2}),
    Case("add_n", [S, S, S]),
    Case("add_n", [S]),
    Case("where", [SMALL_WHOLE, S, S]),
    Case("where", [np.array([1, 0, 2], "int32"), S, S]),
    Case("where", [[1, 0], np.array([2**60 + 1, 1]), np.array([2, 2**60 + 3])]),
    Case("_copyto", [S], expect=np.copy),
    Case("_identity_with_attr_like_rhs", [S, S]),
    Case("cast_storage", [S], {"stype": "default"}),
    *[Case("Cast", [WIDE], {"dtype": dtype}) for dtype in ("float16", "float64")],
    *[Case("Cast", [WIDE], {"dtype": dtype}, grad=False) for dtype in ("int8", "int64", "bool")],
    Case("amp_cast", [S], {"dtype": "float16"}),
    Case("amp_cast", [INT], {"dtype": "float16"}),
    *[
        Case(
            "amp_multicast",
            [Rand(S, "float16"), (2,), INT],
            {"num_outputs": 3, "cast_narrow": dtype == "float16"},
            expect=lambda a, b, c, dtype=dtype: [a.astype(dtype), b.astype(dtype), c],
            expect_grad=lambda _, heads: heads,
        )
        for dtype in ("float16", "float32")
    ],
]

REFUSED = [
    (Case("elemwise_add", [S, (4,)]), "shape"),
    (Case("elemwise_add", [S, INT]), "type"),
    (Case("broadcast_add", [S, (3,)]), "broadcast"),
    (Case("where", [(4,), S, S]), "condition"),
    (Case("where", [(3, 1), S, S]), "condition"),
    (Case("cast_storage", [(2, 3, 4)], {"stype": "csr"}), "csr"),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_case(case):
    check(case)


@pytest.mark.parametrize(("case", "cause"), REFUSED, ids=str)
def test_refused(case, cause):
    check_refused(case, case.op, cause)
