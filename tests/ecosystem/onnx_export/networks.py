"""Exports whole Gluon blocks, with weights under which the outputs depend on the inputs."""

import mxnet as mx
import numpy as np

from ecosystem.onnx_export.harness import assert_agree, in_onnx_runtime
from ecosystem.workload import Seeded


class Scaled(Seeded):
    """A gain on each normalization keeps a deep network's signal from fading or saturating."""

    def __init__(self, gain):
        super().__init__()
        self._gain = gain

    def __call__(self, name, array):
        super().__call__(name, array)
        if name.endswith("gamma"):
            array *= self._gain


def as_arrays(outputs):
    if isinstance(outputs, (list, tuple)):
        return [array for output in outputs for array in as_arrays(output)]
    return [outputs.asnumpy()]


def predict(net, inputs):
    make = mx.np.array if mx.util.is_np_array() else mx.nd.array
    return as_arrays(net(*(make(array, dtype=array.dtype) for array in inputs)))


def images(batch, height, width=None, seed=1):
    shape = (batch, 3, height, width or height)
    return np.random.default_rng(seed).normal(size=shape).astype("float32")


def by_place(detections):
    """Two scores may be closer than their rounding errors, so only they keep their order."""
    classes, scores, boxes = detections = [np.atleast_3d(it) for it in detections]
    keys = 1000 * classes[..., 0] + boxes @ np.sqrt([2, 3, 5, 7])
    order = keys.argsort(axis=1)[..., None]
    return [scores, *(np.take_along_axis(it, order, 1) for it in detections)]


def check_block(
    net, trials, folder, declared=None, runtimes=(in_onnx_runtime,), gain=1, arrange=list
):
    """Exports for the first list of inputs in `trials`, and runs all. Returns remx's outputs."""
    net.initialize(Scaled(gain), force_reinit=True)
    net.hybridize()
    expected = [predict(net, inputs) for inputs in trials]
    net.export(str(folder / "net"))
    saved = [str(folder / name) for name in ("net-symbol.json", "net-0000.params")]
    # Gluon numbers the inputs in the order of the call, which need not be the symbol's.
    names = [f"data{index}" for index in range(len(trials[0]))] if trials[0][1:] else ["data"]
    order = [names.index(name) for name in mx.sym.load(saved[0]).list_inputs() if name in names]
    file = mx.onnx.export_model(
        *saved,
        [trials[0][index].shape for index in order],
        [trials[0][index].dtype for index in order],
        str(folder / "net.onnx"),
        dynamic=bool(declared),
        dynamic_input_shapes=declared and [declared[index] for index in order],
    )
    for runtime in runtimes:
        run = runtime(file)
        for inputs, outputs in zip(trials, expected, strict=True):
            got = run({names[index]: inputs[index] for index in order})
            assert_agree(arrange(got), arrange(outputs))
    for path in folder.iterdir():
        path.unlink()
    return expected


def assert_alive(first, second):
    """The outputs for two inputs differ by far more than the tolerance."""
    assert np.isfinite(first).all()
    assert np.abs(first - second).max() > 1e-3 * np.abs(first).max() > 0
