"""The gradients that stock gives as zeros, against differences of the results."""

import mxnet as mx
import numpy as np
import pytest

from support import assert_close

RNG = np.random.default_rng(0)
STEP = 1e-6
BASIS = RNG.uniform(-1, 1, (2, 4, 4)) + 3 * np.eye(4)
DIAGONALIZABLE = BASIS * [3, 1, 4, 2] @ np.linalg.inv(BASIS)
WIDE = RNG.uniform(-1, 1, (2, 3, 5))
SINGULAR = np.array([[[1.0, 2, 3], [2, 4, 6], [1, 0, 1]], np.eye(3), np.ones((3, 3))])


def squared_vectors(a):
    """The signs of these eigenvectors are arbitrary."""
    values, vectors = mx.np.linalg.eig(a)
    return values, vectors * vectors


FUNCTIONS = {
    "eigh": (mx.np.linalg.eigh, BASIS),
    "eigh of the upper triangle": (lambda a: mx.np.linalg.eigh(a, "U"), BASIS),
    "eigvalsh": (mx.np.linalg.eigvalsh, BASIS),
    "eig": (squared_vectors, DIAGONALIZABLE),
    "eigvals": (mx.np.linalg.eigvals, DIAGONALIZABLE),
    "pinv of a wide matrix": (mx.np.linalg.pinv, WIDE),
    "pinv of a tall matrix": (mx.np.linalg.pinv, WIDE.swapaxes(1, 2).copy()),
    "pinv with equal singular values": (mx.np.linalg.pinv, np.eye(3)),
    "pinv that drops a value": (lambda a: mx.np.linalg.pinv(a, mx.np.array([0.6, 0.6])), WIDE),
    "det of singular matrices": (mx.np.linalg.det, SINGULAR),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_gradient(name):
    function, a = FUNCTIONS[name]

    def loss(x):
        results, weights = function(x), np.random.default_rng(1)
        results = results if isinstance(results, tuple) else [results]
        return sum((y * mx.np.array(weights.normal(size=y.shape))).sum() for y in results)

    with mx.np_shape():
        x, expected = mx.np.array(a), np.zeros(a.shape)
        x.attach_grad()
        with mx.autograd.record():
            total = loss(x)
        total.backward()
        for index, step in zip(np.ndindex(a.shape), STEP * np.eye(a.size), strict=True):
            above, below = (loss(mx.np.array(a + s.reshape(a.shape))).item() for s in (step, -step))
            expected[index] = (above - below) / (2 * STEP)
        assert np.abs(expected).max() > 0.1
        assert_close(x.grad.asnumpy(), expected, rtol=1e-5, atol=1e-6)
