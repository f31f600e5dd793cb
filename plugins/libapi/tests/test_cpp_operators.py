import ctypes
import gc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import mxnet as mx
import numpy as np
import pytest

from support import STOCK, Case, assert_close, check
from support.programs import run_script
from support.simulator import simulated_gpus

pytestmark = pytest.mark.usefixtures("cpp_library")


def test_stateless_operator_and_its_gradient():
    case = Case("cpp_pair", [(2, 3), (2, 3)], {"scale": 1.5})
    # Stock has no names for the inputs, which the comparison of symbols would ask for.
    check(replace(case, graph=False))
    check(replace(case, expect=lambda a, b: [1.5 * a * b, a + b]))


def test_functions_for_a_gpu_run_there_and_others_on_copies(cpp_library):
    script = f"""
        mx.library.load({str(cpp_library)!r})
        data = mx.nd.array([5], mx.gpu(1))
        data.attach_grad()
        with mx.autograd.record():
            result = mx.nd.cpp_square(mx.nd.cpp_gpu_only(data))
        result.backward()
        assert (result.asscalar(), data.grad.asscalar()) == (36, 13)
    """
    warnings = run_script(script, **simulated_gpus()).stderr
    assert "cpp_square has no GPU kernel" in warnings and "cpp_gpu_only has no" not in warnings


def infer_from_first_input():
    pair = mx.sym.cpp_pair(mx.sym.var("a"), mx.sym.var("b"), scale=1, name="pair")
    return pair.list_outputs(), pair.infer_shape(a=(2, 3)), pair.infer_type(a="float32")


def test_rules_fill_in_other_inputs():
    assert infer_from_first_input() == STOCK.call(infer_from_first_input)


def test_rules_wait_for_the_first_input():
    described = mx.sym.cpp_describe(mx.sym.var("data"))
    assert described.infer_shape_partial()[1] == [()]


def describe(dtype):
    return mx.nd.cpp_describe(mx.nd.zeros((2, 1, 4), mx.cpu(1), dtype)).asnumpy()


@pytest.mark.parametrize("dtype", ["float16", "float64", "uint8", "int8", "int32", "int64"])
def test_tensors_are_described_as_on_stock(dtype):
    assert_close(describe(dtype), STOCK.call(describe, dtype))


def test_scalars_and_empty_arrays():
    with mx.np_shape():
        assert list(mx.nd.cpp_describe(mx.nd.zeros(())).asnumpy()) == [0, 0]
        assert mx.nd.cpp_pair(*[mx.nd.zeros((0, 2))] * 2, scale=1)[1].asnumpy().shape == (0, 2)


def tally_three_times():
    data, total = mx.nd.array([1, 2]), mx.nd.array([10, 20])
    first = mx.nd.cpp_tally(data, total)
    symbol = mx.sym.cpp_tally(mx.sym.var("data"), mx.sym.var("total"))
    executor = symbol.bind(mx.cpu(), [data], aux_states=[total])
    later = [executor.forward()[0].asnumpy().tolist() for _ in range(2)]
    return symbol.list_auxiliary_states(), first.asnumpy().tolist(), later, total.asnumpy().tolist()


def test_mutated_input():
    expected = (["total"], [10, 20], [[11, 22], [12, 24]], [13, 26])
    assert tally_three_times() == STOCK.call(tally_three_times) == expected


def square_in_two_executors():
    symbol, results = mx.sym.cpp_square(mx.sym.var("data")), []
    for _ in range(2):
        gradient = mx.nd.zeros(1)
        executor = symbol.bind(mx.cpu(), [mx.nd.array([3])], [gradient])
        for is_train in [False, False, True, True, True]:
            results.append(executor.forward(is_train)[0].asscalar())
            if is_train:
                executor.backward(mx.nd.ones(1))
        results.append(gradient.asscalar())
    return results + [mx.nd.cpp_square(mx.nd.array([3])).asscalar() for _ in range(2)]


def test_a_state_lives_as_long_as_its_executor():
    expected = [9, 10, 11, 12, 13, 6] * 2 + [9, 9]
    assert square_in_two_executors() == STOCK.call(square_in_two_executors) == expected


@pytest.mark.parametrize("hybridize", [False, True])
def test_each_backward_gets_the_state_of_its_forward(hybridize):
    block = mx.gluon.nn.HybridLambda("cpp_square")
    block.hybridize(hybridize)
    inputs = [mx.nd.array([1, 2]), mx.nd.array([3, 4]), mx.nd.array([5])]
    for data in inputs:
        data.attach_grad()
    with mx.autograd.record():
        outputs = [block(data) for data in inputs]
    mx.autograd.backward(outputs)
    for data in inputs:
        assert_close(data.grad.asnumpy(), 2 * data.asnumpy())


