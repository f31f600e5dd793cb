"""Sparse arrays themselves: their format, files, the key-value store, and what their use costs."""

import pickle

import mxnet as mx
import numpy as np
import pytest
from mxnet.ndarray.sparse import csr_matrix, row_sparse_array

from support import STOCK, assert_close

MATRIX = [[0, 1, 2], [0, 0, 0], [3, 0, 0]]
STYPES = ["default", "row_sparse", "csr"]


def parts(array):
    lists = [array.data, array.indices] + ([array.indptr] if array.stype == "csr" else [])
    return [array.stype, array.shape, array.dtype, *(part.asnumpy().tolist() for part in lists)]


@pytest.mark.parametrize("source", STYPES)
@pytest.mark.parametrize("target", STYPES)
def test_copies_convert_storage_and_type(source, target):
    out = mx.nd.ones((3, 3), mx.cpu(1), "float64").tostype(target)
    # The frontend's sparse `copyto` refuses the other sparse storage, which the library takes.
    mx.nd.NDArray.copyto(mx.nd.array(MATRIX, dtype="int32").tostype(source), out)
    assert_close(out.asnumpy(), np.array(MATRIX, "float64"))
    if target != "default":
        assert parts(out) == parts(mx.nd.array(MATRIX, dtype="float64").tostype(target))
        assert out.data.context == out.indices.context == mx.cpu(1)


def test_negative_zero_is_left_out_and_nan_is_kept():
    dense = mx.nd.array([[-0.0, 0], [np.nan, 0]])
    assert dense.tostype("row_sparse").indices.asnumpy().tolist() == [1]
    assert dense.tostype("csr").indptr.asnumpy().tolist() == [0, 0, 1]


def test_unsorted_indices_are_used_in_order_and_shown_as_given():
    csr = csr_matrix(([2, 1, 3], [2, 1, 0], [0, 2, 2, 3]), shape=(3, 3))
    rows = row_sparse_array(([MATRIX[2], MATRIX[0]], [2, 0]), shape=(3, 3))
    for array in (csr, rows):
        before = parts(array)
        assert (array + array.asnumpy().sum() * 0).asnumpy().tolist() == MATRIX
        assert parts(array) == before
        with pytest.raises(mx.MXNetError, match="indices must rise"):
            array.check_format()


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int8", "int32", "int64"])
def test_repeated_columns_are_summed_but_fail_the_format_check(dtype):
    matrix = csr_matrix(([1, 2, 3, -9, 5], [1, 1, 0, 1, 1], [0, 1, 1, 5]), (3, 2), dtype=dtype)
    assert matrix.asnumpy().tolist() == [[0, 1], [0, 0], [3, -2]]
    with pytest.raises(mx.MXNetError, match="row 2: its column indices must rise"):
        matrix.check_format()


def test_an_unsorted_weight_keeps_its_update():
    weight = row_sparse_array(([[20], [10]], [1, 0]), shape=(2, 1))
    mx.nd.sgd_update(weight, row_sparse_array(([[1]], [0]), shape=(2, 1)), out=weight, lr=1)
    assert parts(weight)[3:] == [[[9], [20]], [0, 1]]


@pytest.mark.parametrize(
    ("make", "arrays", "cause"),
    [
        (row_sparse_array, ([[1, 1], [2, 2]], [1, 1]), "row index 1 twice"),
        (row_sparse_array, ([[1, 1], [2, 2]], [2, 0]), "row index 2, but 2 rows"),
        (row_sparse_array, ([[1, 1]], [-1]), "row index -1"),
        (row_sparse_array, ([[1, 1]], [0, 1]), r"data has shape \(1, ?2\)"),
        (csr_matrix, ([1], [2], [0, 1, 1]), "column index 2, but 2 columns"),
        (csr_matrix, ([1], [0], [0, 5, 1]), "indptr must go from 0 to 1"),
        (csr_matrix, ([1], [0], [0, 1]), "indptr has 2 elements for 2 rows"),
    ],
)
def test_malformed_arrays_are_refused_when_used(make, arrays, cause):
    array = make(arrays, shape=(2, 2))
    with pytest.raises(mx.MXNetError, match=f"dot: .*malformed.*{cause}"):
        mx.nd.dot(array, mx.nd.ones((2, 2))).wait_to_read()
    with pytest.raises(mx.MXNetError, match=cause):
        pickle.dumps(array)


def samples():
    dense = mx.nd.array(MATRIX, dtype="float16")
    empty = [mx.nd.zeros((2, 3), stype=stype) for stype in STYPES[1:]]
    return [dense.tostype("csr"), dense.reshape(3, 1, 3).tostype("row_sparse"), *empty]


