"""Formulas with sums and maxima along axes, beside NumPy, with and without the backend."""

import functools

import mxnet as mx
import numpy as np
import pytest

from support import PLAIN, assert_close, remx_with
from support.cpu import LEVELS
from support.profiles import profiled
from support.programs import built_plugin, run_script

LIBRARIES = [built_plugin("typed"), built_plugin("rms_norm")]
# Lines that are short, ragged, long enough to be summed in runs, and across other axes.
SHAPES = [(5,), (3, 4), (70, 3), (3, 64), (5, 100), (2, 4200), (130, 70), (3, 5, 67), (2, 66, 2, 9)]


@functools.cache
def load():
    for library in LIBRARIES:
        mx.library.load(library, verbose=False)


@pytest.fixture(scope="module", autouse=True)
def loaded():
    load()


def reference(program, inputs):
    """As the fixture's `postfix`. A value has length 1 along the axes that it does not vary on."""
    shape, stack = np.broadcast_shapes(*(x.shape for x in inputs)), []
    named = {name: np.broadcast_to(x, shape) for name, x in zip("abc", inputs, strict=True)}

    def along(reduce, x, axis):
        whole = [shape[i] if i == axis % len(shape) else 1 for i in range(len(shape))]
        return reduce(x * np.ones(whole, x.dtype), axis, keepdims=True)

    def softmax(x, axis):
        powers = np.exp(x - along(np.max, x, axis))
        return powers / along(np.sum, powers, axis)

    for word in program.split():
        name, _, axis = word.partition(":")
        axis, pop = int(axis or 0), stack.pop
        if name in ("sum", "mean", "max", "min"):
            value = along(getattr(np, name), pop(), axis)
        elif name == "position":
            value = np.indices(shape)[axis].astype(inputs[0].dtype)
        elif name == "length":
            value = np.array(shape[axis], inputs[0].dtype)
        elif name == "softmax":
            value = softmax(pop(), axis)
        elif name in ("tanh", "neg"):
            value = np.tanh(pop()) if name == "tanh" else -pop()
        elif name in "+-*":
            value = {"+": np.add, "-": np.subtract, "*": np.multiply}[name](pop(), pop())
        elif name == "over":
            value = pop() / (1 + pop() ** 2)
        elif name == "if":
            value = np.where(pop() > 0, pop(), pop())
        else:
            value = named[name]
        stack.append(value)
    return stack[0]


def random_case(seed):
    rng = np.random.default_rng(seed)
    shape = SHAPES[seed % len(SHAPES)]
    axes = rng.integers(-len(shape), len(shape), 1 + (rng.random() < 0.2))

    def term(depth):
        kind, axis = rng.integers(8) if depth else 8, rng.choice(axes)
        if kind < 2:
            return f"{term(depth - 1)} {rng.choice(['mean', 'mean', 'softmax'])}:{axis}"
        if kind < 3:
            return f"{term(depth - 1)} {rng.choice(['tanh', 'neg'])}"
        if kind < 7:
            return f"{term(depth - 1)} {term(depth - 1)} {rng.choice(['+', '-', '*', 'over'])}"
        if kind < 8:
            return f"{term(depth - 1)} {term(depth - 1)} {rng.choice(list('abc'))} if"
        leaves = [*"aaabbcc", f"a max:{axis}", f"b min:{axis}", f"position:{axis} a * tanh"]
        return rng.choice([*leaves, f"length:{axis} c sum:{axis} over"])

    def operand():
        dims = [dim if rng.random() < 0.6 else 1 for dim in shape]
        return dims[rng.integers(len(shape)) * (rng.random() < 0.3) :]

    shapes = rng.permutation(np.array([list(shape), operand(), operand(), None], object)[:3])
    program = f"{term(3)} {term(2)} mean:{axes[0]} *" + rng.choice(["", "", f" mean:{axes[0]}"])
    return program, [rng.uniform(-1, 1, own) for own in shapes], rng


