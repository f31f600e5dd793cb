"""Arrays of more than 2^31 elements. Pages that are never written take no memory."""

import mxnet as mx
import pytest

from support.programs import run_script

SIZE = 2**31 + 8


@pytest.fixture(params=["uint8", "int8"])
def large(request):
    """It is too large for the pool, so its pages are fresh, and zero."""
    array = mx.nd.empty(SIZE, dtype=request.param)
    array[-3:] = mx.nd.array([5, 9, 7], dtype=request.param)
    return array


def test_feature_is_reported():
    assert mx.runtime.Features().is_enabled("INT64_TENSOR_SIZE")


def test_views_and_indices_reach_the_end(large):
    assert (large.shape, large.size) == ((SIZE,), SIZE)
    assert mx.nd.size_array(large).asscalar() == SIZE
    assert large[SIZE - 2].asscalar() == 9
    assert large.reshape((2, -1))[1, -3:].asnumpy().tolist() == [5, 9, 7]
    assert large.slice(begin=SIZE - 1, end=SIZE - 4, step=-1).asnumpy().tolist() == [7, 9, 5]
    indices = mx.nd.array([SIZE - 2, 0], dtype="int64")
    assert large.take(indices).asnumpy().tolist() == [9, 0]


def test_strides_span_it(large):
    columns = large.reshape((2, -1)).slice(begin=(0, -3), end=(2, None), step=(1, 2))
    assert columns.asnumpy().tolist() == [[0, 0], [5, 7]]
    assert large.slice(begin=6, end=None, step=2**30).asnumpy().tolist() == [0, 0, 9]


def test_symbol_is_inferred_and_bound(large):
    tail = mx.sym.var("x").slice_axis(axis=0, begin=SIZE - 2, end=None)
    assert tail.infer_shape(x=(SIZE,))[:2] == ([(SIZE,)], [(2,)])
    assert tail.bind(mx.cpu(), [large]).forward()[0].asnumpy().tolist() == [9, 7]


def test_views_start_past_32_bits():
    script = """
        size = 2**32 + 8
        array = mx.nd.empty(size, dtype="uint8")
        array[size - 2] = 9
        assert array[size - 3 :].asnumpy().tolist() == [0, 9, 0]
        rows = array.reshape((-1, 4)).as_np_ndarray()
        assert rows[-1, 1:].tolist() == array.as_np_ndarray()[-3:].tolist() == [0, 9, 0]
    """
    run_script(script, with_remx=True)
