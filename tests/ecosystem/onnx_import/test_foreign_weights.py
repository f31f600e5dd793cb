"""`load_parameters` with MXNet 2.0's names, and files of Python's safetensors package."""

import mxnet as mx
import numpy as np
import pytest
import safetensors.numpy
from mxnet.gluon import nn, rnn

from ecosystem.onnx_import.harness import floats

pytestmark = pytest.mark.quick


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_safetensors_go_both_ways():
    dtypes = ["float16", "float32", "float64", "int8", "int32", "int64", "uint8", "bool"]
    arrays = {dtype: (floats(2, 3) ** 2 * 9).astype(dtype) for dtype in dtypes}
    safetensors.numpy.save_file(arrays, "theirs", metadata={"format": "np"})
    sparse = mx.nd.eye(2).tostype("csr")
    mx.nd.save("ours.safetensors", mx.nd.load("theirs") | {"sparse": sparse})
    expected = arrays | {"sparse": np.eye(2, dtype="float32")}
    loaded = safetensors.numpy.load_file("ours.safetensors")
    assert loaded.keys() == expected.keys()
    for name, array in expected.items():
        np.testing.assert_array_equal(loaded[name], array, strict=True)


class Scaled(nn.HybridBlock):
    def __init__(self):
        super().__init__()
        self.scale = self.params.get("gamma", shape=(2,))


@pytest.mark.parametrize("prefix", ["", "arg:"])
def test_names_follow_the_attributes(prefix):
    np.savez("m.npz", **{f"{prefix}scale": floats(2)})
    block = Scaled()
    block.load_parameters("m.npz")
    assert block.scale.data().asnumpy().tolist() == floats(2).tolist()
    np.savez("m.npz", **{f"{prefix}0.scale": floats(2)})
    with mx.util.np_shape(True), mx.util.np_array(True):
        net = nn.HybridSequential()
        net.add(Scaled())
        net.load_parameters("m.npz")
        assert isinstance(net[0].scale.data(), mx.np.ndarray)


def test_the_old_format_with_numpy_shapes_needs_no_switch():
    with mx.np_shape(True):
        mx.nd.save("m.params", {"scale": mx.nd.ones(2)})
    block = Scaled()
    block.load_parameters("m.params")
    assert block.scale.data().asnumpy().tolist() == [1, 1]


@pytest.mark.parametrize("input_size", [0, 4])
@pytest.mark.parametrize("projection", [None, 2])
def test_a_recurrent_layers_one_vector(input_size, projection):
    net = nn.HybridSequential()
    net.add(rnn.LSTM(3, 2, bidirectional=True, input_size=input_size, projection_size=projection))
    data, states = mx.nd.array(floats(5, 1, 4)), net[0].begin_state(1)
    options = {"state_size": 3, "num_layers": 2, "bidirectional": True, "mode": "lstm"}
    options["projection_size"] = projection
    shapes = mx.sym.RNN(mx.sym.var("x"), **options).infer_shape(x=data.shape)[0]
    np.savez("m.npz", **{"0.rnn_param": floats(*shapes[1])})
    net.load_parameters("m.npz")
    expected = mx.nd.RNN(data, mx.nd.array(floats(*shapes[1])), *states, **options)
    np.testing.assert_allclose(net(data).asnumpy(), expected.asnumpy(), 1e-5)
    np.savez("m.npz", **{"0.rnn_param": floats(7)})
    with pytest.raises(ValueError, match=r"'0\.rnn_param' in file 'm\.npz' has 7 elements"):
        net.load_parameters("m.npz")


def test_the_options_and_errors_are_the_frontends():
    np.savez("m.npz", weight=np.ones((2, 3)), other=floats(1))
    with pytest.raises(AssertionError, match=r"'bias' is missing in file 'm\.npz'"):
        nn.Dense(2).load_parameters("m.npz")
    with pytest.raises(ValueError, match=r"'other' loaded from file 'm\.npz'"):
        nn.Dense(2).load_parameters("m.npz", allow_missing=True)
    layer = nn.Dense(2)
    layer.load_parameters("m.npz", mx.cpu(), True, True, cast_dtype=True)
    assert layer.weight.data().dtype == np.float32
    np.save("m.npy", floats(2))
    with pytest.raises(ValueError, match="have no names"):
        layer.load_parameters("m.npy")
