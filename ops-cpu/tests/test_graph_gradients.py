"""What runs when a hybridized block is trained, and the copies that it is spared."""

import mxnet as mx
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from support import assert_close
from support.profiles import profiled


def step(block, data):
    """The output, and the gradients of the data and the parameters."""
    data.attach_grad()
    with mx.autograd.record():
        out = block(data)
    out.backward(out.cos())
    gradients = [parameter.grad() for parameter in block.collect_params().values()]
    return [array.asnumpy() for array in [out, data.grad, *gradients]]


def check_hybridized(block, shape, tmp_path):
    """Compares it with the eager block, and returns the operators that have run."""
    mx.random.seed(0)
    block.initialize(mx.init.Uniform(0.5))
    data = mx.nd.random.normal(shape=shape)
    expected = step(block, data)
    block.hybridize()
    for actual, wanted in zip(step(block, data), expected, strict=True):
        assert_close(actual, wanted, rtol=1e-4, atol=1e-5)
    return profiled(lambda: step(block, data), tmp_path)


def test_layer_norm_keeps_its_kernels(tmp_path):
    ran = check_hybridized(mx.gluon.nn.LayerNorm(), (70, 50), tmp_path)
    assert (ran["LayerNorm"], ran["_backward_LayerNorm"]) == (1, 1)
    assert "_expression" not in ran


def test_recurrent_weights_are_not_packed_and_unpacked(tmp_path):
    ran = check_hybridized(mx.gluon.rnn.LSTM(4, input_size=3), (5, 2, 3), tmp_path)
    assert not {"Concat", "_split_v2", "_strided"} & set(ran)


@pytest.mark.parametrize("seed", range(30))
def test_cuts_of_a_concatenation_have_the_right_elements(seed):
    rng = np.random.default_rng(seed)
    shape, (joined, cut) = rng.integers(1, 4, 2), rng.integers(0, 2, 2)
    parts = rng.random((3, *shape), "float32")
    whole = np.concatenate(parts, joined)
    length = whole.shape[cut]
    places = tuple(place for place in range(1, length) if rng.random() < 0.6) or 1
    symbol = mx.sym.concat(*map(mx.sym.var, "abc"), dim=int(joined))
    pieces = mx.sym.split_v2(symbol, places, axis=int(cut))
    first = symbol.slice_axis(int(joined), 0, int(shape[joined]))
    inputs = [mx.nd.array(part) for part in parts]
    outputs = mx.nd.CachedOp(mx.sym.Group([*pieces, first, first.transpose()]))(*inputs)
    for array in inputs:
        array[:] = 0
    expected = [*np.split(whole, places, cut), parts[0], parts[0].T]
    for actual, wanted in zip(outputs, expected, strict=True):
        assert_array_equal(actual.asnumpy(), wanted)
