"""Small seeded networks, and models as plain data that can go from one library to another."""

import json
import os
from contextlib import contextmanager
from typing import NamedTuple
from unittest import mock

import mxnet as mx
import numpy as np

S = mx.sym


class Model(NamedTuple):
    text: str
    arguments: dict
    states: dict
    data: np.ndarray

    def load(self):
        def arrays(values):
            return {name: mx.nd.array(value, dtype=value.dtype) for name, value in values.items()}

        return S.load_json(self.text), arrays(self.arguments), arrays(self.states)

    def replaced(self, symbol, *parameters):
        values = [{name: array.asnumpy() for name, array in some.items()} for some in parameters]
        return Model(symbol.tojson(), *values, self.data)

    def operators(self):
        return [node for node in json.loads(self.text)["nodes"] if node["op"] != "null"]


def relu(data):
    return S.Activation(data, act_type="relu")


def conv(data, name, filters=8, **options):
    return S.Convolution(data, kernel=(3, 3), pad=(1, 1), num_filter=filters, name=name, **options)


def normed(data, name, **options):
    return S.BatchNorm(conv(data, name, **options), fix_gamma=False, name=f"{name}_norm")


def dense(data, name, units=16, **options):
    return S.FullyConnected(data, num_hidden=units, name=name, **options)


def residual(data):
    stem = S.Pooling(relu(normed(data, "stem")), kernel=(2, 2), stride=(2, 2), pool_type="max")
    block = relu(stem + normed(relu(normed(stem, "first", no_bias=True)), "second"))
    return dense(S.Flatten(S.Pooling(block, kernel=(4, 4), pool_type="avg")), "last")


def mobile(data):
    wide = S.clip(normed(data, "wide"), 0, 6)
    narrow = normed(S.LeakyReLU(normed(wide, "depthwise", num_group=8)), "narrow")
    summed = normed(narrow, "linear") + narrow
    return S.concat(relu(conv(summed, "left")), relu(conv(summed, "right", 4)), dim=1)


def projected(data):
    """Stock gets each of these convolutions wrong in the graph that it would write itself."""
    block = relu(normed(data, "main") + normed(data, "shortcut"))
    return conv(conv(block, "signed") + block, "grouped", num_group=2)


def perceptron(data):
    hidden = S.Dropout(relu(dense(data, "first")))
    hidden = S.LeakyReLU(dense(hidden, "second", no_bias=True), act_type="gelu")
    return dense(dense(hidden, "left") * dense(hidden, "right") + hidden, "last")


def recurrent(data):
    zeros = S.zeros((2, 3, 8))
    layer = {"mode": "lstm", "state_size": 8, "num_layers": 2, "state_outputs": True}
    results = S.RNN(dense(data, "first", flatten=False), S.var("cells"), zeros, zeros, **layer)
    return dense(results[2], "last", flatten=False)


def attention(data):
    projections = dense(data, "projections", 48, flatten=False)
    weights = S.softmax(S.contrib.interleaved_matmul_selfatt_qk(projections, heads=2))
    mixed = S.contrib.interleaved_matmul_selfatt_valatt(projections, weights, heads=2)
    return dense(mixed, "last", flatten=False)


def sloped(data):
    hidden = S.LeakyReLU(normed(data, "first"), act_type="prelu", name="slopes")
    return S.softmax(dense(S.sin(hidden) + hidden, "last"))


IMAGES, SEQUENCES = (4, 3, 8, 8), (6, 3, 12)
SHAPES = {perceptron: (8, 20), recurrent: SEQUENCES, attention: SEQUENCES}


def build(network):
    with mx.name.NameManager():
        symbol = network(S.var("data"))
    rng = np.random.default_rng(0)

    def draw(name, shape):
        if name.endswith(("gamma", "var")):
            return rng.uniform(0.5, 1.5, shape).astype("float32")
        spread = np.prod(shape[1:]) ** -0.5 if name.endswith("weight") else 0.3
        return rng.normal(0, spread, shape).astype("float32")

    data = rng.uniform(-1, 1, SHAPES.get(network, IMAGES)).astype("float32")
    argument_shapes, _, state_shapes = symbol.infer_shape(data=data.shape)
    arguments, states = (
        {name: draw(name, shape) for name, shape in zip(*pair, strict=True) if name != "data"}
        for pair in [
            (symbol.list_arguments(), argument_shapes),
            (symbol.list_auxiliary_states(), state_shapes),
        ]
    )
    return Model(symbol.tojson(), arguments, states, data)


@contextmanager
def as_written():
    """Otherwise stock fuses each graph that it binds, and its monitor sees other names."""
    with mock.patch.dict(os.environ, MXNET_SUBGRAPH_BACKEND="NONE"):
        yield


def forward(symbol, arguments, states, data):
    module = mx.mod.Module(symbol, label_names=None)
    with as_written():
        module.bind([("data", data.shape)], for_training=False)
    module.set_params(arguments, states)
    module.forward(mx.io.DataBatch([mx.nd.array(data)]))
    return module.get_outputs()[0].asnumpy()


def run(model):
    return forward(*model.load(), model.data)


def error(result, expected):
    """The largest difference, as a share of the largest value."""
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
    return abs(result - expected).max() / abs(expected).max()
