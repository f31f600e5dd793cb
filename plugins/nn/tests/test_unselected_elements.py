"""What an operator leaves out of its result adds no NaN to a gradient."""

import mxnet as mx
import numpy as np
import pytest

nd = mx.nd
NAN = np.nan
FIRST_ROW = [[1, 1], [0, 0]]


def first_row(function):
    return lambda x: nd.where(nd.array([1, 0]), function(x), nd.zeros(2))


# Each reads the first row of its input alone, or the first element of each column.
FUNCTIONS = {
    "where": lambda x: nd.where(nd.array(FIRST_ROW), x, nd.zeros((2, 2))).sqrt(),
    "SequenceMask": lambda x: nd.SequenceMask(x, nd.ones(2), True).sqrt(),
    "SequenceLast": lambda x: nd.SequenceLast(x.log(), nd.ones(2), True),
    "pick": lambda x: nd.pick(x.log(), nd.zeros(2), axis=0),
    "take": lambda x: nd.take(x.log(), nd.zeros(1)),
    "boolean_mask": lambda x: nd.contrib.boolean_mask(x.log(), nd.array([1, 0])),
    "nansum": lambda x: nd.nansum(x.log(), axis=0),
    "norm": first_row(lambda x: nd.norm(x, axis=1)),
    "prod": first_row(lambda x: nd.prod(x, axis=1)),
    "max": first_row(lambda x: nd.max(x, axis=1)),
    "moments": first_row(lambda x: nd.moments(x, axes=1)[1]),
    "np.std": first_row(lambda x: x.as_np_ndarray().std(axis=1).as_nd_ndarray()),
}


def gradient(function, data):
    x = nd.array(data)
    x.attach_grad()
    with mx.autograd.record():
        y = function(x)
    y.backward()
    return x.grad.asnumpy()


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_row_that_is_left_out(name):
    got = gradient(FUNCTIONS[name], [[1, 4], [NAN, NAN]])
    assert np.isfinite(got[0]).all() and got[0].any()
    assert got[1].tolist() == [0, 0]


def test_dropped_elements():
    got = gradient(lambda x: nd.Dropout(x, 0.5).sqrt(), np.full(64, 2))
    assert sorted(set(got.round(5))) == [0, 0.5]


def test_steps_past_the_length_in_ctc():
    def loss(x):
        return nd.ctc_loss(x, nd.ones((1, 1)), nd.array([2]), use_data_lengths=True) * np.inf

    assert gradient(loss, np.ones((3, 1, 2)))[2].tolist() == [[0, 0]]
