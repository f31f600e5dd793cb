"""Arrays whose memory is shared: DLPack, and the segments of DataLoader's workers."""

import gc
import os
import pickle
import weakref
from multiprocessing.reduction import ForkingPickler

import mxnet as mx
import numpy as np
import pytest

DTYPES = ["float16", "float32", "float64", "uint8", "int8", "int32", "int64"]
SHARED = mx.Context("cpu_shared", 0)


class Exported:
    """What NumPy wants around a capsule."""

    def __init__(self, array):
        self.capsule = array.to_dlpack_for_write()

    def __dlpack__(self):
        return self.capsule


@pytest.mark.parametrize("dtype", DTYPES)
def test_numpy_sees_an_exported_view_after_the_array_is_gone(dtype):
    array = mx.nd.array([[1, 2], [3, 4]], dtype=dtype)
    seen = np.from_dlpack(Exported(array[1]))
    array += 1
    del array
    assert (seen.dtype, seen.tolist()) == (dtype, [4, 5])


@pytest.mark.parametrize("dtype", DTYPES)
def test_imported_tensor_is_shared_and_given_back(dtype):
    source = np.arange(7, dtype=dtype)[1:].reshape(2, 1, 3)
    alive, array = weakref.ref(source), mx.nd.from_dlpack(source.__dlpack__())
    array *= 2
    assert source.ravel().tolist() == [2, 4, 6, 8, 10, 12]
    row = array[1]
    del source, array
    assert alive() is not None
    del row
    assert alive() is None


def test_from_numpy_keeps_its_source():
    array = mx.nd.from_numpy(np.array([True, False]))
    gc.collect()
    assert array.asnumpy().tolist() == [True, False]


def test_own_tensor_comes_back_as_an_alias_that_may_overlap():
    array = mx.nd.arange(1000)
    alias = mx.nd.from_dlpack(array.to_dlpack_for_write())
    mx.nd.reverse(array, axis=0, out=alias)
    assert array.asnumpy().tolist() == list(range(999, -1, -1))


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (np.zeros((2, 3)).T, r"strides \(1, 3\) are not row-major"),
        (np.zeros(2, "uint16"), "no array has its type"),
        (np.zeros(9, "uint8")[1:].view("float32"), "not aligned for float32"),
    ],
)
def test_tensor_that_cannot_be_an_array_is_refused(source, cause):
    with pytest.raises(mx.MXNetError, match=cause):
        mx.nd.from_dlpack(source.__dlpack__())


def test_sparse_array_is_not_exported():
    with pytest.raises(mx.MXNetError, match="tostype"):
        mx.nd.sparse.csr_matrix(([1], [0], [0, 1]), shape=(1, 1)).to_dlpack_for_read()


def descriptors_of(file):
    paths = (entry.path for entry in os.scandir("/proc/self/fd"))
    return sum(os.path.exists(path) and os.path.samestat(os.stat(path), file) for path in paths)


def test_forked_child_writes_shared_memory_only():
    shared, private = mx.nd.zeros(2, SHARED), mx.nd.zeros(2)
    if (child := os.fork()) == 0:
        shared[:] = private[:] = 7
        os._exit(0)
    os.waitpid(child, 0)
    assert (shared.asnumpy().tolist(), private.asnumpy().tolist()) == ([7, 7], [0, 0])


def test_view_of_a_shared_array_is_sent_as_itself():
    rows = mx.nd.array([[1, 2], [3, 4]], SHARED)
    assert pickle.loads(ForkingPickler.dumps(rows[1])).asnumpy().tolist() == [3, 4]


def test_descriptors_have_one_owner_and_are_closed():
    array = mx.nd.ones(3, SHARED)
    handle = array._to_shared_mem()
    file = os.fstat(handle[1])
    with pytest.raises(mx.MXNetError, match="it has 12 bytes, not 16"):
        mx.nd.ndarray._new_from_shared_mem(*handle[:2], (4,), "float32")
    alias = mx.nd.NDArray(mx.nd.ndarray._new_from_shared_mem(*handle))
    alias += 1
    del alias
    assert (descriptors_of(file), array.asnumpy().tolist()) == (1, [2, 2, 2])
    del array
    assert descriptors_of(file) == 0


def test_workers_send_their_batches():
    data = np.arange(40, dtype="float32").reshape(20, 2)
    dataset = mx.gluon.data.ArrayDataset(data).transform(lambda row: mx.nd.array(row) * 2)
    batches = list(mx.gluon.data.DataLoader(dataset, batch_size=3, num_workers=2))
    assert np.array_equal(np.concatenate([batch.asnumpy() for batch in batches]), data * 2)
