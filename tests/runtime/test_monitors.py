import ctypes

import mxnet as mx


def test_handles_that_a_monitor_keeps_do_not_pile_up():
    data, kept = mx.nd.ones(3), []
    executor = ((mx.sym.var("x") + 1) * 2).bind(mx.cpu(), [data])
    executor.set_monitor_callback(
        lambda _, array: kept.append(mx.nd.NDArray(ctypes.c_void_p(array)))
    )
    for turn in range(3):
        data[:] = turn
        assert executor.forward()[0].asnumpy().tolist() == [2 * turn + 2] * 3
    assert [array[0].asscalar() for array in kept] == [3, 6] * 3
