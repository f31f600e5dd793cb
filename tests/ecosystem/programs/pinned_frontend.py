"""What a frontend before 1.9 does in its own way. The argument is its version."""

import copy
import sys

import mxnet as mx
import numpy as np
from mxnet.contrib.quantization import quantize_model

assert mx.__version__.startswith(sys.argv[1]) and hasattr(mx.base._LIB, "RemxVersion")

row = mx.np.arange(3)
row.attach_grad()
with mx.autograd.record():
    total = (mx.np.broadcast_to(row, (2, 3)) * mx.np.ones_like(row) + mx.np.zeros_like(row)).sum()
total.backward()
assert (float(total), row.grad.tolist()) == (6, [2, 2, 2])
numbers = mx.np.arange(50)
# That of 1.6 gives a new array.
shuffled = mx.np.random.shuffle(numbers)
shuffled = (numbers if shuffled is None else shuffled).tolist()
assert shuffled != sorted(shuffled) == list(range(50))

net = mx.gluon.nn.HybridSequential()
net.add(mx.gluon.nn.Conv2D(4, 3), mx.gluon.nn.BatchNorm(), mx.gluon.nn.Activation("relu"))
net.add(mx.gluon.nn.Dense(2))
net.initialize()
net.hybridize()
pictures = mx.nd.random.uniform(shape=(8, 3, 6, 6))
trainer = mx.gluon.Trainer(net.collect_params(), "adam")
for batch in mx.gluon.data.DataLoader(pictures, 4, num_workers=1):
    with mx.autograd.record():
        loss = net(batch).square().mean()
    loss.backward()
    trainer.step(4)
expected = copy.deepcopy(net)(pictures).asnumpy()
net.export("net")
trainer.save_states("net.states")
symbol, arguments, states = mx.model.load_checkpoint("net", 0)


def predict(symbol, arguments, states):
    module = mx.mod.Module(symbol, label_names=None)
    module.bind([("data", pictures.shape)], for_training=False)
    module.set_params(arguments, states, allow_extra=True)
    return module.predict(mx.io.NDArrayIter(pictures, batch_size=8)).asnumpy()


optimized = symbol.optimize_for("MKLDNN", ctx=mx.cpu())
np.testing.assert_allclose(predict(optimized, arguments, states), expected, atol=1e-5)
mx.test_utils.assert_exception(symbol.optimize_for, mx.MXNetError, "no such backend")

calibration = {"calib_mode": "naive", "calib_data": mx.io.NDArrayIter(pictures, batch_size=8)}
quantized = quantize_model(
    symbol, arguments, states, label_names=None, quantized_dtype="auto", **calibration
)
assert "quantized" in quantized[0].tojson()
np.testing.assert_allclose(predict(*quantized), expected, atol=0.1 * abs(expected).max())
