"""Models that one library fuses and quantizes, run on both."""

import functools
import json

import mxnet as mx
import numpy as np
import pytest
import quantization_networks as nets
from mxnet.contrib import quantization
from quantization_networks import as_written, build, error, run

from support import STOCK, assert_close, check_signature

TESTED_OTHERWISE = [
    "_sg_mkldnn_conv",
    "_sg_mkldnn_fully_connected",
    "_sg_mkldnn_selfatt_qk",
    "_sg_mkldnn_selfatt_valatt",
]
FUSABLE = [nets.residual, nets.mobile, nets.perceptron, nets.attention]


def label(value):
    return getattr(value, "__name__", str(value))


def batches(data):
    return mx.io.NDArrayIter(data, batch_size=len(data))


def fuse(model, backend="MKLDNN"):
    return model._replace(text=mx.sym.load_json(model.text).get_backend_symbol(backend).tojson())


def quantize(model, recipe="quantize_model_mkldnn", **options):
    options = {"calib_mode": "naive", "quantized_dtype": "auto", "quantize_mode": "full"} | options
    with as_written():
        return model.replaced(
            *getattr(quantization, recipe)(
                *model.load(), label_names=None, calib_data=batches(model.data), **options
            )
        )


def sums_exactly():
    data, weight = mx.nd.full((1, 64), 255, dtype="uint8"), mx.nd.full((1, 64), 127, dtype="int8")
    ends = [mx.nd.ones(1)] * 4
    sums = mx.nd.contrib.quantized_fully_connected(
        data, weight, None, *ends, num_hidden=1, no_bias=1
    )
    return sums[0].asscalar() == 64 * 255 * 127


@functools.cache
def stock_is_exact():
    return STOCK.call(sums_exactly)


def assert_runs_as_on_stock(model):
    if not stock_is_exact():
        pytest.skip("without VNNI, stock's int8 products saturate")
    # A tie that rounds the other way moves a result by one step of 127.
    result, expected = run(model), STOCK.call(run, model)
    assert error(result, expected) < 0.02
    assert abs(result - expected).mean() < 0.002 * abs(expected).max()


def outline(model):
    """Each operator with its parameters. Names of conversions differ, and stock lists no layers."""

    def entry(node):
        attrs = {key: value.lower() for key, value in node.get("attrs", {}).items()}
        attrs.pop("__layers__", None)
        ends = [float(attrs.pop(key)) for key in sorted(attrs) if key.endswith("calib_range")]
        name = None if node["name"].endswith("_quantize") else node["name"]
        return node["op"], name, attrs, pytest.approx(ends, rel=1e-3, abs=1e-5)

    return [entry(node) for node in model.operators()]


def assert_same_graph(ours, stock):
    plain = [(*entry[:3], entry[3].expected) for entry in outline(ours)]
    assert plain == outline(stock)
    assert ours.arguments.keys() == stock.arguments.keys()


@pytest.mark.parametrize("name", TESTED_OTHERWISE)
def test_signature(name):
    check_signature(name)


@pytest.mark.parametrize("network", [*FUSABLE, nets.projected], ids=label)
def test_fusing_keeps_the_results_on_both_libraries(network):
    model = build(network)
    ours, stock, expected = fuse(model), STOCK.call(fuse, model), run(model)
    if network is not nets.perceptron:  # We keep its dropout.
        assert_same_graph(ours, stock)
    for result in (run(ours), run(stock), STOCK.call(run, ours)):
        assert error(result, expected) < 1e-5


def test_fused_and_quantized_nodes_list_the_users_layers_and_run_on_stock():
    model = build(nets.residual)
    for ours in (fuse(model), quantize(model)):
        first = next(node for node in ours.operators() if node["op"] == "_sg_mkldnn_conv")
        assert first["attrs"]["__layers__"].startswith("stem+stem_norm+activation")
        assert STOCK.call(run, ours).shape == run(model).shape


def test_a_fused_block_trains_as_before():
    def step(backend):
        symbol, arguments, states = build(nets.residual).load()
        data = mx.nd.array(build(nets.residual).data)
        net = mx.gluon.SymbolBlock(symbol, mx.sym.var("data"))
        net.collect_params().load_dict(arguments | states)
        net.hybridize(backend=backend)
        with mx.autograd.record():
            result = net(data)
        result.backward()
        assert ("_sg_mkldnn_conv" in net._cached_graph[1].tojson()) == bool(backend)
        params = net.collect_params()
        return result, params["stem_weight"].grad(), params["second_norm_moving_mean"].data()

    for fused, plain in zip(step("MKLDNN"), step(None), strict=True):
        assert_close(fused.asnumpy(), plain.asnumpy())


@pytest.mark.parametrize(
    "network, options",
    [
        *[(network, {}) for network in FUSABLE],
        (nets.residual, {"calib_mode": "entropy"}),
        (nets.residual, {"calib_mode": "none", "quantized_dtype": "int8"}),
        (nets.residual, {"quantize_mode": "smart", "excluded_sym_names": ["first"]}),
        (nets.residual, {"excluded_op_names": ["_sg_mkldnn_fully_connected", "Pooling"]}),
        (nets.perceptron, {"quantize_granularity": "channel-wise"}),
        (nets.perceptron, {"quantized_dtype": "int8", "quantize_mode": "smart"}),
    ],
    ids=label,
)
def test_fused_recipe_writes_and_runs_what_stock_does(network, options):
    model = build(network)
    ours, stock = (call(quantize, model, **options) for call in (here, STOCK.call))
    assert_same_graph(ours, stock)
    if options.get("calib_mode") != "entropy":  # So few examples make it clip hard.
        assert error(run(ours), run(model)) < 0.08
    assert_runs_as_on_stock(ours)
    assert_runs_as_on_stock(stock)