def save(path):
    arrays = samples()
    mx.nd.waitall()  # Stock writes a part's shape without waiting for it.
    mx.nd.save(path, arrays)
    return pickle.dumps(arrays)


def load(path, pickled):
    arrays = mx.nd.load(path) + pickle.loads(pickled)
    return [(array.stype, array.dtype, array.asnumpy().tolist()) for array in arrays]


def test_files_and_pickles_move_both_ways(tmp_path):
    ours, stocks = str(tmp_path / "ours.params"), str(tmp_path / "stocks.params")
    expected = [(array.stype, array.dtype, array.asnumpy().tolist()) for array in samples()] * 2
    assert STOCK.call(load, ours, save(ours)) == expected
    assert load(stocks, STOCK.call(save, stocks)) == expected


def use_store(key):
    store = mx.kv.create()
    store.init(key, mx.nd.arange(1, 11).reshape(5, 2).tostype("row_sparse"))
    store.set_optimizer(mx.optimizer.SGD(learning_rate=0.5, wd=0.25))
    store.push(key, [row_sparse_array(([[2, 4]], [row]), shape=(5, 2)) for row in (1, 3, 1)])
    some, ignored, whole = (mx.nd.zeros((5, 2), stype="row_sparse") for _ in range(3))
    store.row_sparse_pull(key, out=some, row_ids=mx.nd.array([[3, 0], [3, 1]]))
    store.pull(key, out=ignored)
    store.pull(key, out=whole, ignore_sparse=False)
    return parts(some), ignored.asnumpy().tolist(), parts(whole)


@pytest.mark.parametrize("key", [3, "weight"])
def test_key_value_store(key):
    assert use_store(key) == STOCK.call(use_store, key)


def test_bad_row_pulls():
    store, out = mx.kv.create(), mx.nd.zeros((2, 2), stype="row_sparse")
    store.init(0, mx.nd.ones((2, 2)).tostype("row_sparse"))
    with pytest.raises(mx.MXNetError, match=r"key 0: .*row_sparse array as out"):
        store.row_sparse_pull(0, out=mx.nd.zeros((2, 2)), row_ids=mx.nd.array([0]))
    store.row_sparse_pull(0, out=out, row_ids=mx.nd.array([2]))
    with pytest.raises(mx.MXNetError, match="indices holds 2"):
        out.wait_to_read()


# No machine has the memory for a dense array with this many rows, so these fail unless every step
# costs in proportion to what is stored.
VAST = 2**31 - 1
WIDTH = 1000


def vast_weight(grad_req="write"):
    weight = row_sparse_array((np.ones((2, WIDTH), "float32"), [5, VAST - 1]), shape=(VAST, WIDTH))
    weight.attach_grad(grad_req)
    return weight


def rows_of(array):
    return dict(zip(array.indices.asnumpy(), array.data[:, 0].asnumpy(), strict=True))


@pytest.mark.parametrize("hybridized", [False, True])
def test_embedding_gradients_and_their_sums_stay_sparse(hybridized):
    def twice(F, words, weight):
        attrs = {"input_dim": VAST, "output_dim": WIDTH, "sparse_grad": True}
        return F.Embedding(words, weight, **attrs) + F.Embedding(words, weight * 3, **attrs)

    weight, words = vast_weight("add"), mx.nd.array([5, 9, 5], dtype="int64")
    cached = mx.nd.CachedOp(twice(mx.sym, mx.sym.var("words"), mx.sym.var("weight")))
    for _ in range(2):
        with mx.autograd.record():
            out = cached(words, weight) if hybridized else twice(mx.nd, words, weight)
        out.backward()
    assert out[:, 0].asnumpy().tolist() == [4, 0, 4]
    assert rows_of(weight.grad) == {5: 16, 9: 8}


def test_products_and_their_gradients_stay_sparse():
    data, weight = csr_matrix(([2, 3, 4], [5, 7, 5], [0, 2, 3]), shape=(2, VAST)), vast_weight()
    with mx.autograd.record():
        squares = mx.nd._internal._square_sum(weight, axis=1, keepdims=True)
        out = mx.nd.dot(data, weight).sum(axis=1) + mx.nd.dot(data, squares).flatten()[:, 0]
    out.backward()
    assert out.asnumpy().tolist() == [4 * WIDTH, 8 * WIDTH]
    assert rows_of(weight.grad) == {5: 18, 7: 3}