def test_states_are_destroyed(cpp_library):
    count = ctypes.CDLL(cpp_library).count_live_states
    gc.collect()
    before = count()
    executor = mx.sym.cpp_square(mx.sym.var("data")).simple_bind(mx.cpu(), data=(2,))
    executor.forward(is_train=True)[0].wait_to_read()
    assert count() == before + 1
    del executor
    for _ in range(10):
        mx.nd.cpp_square(mx.nd.ones(2)).wait_to_read()
    gc.collect()
    assert count() == before


def test_random_states_do_not_depend_on_earlier_calls():
    def draw(size):
        mx.random.seed(5)
        return mx.nd.cpp_noise(mx.nd.zeros(size)).asnumpy()

    draws = [draw(size) for size in [3, 3, 40, 7, 2000, 40, 2000]]
    for values in draws:
        assert_close(values, draws[-1][: len(values)], rtol=0, atol=0)


def test_random_states_follow_the_seed():
    def draw_twice(seed):
        mx.random.seed(seed)
        return np.stack([mx.nd.cpp_noise(mx.nd.zeros((700, 1024))).asnumpy() for _ in range(2)])

    first = draw_twice(1)
    assert_close(draw_twice(1), first, rtol=0, atol=0)
    assert np.mean(draw_twice(2) == first) < 1e-3
    assert np.mean(first[0] == first[1]) < 1e-3
    assert np.mean(first[..., 0] == first[..., 1]) < 1e-2
    counts, _ = np.histogram(first, bins=10, range=(0, 1))
    np.testing.assert_allclose(counts, first.size / 10, rtol=0.02)


def test_calls_from_many_threads():
    def product(number):
        data = mx.nd.full(1000, number)
        return mx.nd.cpp_pair(data, mx.nd.cpp_square(data), scale=2)[0].asnumpy()[-1]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(product, range(50))) == [2 * number**3 for number in range(50)]


def failure(call):
    with pytest.raises(mx.MXNetError) as raised:
        call().wait_to_read()
    return str(raised.value)


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("hiccups", ["Forward", "operators.cc", "failed with hiccups"]),
        ("silent", ["Forward", "no reason"]),
        ("throw", ["Forward", "thrown on purpose"]),
        ("throw_int", ["no std::exception"]),
        ("workspace", ["alloc_cpu", "-8"]),
        ("unset", ["parseAttrs", "-1 inputs"]),
        ("index", ["mutateInputs", "input 5"]),
        ("sparse", ["inferSType", "wants csr"]),
        ("dense", ["alloc_sparse", "output 0 is not sparse"]),
    ],
)
def test_failure_names_the_operator_and_the_library(cpp_library, fault, words):
    failure(lambda: mx.nd.cpp_faulty(mx.nd.ones(1), fault="an earlier call"))
    message = failure(lambda: mx.nd.cpp_faulty(mx.nd.ones(1), fault=fault))
    assert all(word in message for word in ["cpp_faulty", cpp_library, *words]), message
    assert "an earlier call" not in message


def twice(stype):
    out = mx.nd.cpp_twice(mx.nd.array([[0, 1, 2], [0, 0, 0], [3, 0, 0]]).tostype(stype))
    return out.stype, out.indices.asnumpy().tolist(), out.asnumpy().tolist()


@pytest.mark.parametrize("stype", ["csr", "row_sparse"])
def test_sparse_tensors(stype):
    assert twice(stype) == STOCK.call(twice, stype)
    data = mx.nd.eye(2).tostype(stype)
    data.attach_grad()
    with mx.autograd.record():
        out = mx.nd.cpp_twice(data)
    out.backward(data * 3)
    assert data.grad.asnumpy().tolist() == [[6, 0], [0, 6]]


def test_sparse_tensors_that_cannot_work():
    assert "the input is dense" in failure(lambda: mx.nd.cpp_twice(mx.nd.ones(2)))
    message = failure(lambda: mx.nd.cpp_faulty(mx.nd.ones(2), fault="repeats"))
    assert "cpp_faulty" in message and "row index 0 twice" in message


def test_calls_that_cannot_work():
    data = mx.nd.ones(2)
    assert "exception" in failure(lambda: mx.nd.cpp_faulty(data))
    assert "type 1 is not float32" in failure(lambda: mx.nd.cpp_noise(data.astype("float64")))
    assert "no type bool" in failure(lambda: mx.nd.cpp_describe(data.astype("bool")))
    assert "(3,)" in failure(lambda: mx.nd.cpp_tally(data, mx.nd.ones(3)))
    assert "2 inputs" in failure(lambda: mx.nd.cpp_tally(data))
    assert "other devices" in failure(lambda: mx.nd.cpp_gpu_only(data).wait_to_read())
    assert "no subgraph" in failure(lambda: mx.nd._internal._cpp_subgraph(data))


def test_missing_gradient():
    data = mx.nd.ones(2)
    data.attach_grad()
    with mx.autograd.record():
        noise = mx.nd.cpp_noise(data)
    with pytest.raises(mx.MXNetError, match=r"cpp_noise.*no gradient"):
        noise.backward()
