"""Linear algebra against stock, and against NumPy where stock has no answer."""

import mxnet as mx
import numpy as np
import pytest

from support import Case, Rand, assert_close, check, check_refused, check_signature

RNG = np.random.default_rng(0)
NAN, INF = float("nan"), float("inf")


def general(*shape, dtype="float64"):
    return RNG.uniform(-1, 1, shape).astype(dtype)


def regular(*shape, dtype="float64"):
    """Far from singular, as each of its triangles is. Read as symmetric, either is definite."""
    return (general(*shape) + shape[-1] * np.eye(shape[-1])).astype(dtype)


def with_real_eigenvalues(*shape):
    basis = regular(*shape)
    return basis * np.arange(1, shape[-1] + 1) @ np.linalg.inv(basis)


def empty(op, *shapes, **options):
    return Case(op, [np.zeros(shape) for shape in shapes], np_shape=True, **options)


def numpy_case(op, inputs, attrs=None, **options):
    return Case(op, inputs, attrs or {}, np_shape=True, **options)


def triangular(op):
    return [
        Case(
            op,
            [regular(2, 3, 3), general(2, 4, 3) if right else general(2, 3, 4)],
            {"transpose": transpose, "rightside": right, "lower": lower, "alpha": 1.5},
        )
        for transpose in (False, True)
        for right in (False, True)
        for lower in (False, True)
    ]


def solve_vectors(a, b):
    return np.linalg.solve(a, b[..., None])[..., 0]


def invoke(name, array):
    """A function of `mx.np.linalg`, or else of `mx.nd.linalg`."""
    with mx.np_shape():
        array = mx.nd.array(array, dtype=array.dtype)
        if hasattr(mx.np.linalg, name):
            outputs = getattr(mx.np.linalg, name)(array.as_np_ndarray())
        else:
            outputs = getattr(mx.nd.linalg, name)(array)
        is_many = isinstance(outputs, (list, tuple))
        return [out.asnumpy() for out in outputs] if is_many else outputs.asnumpy()


SINGULAR = np.array([[1.0, 2, 3], [2, 4, 6], [0, 0, 1]])
MIXED = np.stack([SINGULAR, regular(3, 3), np.zeros((3, 3))])
TRIANGLES = [{}, {"lower": False}, {"offset": 1}, {"offset": -1, "lower": False}]

