"""`mx.contrib.amp` on the CPU."""

import json

import mxnet as mx
import numpy as np
import pytest
import quantization_networks as nets
from mxnet.contrib import amp
from quantization_networks import build, error, forward, run

from support import STOCK
from support.programs import run_script

TOLERANCES = {"float16": 0.005, "bfloat16": 0.04}
CODES = {"float16": "2", "bfloat16": "12"}


def convert(model, dtype, **options):
    """The parameters stay float32 here, because NumPy has no bfloat16."""
    return model._replace(
        text=amp.convert_model(*model.load(), dtype, **options)[0].tojson(remove_amp_cast=False)
    )


def declared_types(model):
    nodes = json.loads(model.text)["nodes"]
    return {
        node["name"]: node["attrs"]["__dtype__"]
        for node in nodes
        if "__dtype__" in node.get("attrs", {})
    }


def run_converted(model):
    symbol, *groups = model.load()
    names = {code: name for name, code in CODES.items()} | {"0": "float32"}
    types = {name: names[code] for name, code in declared_types(model).items()}
    cast = [
        {
            k: mx.nd.amp_cast(v, dtype=types[k])
            if types[k] != "bfloat16"
            else mx.nd.amp_cast(v, dtype=amp.amp.bfloat16)
            for k, v in group.items()
        }
        for group in groups
    ]
    return forward(symbol, *cast, model.data)


def steps(model):
    return [(node["op"], node.get("attrs", {}).get("dtype")) for node in model.operators()]


@pytest.mark.parametrize("stores_half", [False, True])
@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize(
    "network",
    [nets.residual, nets.mobile, nets.perceptron, nets.recurrent, nets.attention, nets.sloped],
    ids=lambda network: network.__name__,
)
def test_convert_model(network, dtype, stores_half):
    model = build(network)
    converted = amp.convert_model(*model.load(), dtype, cast_optional_params=stores_half)
    assert 0 < error(forward(*converted, model.data), run(model)) < TOLERANCES[dtype]

    ours = model._replace(text=converted[0].tojson(remove_amp_cast=False))
    weights = {code for name, code in declared_types(ours).items() if name.endswith("weight")}
    assert weights == {CODES[dtype] if stores_half else "0"}
    if (network, dtype) == (nets.attention, "bfloat16"):
        return  # Stock cannot convert it.
    stock = STOCK.call(convert, model, dtype, cast_optional_params=stores_half)
    assert declared_types(ours) == declared_types(stock)
    assert error(run_converted(stock), run(model)) < TOLERANCES[dtype]
    assert steps(ours) == steps(stock)


def small_graph():
    x, y = mx.sym.var("x"), mx.sym.var("y")
    product = mx.sym.FullyConnected(x, y, num_hidden=10, no_bias=True, name="product")
    return mx.sym.Activation(product, act_type="softrelu") + mx.sym.sin(y) * product


def convert_small_graph(options):
    symbol = amp.convert_symbol(small_graph(), "bfloat16", **options)
    return steps(nets.Model(symbol.tojson(remove_amp_cast=False), {}, {}, None))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"excluded_sym_names": ["product"]},
        {"target_dtype_ops": [], "conditional_fp32_ops": [("FullyConnected", "no_bias", ["True"])]},
        {"conditional_fp32_ops": [("Activation", "act_type", ["tanh"])]},
    ],
    ids=str,
)
def test_lists_place_the_casts_as_in_stock(options):
    assert convert_small_graph(options) == STOCK.call(convert_small_graph, options)


@pytest.mark.parametrize("dtype", TOLERANCES)
def test_convert_hybrid_block(dtype):
    layers = mx.gluon.nn
    net, data = layers.HybridSequential(), mx.nd.array(build(nets.residual).data)
    # The frontend cannot copy a bfloat16 parameter, which the slopes would be too.
    stores_half = dtype == "float16"
    activation = layers.PReLU() if stores_half else layers.Activation("relu")
    net.add(layers.Conv2D(8, 3), layers.BatchNorm(), activation, layers.Dense(5))
    mx.random.seed(0)
    net.initialize()
    net.hybridize()
    expected = net(data).asnumpy()
    converted = amp.convert_hybrid_block(net, dtype, ctx=mx.cpu(), cast_optional_params=stores_half)
    stored = converted.collect_params()[net[0].weight.name].dtype
    assert np.dtype(stored) == (np.float16 if stores_half else np.float32)
    assert 0 < error(converted(data).asnumpy(), expected) < TOLERANCES[dtype]


@pytest.mark.parametrize("dtype", TOLERANCES)
def test_training_with_loss_scaling(dtype):
    """`amp.init` changes the frontend for good, so it gets a process of its own."""
    run_script(f"""
        from mxnet.contrib import amp
        amp.init("{dtype}")
        mx.random.seed(0)
        layers = mx.gluon.nn
        net = layers.HybridSequential()
        net.add(layers.Conv2D(4, 3), layers.BatchNorm(), layers.Activation("relu"), layers.Dense(3))
        net.initialize()
        net.hybridize()
        trainer = mx.gluon.Trainer(net.collect_params(), "sgd", dict(learning_rate=0.1))
        amp.init_trainer(trainer)
        data, labels = mx.nd.random.normal(shape=(12, 2, 6, 6)), mx.nd.arange(12) % 3
        losses = []
        for _ in range(40):
            with mx.autograd.record():
                result = net(data)
                loss = mx.gluon.loss.SoftmaxCrossEntropyLoss()(result, labels)
                with amp.scale_loss(loss, trainer) as scaled:
                    mx.autograd.backward(scaled)
            trainer.step(len(data))
            losses.append(loss.mean().asscalar())
        assert result.dtype != np.float32 and losses[-1] < losses[0] / 5, losses
        # float16 overflows at first, which lowers the scale.
        assert (trainer._amp_loss_scaler.loss_scale < 2**16) == ("{dtype}" == "float16")
    """)