def with_gradients(program, inputs, dtype):
    """The result, and the gradients of its weighted sum."""
    load()
    arrays = [mx.nd.array(x, dtype=dtype) for x in inputs]
    for array in arrays:
        array.attach_grad()
    with mx.autograd.record():
        out = mx.nd.postfix(*arrays, program=program)
    out.backward(mx.nd.array(weights(out.shape), dtype=dtype))
    return [out.asnumpy(), *(array.grad.asnumpy() for array in arrays)]


def weights(shape):
    return np.cos(np.arange(np.prod(shape))).reshape(shape)


def assert_near(found, expected, tolerance):
    for own, other in zip(found, expected, strict=True):
        bound = tolerance * max(1, np.abs(other).max())
        np.testing.assert_allclose(own, other, rtol=0, atol=bound)
        assert own.shape == other.shape


@pytest.mark.parametrize("seed", range(90))
def test_random_formula(seed):
    program, inputs, rng = random_case(seed)
    inputs = [x.astype("float32").astype("float64") for x in inputs]
    exact = out, *gradients = with_gradients(program, inputs, "float64")
    assert_near([out], [reference(program, inputs)], 1e-11)
    for index, gradient in enumerate(gradients):
        direction = rng.uniform(-1, 1, gradient.shape)
        moved = [
            reference(program, [*inputs[:index], inputs[index] + step, *inputs[index + 1 :]])
            for step in (1e-8 * direction, -1e-8 * direction)
        ]
        numeric = ((moved[0] - moved[1]) / 2e-8 * weights(out.shape)).sum()
        assert (gradient * direction).sum() == pytest.approx(numeric, rel=1e-4, abs=1e-4), program
    assert_near(PLAIN.call(with_gradients, program, inputs, "float64"), exact, 1e-10)
    level = remx_with(REMX_CPU=LEVELS[seed // len(SHAPES) % len(LEVELS)])
    assert_near(level.call(with_gradients, program, inputs, "float32"), exact, 1e-3)


@pytest.mark.parametrize("shape", SHAPES[1:], ids=str)
@pytest.mark.parametrize("axis", [-1, 0])
def test_other_types(shape, axis):
    rng = np.random.default_rng(0)
    inputs = [rng.integers(-2, 3, own) for own in (shape, shape[-1:], [*shape[:-1], 1])]
    program = f"a b * c - max:{axis} b + a * c a * mean:{axis} -"
    exact = with_gradients(program, inputs, "float64")
    assert_near(with_gradients(program, inputs, "float16"), exact, 2e-2)
    program = program.replace("mean", "sum")
    for dtype in ("int64", "int32", "int8"):
        found = mx.nd.postfix(*(mx.nd.array(x, dtype=dtype) for x in inputs), program=program)
        assert_close(found.asnumpy(), reference(program, inputs).astype(dtype))


@pytest.mark.parametrize("seed", range(0, 90, 7))
def test_second_derivative(seed):
    program, inputs, rng = random_case(seed)
    arrays = [mx.nd.array(x, dtype="float64") for x in inputs]
    directions = [rng.uniform(-1, 1, x.shape) for x in inputs]
    for array in arrays:
        array.attach_grad()
    with mx.autograd.record():
        out = mx.nd.postfix(*arrays, program=program)
        head = mx.nd.array(weights(out.shape), dtype="float64")
        first = mx.autograd.grad(out, arrays, head, create_graph=True)
    mx.autograd.backward(first, [mx.nd.array(it, dtype="float64") for it in directions])
    ahead, behind = (
        with_gradients(
            program, [x + step * d for x, d in zip(inputs, directions, strict=True)], "float64"
        )
        for step in (1e-8, -1e-8)
    )
    numeric = [(a - b) / 2e-8 for a, b in zip(ahead[1:], behind[1:], strict=True)]
    assert_near([array.grad.asnumpy() for array in arrays], numeric, 1e-4)


def test_a_norm_is_one_kernel_each_way(tmp_path):
    data, gamma = mx.nd.random.normal(shape=(8, 50)), mx.nd.ones(50)

    def step():
        with mx.autograd.record():
            out = mx.nd.rms_norm(data, gamma)
        out.backward(data)

    data.attach_grad()
    gamma.attach_grad()
    ran = profiled(step, tmp_path)
    assert sum(ran.values()) == 2 and not {"_expression", "sum"} & set(ran)


def test_float16_is_summed_in_float32():
    out = mx.nd.rms_norm(
        mx.nd.full((2, 5000), 300, dtype="float16"), mx.nd.ones(1, dtype="float16")
    )
    assert out.dtype == np.float16 and set(out.asnumpy().flat) == {1}


def test_what_is_masked_takes_no_part():
    data = mx.nd.array([[0, np.log(3), np.nan], [1, np.inf, 3]])
    data.attach_grad()
    with mx.autograd.record():
        out = mx.nd.masked_softmax(data, mx.nd.array([[1, 1, 0], [0, 0, 0]], dtype="uint8"))
    out.backward(mx.nd.array([[1, 0, np.nan], [1, 2, 3]]))
    assert_near([out.asnumpy()], [np.array([[0.25, 0.75, 0], [0, 0, 0]])], 1e-6)
    assert_near([data.grad.asnumpy()], [np.array([[3, -3, 0], [0, 0, 0]]) / 16], 1e-6)


def test_cross_entropy_is_gluons():
    scores, label = 50 * mx.nd.random.normal(shape=(6, 40)), mx.nd.arange(6) * 7
    scores.attach_grad()
    results = []
    ours = lambda x, y: mx.nd.cross_entropy(x, y.astype("int32")[:, None])[:, 0]  # noqa: E731
    for loss in (ours, mx.gluon.loss.SoftmaxCrossEntropyLoss()):
        with mx.autograd.record():
            out = loss(scores, label)
        out.backward()
        results.append([out.asnumpy(), scores.grad.asnumpy()])
    assert_near(*results, 1e-5)


def test_shapes_are_inferred_and_a_rule_may_drop_the_axis():
    data = mx.sym.var("data")
    assert mx.sym.cross_entropy(data, mx.sym.var("y")).infer_shape(data=(4, 9), y=(4, 1))[1] == [
        (4, 1)
    ]
    mean, variance = mx.nd.row_moments(mx.nd.array([[1, 3], [2, 8]]))
    assert (mean.asnumpy().tolist(), variance.asnumpy().tolist()) == ([2, 5], [1, 9])
    with pytest.raises(mx.MXNetError, match="row_moments: axis 1 is out of range"):
        mx.nd.row_moments(mx.nd.ones(3))


def test_empty_rows():
    with mx.np_shape(True):
        empty, one = mx.nd.zeros((2, 0)), mx.nd.ones(1)
        assert mx.nd.rms_norm(empty, one).shape == (2, 0)
        assert mx.nd.postfix(empty, one, one, program="a b + sum:1").asnumpy().tolist() == [
            [0],
            [0],
        ]


def test_a_value_has_the_arithmetic_of_an_expr():
    x = np.array([[1, 2, 6], [0, 5, 1]], "float32")
    first, second = (out.asnumpy() for out in mx.nd.value_arithmetic(mx.nd.array(x)))
    centred = x - x.mean(1, keepdims=True)
    assert_close(first, 2 * np.sqrt(((1 - centred) ** 2).sum(0, keepdims=True)))
    assert_close(second, 2 * np.maximum(np.exp(x) / np.exp(x).sum(0), np.float32(0.25)))


def test_gradients_of_broadcast_inputs_leave_no_memory_behind():
    script = f"""
        import resource
        mx.library.load({LIBRARIES[1]!r}, verbose=False)
        data, gamma, peaks = mx.nd.ones((512, 1024)), mx.nd.ones(1024), []
        gamma.attach_grad()
        for step in range(400):
            with mx.autograd.record():
                out = mx.nd.rms_norm(data, gamma)
            out.backward(data)
            peaks.append(int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize())
        assert peaks[-1] - peaks[50] < 12 << 20, peaks[::50]
    """
    run_script(script, OMP_NUM_THREADS="2")