def here(function, *arguments, **options):
    return function(*arguments, **options)


def test_we_avoid_the_convolutions_that_stock_gets_wrong_and_run_them_right():
    model = build(nets.projected)
    ours, stock, expected = quantize(model), STOCK.call(quantize, model), run(model)
    assert error(STOCK.call(run, stock), expected) > 0.15
    assert error(run(stock), expected) < 0.04
    assert error(run(ours), expected) < 0.04
    assert_runs_as_on_stock(ours)


@pytest.mark.parametrize("mode", ["smart", "full"])
@pytest.mark.parametrize("calibration", ["none", "naive"])
@pytest.mark.parametrize("network", [*FUSABLE, nets.recurrent], ids=label)
def test_unfused_recipe_stays_close_to_float(network, calibration, mode):
    model = build(network)
    options = {"recipe": "quantize_model", "calib_mode": calibration, "quantize_mode": mode}
    ours = quantize(model, **options)
    assert not {"Convolution", "FullyConnected", "RNN"} & {n["op"] for n in ours.operators()}
    assert error(run(ours), run(model)) < 0.08
    if network in (nets.residual, nets.perceptron, nets.attention):
        stock = STOCK.call(quantize, model, **options)
        assert_same_graph(ours, stock)
        if network is not nets.residual:  # Stock's own convolution takes no int8.
            assert_runs_as_on_stock(ours)


def test_an_lstm_that_stock_has_quantized():
    model = build(nets.recurrent)
    options = {"excluded_sym_names": ["first", "last"]}  # Stock cannot connect them to it.
    ours, stock = quantize(model, **options), STOCK.call(quantize, model, **options)
    assert error(run(stock), run(model)) < 0.08
    assert error(run(ours), run(model)) < 0.08


def test_uint8_for_data_that_is_not_negative():
    model = build(nets.residual)
    model = model._replace(data=abs(model.data))
    ours = quantize(model, quantized_dtype="uint8")
    assert error(run(ours), run(model)) < 0.08
    assert_runs_as_on_stock(ours)


@pytest.mark.parametrize("groups", [1, 8])
def test_a_fused_clip_limits_results_in_real_units(groups):
    def network(data):
        return mx.sym.clip(nets.conv(nets.conv(data, "first"), "last", num_group=groups), 0, 0.25)

    model = build(network)
    ours, expected = quantize(fuse(model, "MKLDNN_QUANTIZE")), run(model)
    graph = json.loads(ours.text)
    last = [node for node in graph["nodes"] if node["op"] == "_sg_mkldnn_conv"][-1]
    last["attrs"]["max_calib_range"] = "1"  # So that the type's own limit hides nothing.
    result = run(ours._replace(text=json.dumps(graph)))
    assert "clip" not in {node["op"] for node in ours.operators()}
    assert (expected == 0.25).mean() > 0.1
    assert (result.min(), result.max()) == (0, pytest.approx(0.25, abs=1 / 255))
    assert abs(result - expected).mean() < 0.01


def test_an_embedding_and_weights_of_any_name():
    def network(data):
        vectors = mx.sym.Embedding(data * 4 + 4, input_dim=9, output_dim=4, name="words")
        return mx.sym.FullyConnected(
            vectors, mx.sym.var("w", shape=(5, 768)), num_hidden=5, no_bias=True
        )

    model = build(network)
    ours = quantize(model, recipe="quantize_model")
    assert ours.arguments["words_weight_quantize"].dtype == np.int8
    assert error(run(ours), run(model)) < 0.03
    assert_runs_as_on_stock(ours)


@pytest.mark.filterwarnings("ignore:WARNING")
@pytest.mark.parametrize("calibration", ["none", "naive"])
def test_quantize_net(calibration, tmp_path):
    layers = mx.gluon.nn
    net, data = layers.HybridSequential(), build(nets.residual).data
    net.add(layers.Conv2D(8, 3), layers.BatchNorm(), layers.Activation("relu"), layers.Dense(5))
    mx.random.seed(0)
    net.initialize()
    expected = net(mx.nd.array(data)).asnumpy()
    quantized = quantization.quantize_net(net, calib_data=batches(data), calib_mode=calibration)
    quantized.hybridize(static_alloc=True)
    assert error(quantized(mx.nd.array(data)).asnumpy(), expected) < 0.05

    quantized.export(str(tmp_path / "net"))
    model = build(nets.residual).replaced(*mx.model.load_checkpoint(str(tmp_path / "net"), 0))
    assert_runs_as_on_stock(model)


def test_bad_options_and_ranges_are_refused():
    model = build(nets.perceptron)
    with pytest.raises(mx.MXNetError, match="mode must be smart or full, not 'most'"):
        quantize(model, quantize_mode="most")
    with pytest.raises(mx.MXNetError, match="range of data must be finite"):
        quantize(model._replace(data=model.data * np.inf))


def test_a_damaged_fused_node_is_refused():
    graph = json.loads(fuse(build(nets.residual)).text)
    node = next(node for node in graph["nodes"] if "subgraphs" in node)
    node["subgraphs"][0]["nodes"][-1]["op"] = "sin"
    with pytest.raises(mx.MXNetError, match="_sg_mkldnn_conv: its subgraph must be a Convolution"):
        mx.sym.load_json(json.dumps(graph))
    del node["subgraphs"]
    with pytest.raises(mx.MXNetError, match="_sg_mkldnn_conv: it needs a subgraph"):
        mx.sym.load_json(json.dumps(graph))