CASES = [
    Case("_linalg_gemm2", [(2, 3), (3, 4)]),
    Case("_linalg_gemm2", [(2, 1, 3, 4), (2, 1, 5, 3)], {"transpose_a": 1, "transpose_b": 1}),
    Case("_linalg_gemm2", [general(2, 3, 4, 5), general(5, 3, 4, 6)], {"axis": 0, "alpha": 0.1}),
    Case("_linalg_gemm", [(2, 3, 4), (2, 4, 5), (2, 3, 5)], {"alpha": 2, "beta": -3}),
    Case("_linalg_gemm", [(2, 4, 2, 3), (2, 4, 2, 5), (2, 3, 2, 5)], {"transpose_a": 1, "axis": 1}),
    Case("_linalg_gemm", [(1, 3), (3, 1), [[NAN]]], {"beta": 0}),
    Case("_linalg_syrk", [(2, 3, 4)]),
    Case("_linalg_syrk", [general(3, 4)], {"transpose": True, "alpha": 0.3}),
    *triangular("_linalg_trmm"),
    *triangular("_linalg_trsm"),
    Case("_linalg_trsm", [regular(4, 4, dtype="float32"), (4, 1)]),
    Case("_linalg_trsm", [[[0]], [[1]]], grad=False),
    *[
        Case(op, [regular(2, 4, 4)], {"lower": lower})
        for op in ("_linalg_potrf", "_linalg_potri")
        for lower in (False, True)
    ],
    Case("_linalg_potrf", [regular(70, 70, dtype="float32")]),
    Case("_linalg_potri", [regular(70, 70)], graph=False),
    numpy_case("_npi_cholesky", [regular(2, 1, 3, 3)]),
    Case("_linalg_sumlogdiag", [regular(2, 3, 3)]),
    numpy_case("_linalg_sumlogdiag", [regular(3, 3)]),
    *[Case("_linalg_extractdiag", [(2, 4, 4)], {"offset": offset}) for offset in (0, 1, -3)],
    *[Case("_linalg_makediag", [(2, 3)], {"offset": offset}) for offset in (0, 1, -3)],
    *[Case("_linalg_extracttrian", [(2, 4, 4)], attrs) for attrs in TRIANGLES],
    *[Case("_linalg_maketrian", [(6,)], attrs) for attrs in TRIANGLES],
    Case("_linalg_gelqf", [general(2, 3, 5)]),
    Case("_linalg_gelqf", [(4, 4)]),
    Case("_linalg_gelqf", [general(40, 70)], graph=False),
    Case("_linalg_syevd", [general(2, 4, 4)]),
    Case("_linalg_syevd", [(1, 1)]),
    Case("_linalg_syevd", [general(150, 150)], graph=False),
    Case("_linalg_inverse", [general(70, 3, 3)]),
    Case("_linalg_inverse", [regular(70, 3, 3, dtype="float32")]),
    Case("_linalg_inverse", [regular(40, 40, dtype="float32")]),
    Case("_linalg_det", [(3, 3)]),
    numpy_case("_npi_det", [general(4, 4)]),
    Case("_linalg_det", [MIXED], expect=np.linalg.det),
    Case("_linalg_slogdet", [general(2, 3, 4, 4)]),
    Case("_linalg_slogdet", [MIXED]),
    numpy_case("_npi_solve", [general(2, 3, 3), general(2, 3, 4)]),
    numpy_case("_npi_solve", [general(2, 3, 3), general(2, 3)], expect=solve_vectors),
    numpy_case("_npi_solve", [regular(3, 3, dtype="float32"), Rand((3,), "int32")], grad=False),
    numpy_case("_npi_tensorinv", [general(2, 3, 6)]),
    numpy_case("_npi_tensorinv", [np.array([[1, 2], [3, 4]])], {"ind": 1}, expect=np.linalg.inv),
    numpy_case("_npi_tensorsolve", [general(6, 2, 3), general(6)]),
    numpy_case("_npi_tensorsolve", [general(2, 6, 3), general(6)], {"a_axes": (-1, 0)}),
    numpy_case("_npi_tensorsolve", [general(), general(1, 1)], grad=False),
    numpy_case("_npi_svd", [general(2, 3, 5)]),
    numpy_case("_npi_svd", [(3, 3)], atol=1e-4),
    numpy_case("_npi_svd", [general(20, 140)], graph=False),
    numpy_case("_npi_pinv", [general(2, 4, 3), np.array([0, 0.6])], grad=False),
    numpy_case("_npi_pinv_scalar_rcond", [(2, 3, 4)], expect=np.linalg.pinv),
    numpy_case("_npi_pinv_scalar_rcond", [MIXED], {"rcond": 1e-10}, grad=False),
    numpy_case("_npi_pinv_scalar_rcond", [np.array([[1, 2, 3]])], expect=np.linalg.pinv),
    *[
        numpy_case(op, [general(2, 4, 4)], {"UPLO": half}, grad=False)
        for op in ("_npi_eigh", "_npi_eigvalsh")
        for half in "LU"
    ],
    numpy_case("_npi_eig", [np.diag([3, 1, 2])]),
    numpy_case("_npi_eigvals", [np.triu(general(2, 4, 4))], grad=False),
    Case("khatri_rao", [(2, 3), (4, 3), (3, 3)], grad=False),
    Case("khatri_rao", [(2, 3)], grad=False),
    Case("khatri_rao", [(2, 3), (4, 3)], expect=lambda a, b: (a[:, None] * b).reshape(8, 3)),
    empty("_linalg_gemm2", (2, 0), (0, 3), expect=np.matmul),
    empty("_linalg_det", (2, 0, 0), expect=np.linalg.det),
    empty("_linalg_inverse", (0, 2, 2), expect=np.linalg.inv),
    empty("_npi_cholesky", (2, 0, 0), expect=np.linalg.cholesky),
    empty("_linalg_trsm", (0, 0), (0, 2), expect=np.linalg.solve),
    empty("_npi_pinv_scalar_rcond", (3, 0), expect=np.linalg.pinv),
    empty("_npi_svd", (0, 2), expect=lambda a: list(np.linalg.svd(a, full_matrices=False))),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_case(case):
    check(case)


@pytest.mark.parametrize("op", sorted({case.op for case in CASES}))
def test_signature(op):
    check_signature(op)


@pytest.mark.parametrize(
    "a", [with_real_eigenvalues(3, 5, 5), with_real_eigenvalues(90, 90), np.ones((6, 6))]
)
def test_general_eigenvectors_have_length_one_and_solve_their_equation(a):
    values, vectors = invoke("eig", a)
    assert_close(a @ vectors, vectors * values[..., None, :])
    assert_close(np.linalg.norm(vectors, axis=-2), np.ones_like(values))
    expected = np.sort(np.linalg.eigvals(a).real)
    assert_close(np.sort(values), expected)
    assert_close(np.sort(invoke("eigvals", a)), expected)


DEGENERATE = {
    "zero": np.zeros((3, 3)),
    "identity": np.eye(200),
    "rank one": np.ones((200, 200)),
    "rank five": (lambda x: x @ x.T)(general(60, 5)),
    "zero first row": np.diag([0.0, 1, 1]) + np.diag([0, 0.5], 1) + np.diag([0, 0.5], -1),
    "huge": (lambda x: x + x.T)(general(5, 5)) * 1e300,
    "tiny": (lambda x: x + x.T)(general(5, 5)) * 1e-300,
}


@pytest.mark.parametrize("a", DEGENERATE.values(), ids=DEGENERATE)
def test_orthogonal_factors_of_degenerate_symmetric_matrices(a):
    q, lower = invoke("gelqf", a)
    rows, eigenvalues = invoke("syevd", a)
    left, values, right = invoke("svd", a)
    scale = np.abs(a).max() or 1
    for rebuilt in (np.tril(lower) @ q, rows.T * eigenvalues @ rows, left * values @ right):
        assert_close(rebuilt / scale, a / scale)
    for basis in (q, rows, left, right):
        assert_close(basis @ basis.T, np.eye(len(a)))
    assert (np.diff(eigenvalues) >= 0).all() and (np.diff(values) <= 0).all()


@pytest.mark.parametrize("op", ["det", "inv"])
@pytest.mark.parametrize("a", [[[0, 1], [NAN, 1]], [[1, NAN], [0, 1]]])
def test_elimination_propagates_nan(op, a):
    assert np.isnan(invoke(op, np.array(a))).any()


def test_the_second_derivative_of_a_log_determinant():
    array, direction = regular(3, 3), general(3, 3)
    a = mx.nd.array(array, dtype="float64")
    a.attach_grad()
    with mx.autograd.record():
        (first,) = mx.autograd.grad(mx.nd.linalg.slogdet(a)[1], [a], create_graph=True)
    first.backward(mx.nd.array(direction, dtype="float64"))
    inverse = np.linalg.inv(array).T
    assert_close(a.grad.asnumpy(), -inverse @ direction.T @ inverse)


SQUARE = [
    "det",
    "slogdet",
    "inverse",
    "potrf",
    "potri",
    "syevd",
    "sumlogdiag",
    "extractdiag",
    "extracttrian",
]
ITERATIVE = ["_linalg_gelqf", "_linalg_syevd", "_npi_svd", "_npi_eig", "_npi_eigvalsh"]
REFUSED = [
    *[(Case(f"_linalg_{op}", [(2, 3)]), "square") for op in SQUARE],
    *[(Case(f"_linalg_{op}", [(3,)]), "dimensions") for op in SQUARE],
    *[(Case(op, [[[1, 0], [bad, 1]]]), "NaN") for op in ITERATIVE for bad in (NAN, INF)],
    (Case("_linalg_inverse", [MIXED[1:]]), "matrix 1: A is singular"),
    (Case("_linalg_potri", [np.zeros((2, 2))]), "singular"),
    (Case("_npi_solve", [SINGULAR, general(3)]), "singular"),
    (Case("_linalg_potrf", [SINGULAR]), "positive definite"),
    (Case("_linalg_potrf", [[[NAN]]]), "positive definite"),
    (Case("_npi_eigvals", [[[0, 1e-20], [-1e-20, 0]]]), "complex"),
    (Case("_npi_eigh", [(2, 2)], {"UPLO": "X"}), "UPLO"),
    (Case("_linalg_gelqf", [(3, 2)]), "more rows"),
    (Case("_npi_svd", [(3, 2)]), "more rows"),
    (Case("_linalg_gemm2", [(2, 3), (2, 3)]), "B has shape"),
    (Case("_linalg_gemm2", [(2, 2), (2, 2)], {"axis": -1}), "axis"),
    (Case("_linalg_gemm", [(2, 2), (2, 2), (1, 2)]), "C has shape"),
    (Case("_linalg_trsm", [(2, 2, 2), (3, 2, 2)]), "B has shape"),
    (Case("_linalg_potri", [Rand((2, 2), "int32")]), "floating-point"),
    (Case("_linalg_extractdiag", [(2, 2)], {"offset": -(2**31)}), "offset"),
    (Case("_linalg_maketrian", [(4,)]), "triangle"),
    (Case("_npi_solve", [(2, 2), (3,)]), "B has shape"),
    (Case("_npi_tensorinv", [(2, 3, 4)]), "square"),
    (Case("_npi_tensorsolve", [(2, 2), (3,)]), "b must have"),
    (Case("_npi_tensorsolve", [(2, 2), (2,)], {"a_axes": (2,)}), "a_axes"),
    (Case("_npi_pinv", [(2, 2, 2), (3,)]), "rcond"),
    (Case("khatri_rao", [(2, 2), (2, 3)]), "arg1"),
]


@pytest.mark.parametrize(("case", "cause"), REFUSED, ids=str)
def test_refused(case, cause):
    check_refused(case, case.op, cause)


def test_compositions_raise_the_errors_of_their_kernels():
    check_refused(Case("_npi_pinv_scalar_rcond", [[[NAN]]]), "NaN")
    check_refused(Case("_npi_tensorinv", [np.zeros((2, 2, 4))]), "singular")
