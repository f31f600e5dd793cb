"""Kernels that are written as typed functions, eagerly and hybridized."""

import mxnet as mx
import numpy as np
import pytest
from mxnet import nd

from support import ROOT, assert_close
from support.programs import built_plugin


@pytest.fixture(scope="module", autouse=True)
def loaded():
    for name in ("typed", "attention"):
        mx.library.load(built_plugin(name), verbose=False)


@pytest.fixture(params=["eager", "hybridized"])
def run(request):
    """Gives the first output and the gradients of its sum of squares."""

    def run(function, *inputs):
        block = mx.gluon.nn.HybridLambda(function)
        block.hybridize(request.param == "hybridized")
        for array in inputs:
            array.attach_grad()
        with mx.autograd.record():
            out = block(*inputs)
        out.backward(out)
        return [out.asnumpy(), *(array.grad.asnumpy() for array in inputs)]

    return run


def normal(*shape, dtype="float32"):
    return nd.random.normal(shape=shape).astype(dtype)


def assert_all_close(found, expected, tolerance=1e-4):
    for own, other in zip(found, expected, strict=True):
        assert own.shape == other.shape
        np.testing.assert_allclose(own, other, atol=tolerance * max(1, np.abs(other).max()), rtol=0)


@pytest.mark.parametrize("has_bias", [False, True])
@pytest.mark.parametrize(("shape", "dtype"), [((2, 9, 70), "float32"), ((70,), "float64")])
def test_named_dimensions_and_an_optional_input(run, has_bias, shape, dtype):
    shapes = [shape, (37, 70), (37,)][: 2 + has_bias]
    inputs = [normal(*own, dtype=dtype) for own in shapes]
    options = {"num_hidden": 37, "flatten": False, "no_bias": not has_bias}
    for _ in range(2):
        expected = run(lambda F, *xs: F.FullyConnected(*xs, **options), *inputs)
        assert_all_close(run(lambda F, *xs: F.packed_dense(*xs, units=37), *inputs), expected)
        inputs[1] += 1


def test_a_symbol_infers_its_weights_and_survives_saving():
    data = mx.sym.var("data")
    for bias, shapes in ((None, [(5, 3), (4, 3)]), (mx.sym.var("b"), [(5, 3), (4, 3), (4,)])):
        saved = mx.sym.load_json(mx.sym.packed_dense(data, bias=bias, units=4).tojson())
        assert saved.infer_shape(data=(5, 3))[:2] == (shapes, [(5, 4)])
    assert "The rows." in nd.packed_dense.__doc__


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: nd.packed_dense(normal(2, 3), normal(4, 5), units=4), r"weight .* shape \(4, 3\)"),
        (lambda: nd.batched_product(normal(2, 3), normal(1, 3, 3)), "a must have 3 dimensions"),
        (lambda: nd.affine(normal(2, dtype="float64")), "data has type float64, but must have"),
        (lambda: nd.look_up(normal(2), normal(256, dtype="float16")), "bytes .* type uint8"),
        (lambda: nd.packed_dense(*[normal(1, 1, dtype="int32")] * 2, units=1), "floating-point"),
        (lambda: nd.weighted_sum(normal(2), normal(3), normal(4)), r"terms1 has shape \(4,\)"),
        (lambda: nd.weighted_sum(normal(2), normal(3)), "2 weights do not suit 1 terms"),
        (lambda: nd.weighted_sum(normal(2)), "takes 2 inputs"),
    ],
)
def test_bad_operands_are_named(call, cause):
    with pytest.raises(mx.MXNetError, match=cause):
        call().wait_to_read()


def test_batched_products():
    for a, b in ((normal(50, 2, 3), normal(50, 3, 4)), (normal(1, 40, 70), normal(3, 70, 33))):
        found = nd.batched_product(a, b).asnumpy()
        assert_all_close([found], [a.asnumpy() @ b.asnumpy()])


def test_variadic_inputs(run):
    weights, terms = nd.array([1, -2, 3]), [normal(2, 3) for _ in range(3)]
    out, *gradients = run(lambda F, *xs: F.weighted_sum(*xs), weights, *terms)
    assert_all_close([out], [(terms[0] - 2 * terms[1] + 3 * terms[2]).asnumpy()])
    assert_all_close(gradients, [np.zeros(3), out, -2 * out, 3 * out])


