"""Run under `remx run` in each environment: uses every part of the frontend that has a shim."""

import ast
import sys
import warnings

import numpy as np

warnings.filterwarnings("error", category=DeprecationWarning, module="mxnet")
numpy_before = dict(vars(np))

import mxnet as mx  # noqa: E402

assert hasattr(mx.base._LIB, "RemxVersion")

# NumPy is as it was, but for submodules that have been imported since.
changed = {k for k, v in vars(np).items() if k not in numpy_before or numpy_before[k] is not v}
assert all(f"numpy.{name}" in sys.modules for name in changed), changed
assert sys.modules["numpy"] is np

assert -np.inf == mx.np.NINF
assert mx.np.trapz([1, 2, 3]) == 4
assert mx.np.in1d([[1, 2]], [2]).tolist() == [False, True]
assert mx.test_utils.np.int is int
assert mx.nd.array([300, -1], dtype="uint8").asnumpy().tolist() == [44, 255]
assert np.array([mx.nd.ones(2)]).tolist() == [[1, 1]]

header, payload = mx.recordio.unpack(mx.recordio.pack((0, [1, 2], 7, 0), b"picture"))
assert (header.label.tolist(), payload) == ([1, 2], b"picture")

metric = mx.metric.Loss()
metric.update(None, [mx.nd.array([2**24]), mx.nd.array([1])])
assert float(metric.get()[1]) == (2**24 + 1) / 2

shape = tuple(np.array([2, 3]))
assert mx.nd.zeros(shape).expand_dims(0).shape == (1, 2, 3)
symbol = mx.sym.reshape(mx.sym.var("x", shape=shape), shape=shape[::-1])
assert "np." not in symbol.tojson()
assert symbol.infer_shape()[1] == [(3, 2)]


class Scale(mx.operator.CustomOp):
    def __init__(self, factors):
        self.factors = mx.nd.array(factors)

    def forward(self, is_train, req, in_data, out_data, aux):
        self.assign(out_data[0], req[0], in_data[0] * self.factors)

    def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
        self.assign(in_grad[0], req[0], out_grad[0] * self.factors)


@mx.operator.register("scale")
class ScaleProperties(mx.operator.CustomOpProp):
    def __init__(self, factors):
        super().__init__()
        self.factors = ast.literal_eval(factors)

    def create_operator(self, ctx, in_shapes, in_dtypes):
        return Scale(self.factors)


x = mx.nd.array([1, 10])
x.attach_grad()
with mx.autograd.record():
    y = mx.nd.Custom(x, factors=shape, op_type="scale")
y.backward()
assert y.asnumpy().tolist() == [2, 30]
assert x.grad.asnumpy().tolist() == [2, 3]

network = mx.gluon.nn.Dense(1)
network.initialize()
network.hybridize()
trainer = mx.gluon.Trainer(network.collect_params(), "sgd", {"learning_rate": 0.3})
for _ in range(60):
    with mx.autograd.record():
        loss = mx.gluon.loss.L2Loss()(network(mx.nd.array([[-1], [1]])), mx.nd.array([1, 5]))
    loss.backward()
    trainer.step(2)
assert abs(network(mx.nd.array([[2]])).asscalar() - 7) < 1e-3

array = mx.nd.zeros((2, 3), mx.cpu(1))
view = np.from_dlpack(array)
array[1] = 5
assert view.tolist() == [[0, 0, 0], [5, 5, 5]]
source = np.arange(3.0)
mx.nd.from_dlpack(source)[:] += 2
assert source.tolist() == [2, 3, 4]
assert np.from_dlpack(mx.np.array(7, dtype="int64")) == 7
if np.__version__ >= "2":
    assert np.from_dlpack(mx.np.arange(2) > 0).tolist() == [False, True]
copied = mx.nd.from_dlpack(array.__dlpack__(copy=True))
array[:] = 0
assert copied.sum() == 15
mx.test_utils.assert_exception(np.from_dlpack, BufferError, array.tostype("csr"))
bfloat16 = mx.nd.amp_cast(array, dtype=np.dtype([("bfloat16", np.uint16)]))
mx.test_utils.assert_exception(np.from_dlpack, (BufferError, RuntimeError), bfloat16)

print(np.__version__)
