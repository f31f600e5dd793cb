import ctypes

import mxnet as mx
import numpy as np

from support import STOCK, assert_close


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


def monitored_backward():
    """What a monitor sees of a net where `hidden` has two readers, and the weights' gradients."""
    hidden = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=2, name="first")
    branches = mx.sym.tanh(hidden, name="tanh"), mx.sym.sigmoid(hidden, name="sigmoid")
    net = mx.sym.BatchNorm(mx.sym.elemwise_mul(*branches, name="mul"), name="norm")
    executor, seen = net.simple_bind(mx.cpu(), data=(4, 3)), {}
    rng = np.random.default_rng(0)
    for array in executor.arg_arrays:
        array[:] = rng.uniform(-1, 1, array.shape)

    def keep(name, handle):
        seen[name.decode()] = mx.nd.NDArray(ctypes.c_void_p(handle)).copy()

    executor.set_monitor_callback(keep)
    executor.forward(is_train=True)
    executor.backward(mx.nd.array(rng.uniform(-1, 1, (4, 2))))
    seen = {name: array.asnumpy() for name, array in seen.items() if "_backward" in name}
    return seen | {name: array.asnumpy() for name, array in executor.grad_dict.items()}


def test_a_monitor_sees_the_gradients_that_stock_shows():
    found, expected = monitored_backward(), STOCK.call(monitored_backward)
    assert sorted(found) == sorted(expected)
    for name, array in found.items():
        assert_close(array, expected[name], rtol=1e-3, atol=1e-4)


def test_a_gradient_that_is_not_needed_is_shown_as_zeros():
    product, seen = mx.sym.elemwise_mul(mx.sym.var("a"), mx.sym.var("b"), name="mul"), {}
    arrays = {"a": mx.nd.array([2]), "b": mx.nd.array([3])}
    executor = product.bind(mx.cpu(), arrays, args_grad={"a": mx.nd.zeros(1)})
    executor.set_monitor_callback(
        lambda name, array: seen.update({name: mx.nd.NDArray(ctypes.c_void_p(array)).asscalar()})
    )
    executor.forward(is_train=True)
    executor.backward(mx.nd.array([5]))
    assert seen == {b"mul_output": 6, b"mul_backward_output0": 15, b"mul_backward_output1": 0}