def test_inputs_that_parameters_switch_on():
    x, three = nd.array([1, 2], dtype="float16"), nd.array([3])
    assert nd.affine(x, shift=three, shifts=True).asnumpy().tolist() == [4, 5]
    assert nd.affine(x, three, scales=True).asnumpy().tolist() == [3, 6]
    symbol = mx.sym.affine(mx.sym.var("x"), shift=mx.sym.var("s"), shifts=True)
    assert symbol.list_arguments() == ["x", "s"]
    assert nd.affine(x).dtype == np.float16


def test_each_operand_has_its_own_element_type():
    table = (nd.arange(256) / 4).astype("float16")
    out, is_even = nd.look_up(nd.array([[255, 2]], dtype="uint8"), table)
    assert_close(out.asnumpy(), np.array([[63.75, 0.5]], "float16"))
    assert_close(is_even.asnumpy(), np.array([[False, True]]))
    for dtype in ("float32", "int32"):
        picked = nd.pick_rows(nd.array([[1, 2], [3, 4]]), nd.array([1], dtype=dtype))
        assert picked.asnumpy().tolist() == [[3, 3, 4, 4]]


def test_large_operands_are_converted():
    x = normal(300, 1001, dtype="float16")
    assert_close(nd.affine(x, nd.array([2]), scales=True).asnumpy(), 2 * x.asnumpy())


def test_a_panic_names_the_authors_line():
    source = (ROOT / "tests/fixtures/typed/src/lib.rs").read_text().splitlines()
    line = 1 + next(i for i, text in enumerate(source) if "the author's line" in text)
    with pytest.raises(mx.MXNetError, match=rf"pick_rows: panicked: .*src/lib.rs:{line}\)"):
        nd.pick_rows(normal(2, 2), nd.array([2])).wait_to_read()


def test_random_numbers_a_saved_value_and_a_mutated_input():
    x, calls = nd.ones(100) * 2, nd.zeros(1, dtype="int32")
    x.attach_grad()
    with mx.autograd.record():
        out = nd.jitter(x, calls)
    out.backward()
    assert_close(2 * x.grad.asnumpy(), out.asnumpy())
    assert calls.asscalar() == 1 and len(set(out.asnumpy())) == 100


def test_a_kernel_that_only_mutates():
    weight = nd.array([3, 5], dtype="float16")
    assert nd.descend(weight, nd.array([1, 2])) == []
    assert weight.asnumpy().tolist() == [2, 3]


def test_results_whose_size_the_kernel_decides(run):
    x = nd.array([[3, -1], [0.5, 4]])
    out, gradient = run(lambda F, x: 2 * F.above(x, limit=1)[0], x)
    assert (out.tolist(), gradient.tolist()) == ([6, 8], [[12, 0], [0, 16]])
    values, places = nd.above(x.astype("float16"))
    assert_close(values.asnumpy(), np.array([3, 0.5, 4], "float16"))
    assert_close(places.asnumpy(), np.array([0, 2, 3]))
    with mx.np_shape(True):
        assert nd.above(x, limit=9)[0].shape == (0,)


def test_a_missing_gradient_is_an_error_and_not_zero(run):
    for name in ("first_half", "affine"):
        with pytest.raises(mx.MXNetError, match=f"{name} has no gradient"):
            run(lambda F, x, name=name: getattr(F, name)(x), normal(4))


@pytest.mark.parametrize(("length", "dtype"), [(1, "float32"), (203, "float32"), (20, "float16")])
def test_causal_attention(run, length, dtype):
    def composed(F, query, key, value):
        scores = F.linalg.gemm2(query, key, transpose_b=True, alpha=1 / 3)
        at = F.arange(length, dtype="float64")
        later = F.broadcast_lesser(at.reshape((1, 1, -1, 1)), at.reshape((1, 1, 1, -1)))
        return F.linalg.gemm2(F.softmax(F.broadcast_sub(scores, 1e9 * later)), value)

    inputs = [normal(2, 3, length, depth, dtype=dtype) for depth in (9, 9, 5)]
    expected = run(composed, *(x.astype("float64") for x in inputs))
    found = run(lambda F, *xs: F.causal_attention(*xs), *inputs)
    assert_all_close(found, expected, 1e-4 if dtype == "float32" else 1e-2)
