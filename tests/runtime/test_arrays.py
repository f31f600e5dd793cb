"""Arrays, views, aliasing, threads, seeds and the C API's refusals."""

import ctypes
import pickle
import threading

import mxnet as mx
import numpy as np
import pytest

from support import ROOT, remx_with
from support.programs import run_script

LIB = mx.base._LIB
DTYPES = ["float32", "float64", "float16", "uint8", "int8", "int32", "int64", "bool"]


@pytest.mark.parametrize("dtype", DTYPES)
def test_views_write_through_and_pickle(dtype):
    expected = (np.arange(24).reshape(4, 3, 2) % 2).astype(dtype)
    array = mx.nd.array(expected, dtype=dtype)
    array[1][:] = expected[1] = np.ones((3, 2), dtype)
    array[2:4].reshape(0, -1)[:] = expected[2:4] = 0
    result = pickle.loads(pickle.dumps(array)).asnumpy()
    assert result.dtype == expected.dtype and (result == expected).all()


def test_bfloat16_keeps_eight_bits():
    bfloat16 = np.dtype([("bfloat16", np.uint16)])
    array = mx.nd.amp_cast(mx.nd.array([1, 257, 3.5]), dtype=bfloat16)
    assert mx.nd.amp_cast(array + array, dtype="float32").asnumpy().tolist() == [2, 512, 7]


@pytest.mark.parametrize("seed", range(20))
def test_overlapping_operands_are_read_before_they_are_written(seed):
    random = np.random.RandomState(seed)
    size = random.choice([4, 40, 40_000])
    expected = random.randint(0, 9, 2 * size).astype("float32")
    array = mx.nd.array(expected)
    a, b, out = (slice(start, start + size) for start in random.choice([0, 0, 1, size], 3))
    mx.nd.elemwise_sub(array[a], array[b], out=array[out])
    expected[out] = expected[a] - expected[b]
    mx.nd.reverse(array[a], axis=0, out=array[out])
    expected[out] = expected[a][::-1].copy()
    assert (array.asnumpy() == expected).all()


def test_threads_that_share_arrays_lose_no_update():
    a, b = mx.nd.zeros(50_000), mx.nd.zeros(50_000)

    def work(mine, other):
        for _ in range(200):
            mx.nd.add_n(mine, other * 0, out=mx.nd.empty(mine.shape))
            mine += 1

    threads = [threading.Thread(target=work, args=pair) for pair in [(a, b), (b, a)] * 2]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (a.asnumpy() == 400).all() and (b.asnumpy() == 400).all()


def test_fork_while_other_threads_compute():
    script = """
        import os, threading
        x, running = mx.nd.zeros(200_000), True
        def work():
            while running:
                x.__iadd__(1)
        thread = threading.Thread(target=work)
        thread.start()
        for _ in range(20):
            if (child := os.fork()) == 0:
                os._exit(len(set((x + 1).asnumpy())) - 1)
            assert os.waitpid(child, 0)[1] == 0
        running = False
    """
    run_script(script)


def draws():
    mx.random.seed(7)
    with mx.autograd.train_mode():
        dropped = mx.nd.Dropout(mx.nd.ones(100_000))
    arrays = [dropped, mx.nd.random.normal(shape=100_000), mx.nd.random.normal(shape=100_000)]
    return np.stack([array.asnumpy() for array in arrays])


def test_random_streams_do_not_depend_on_the_thread_count():
    here = draws()
    assert (here[1] != here[2]).mean() > 0.99
    for count in ("1", "5"):
        assert (remx_with(OMP_NUM_THREADS=count).call(draws) == here).all()


def test_devices_keep_their_id_and_mix():
    total = mx.nd.ones(2, mx.cpu(3)) + mx.nd.ones(2, mx.cpu(1))
    assert total.context == mx.cpu(3) and total.asnumpy().tolist() == [2, 2]


def test_array_of_more_than_2_to_the_31_elements():
    array = mx.nd.empty(2**31 + 8, dtype="uint8")
    array[2**31 + 4 :][:] = 5
    assert array.shape == (2**31 + 8,) and array[2**31 + 7].asscalar() == 5


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda x: mx.nd.sum(x, axes=1), "sum: there is no parameter 'axes'"),
        (lambda x: mx.nd.Activation(x, act_type="rlu"), "Activation: .*act_type cannot be 'rlu'"),
        (lambda x: mx.nd.elemwise_add(x, x.T), r"elemwise_add: .*\(2, 3\) and \(3, 2\)"),
        (lambda x: x + x.astype("int32"), "float32 and int32"),
        (lambda x: mx.nd.relu(x, out=x[0]), r"relu: .*\(2, 3\) and \(3,\)"),
        (lambda x: x.reshape(7), r"\(7,\) does not fit"),
        (lambda x: x.as_in_context(mx.gpu(63)), r"cannot use gpu\(63\)"),
        (lambda x: mx.nd.zeros((2**30,) * 3), "too large"),
        (lambda x: mx.nd.zeros((2**30, 2**28)), "out of memory"),
    ],
)
def test_mistakes_name_their_cause(mistake, cause):
    x = mx.nd.ones((2, 3))
    with pytest.raises(mx.MXNetError, match=cause):
        mistake(x)
    assert x.sum().asscalar() == 6


def test_unknown_operator_and_wrong_handles():
    out, symbol = ctypes.byref(ctypes.c_void_p()), mx.sym.var("x")
    for call, cause in [
        (lambda: LIB.NNGetOpHandle(b"absent", out), "there is no operator absent"),
        (lambda: LIB.NNGetOpHandle(None, out), "string argument is null"),
        (lambda: LIB.MXNDArrayDetach(None, out), "NDArrayHandle is null"),
        (lambda: LIB.MXNDArrayCreateNone(None), "pointer for a result is null"),
        (lambda: LIB.MXExecutorForward(None, 0), "ExecutorHandle is null"),
        (lambda: LIB.MXNDArrayDetach(symbol.handle, out), "not a valid NDArrayHandle"),
    ]:
        assert call() != 0 and cause in LIB.MXGetLastError().decode()


def test_every_c_function_exists_and_survives_null_arguments():
    script = """
        import csv, ctypes, os
        for row in csv.DictReader(open(os.environ["TABLE"]), delimiter="\\t"):
            status = getattr(mx.base._LIB, row["name"])(*[ctypes.c_void_p()] * 40)
            assert status in (0, -1) or row["name"].endswith("LastError"), row["name"]
        assert mx.nd.ones(2).sum().asscalar() == 2
    """
    run_script(script, TABLE=str(ROOT / "tests/conformance/c-api.tsv"))
