"""`remx explain`, and what an executor says of itself."""

import html
import json
import re

import mxnet as mx
import numpy as np
import pytest

from package.environments import CHECKOUT
from support import assert_close
from support.programs import built_plugin

NAME = "</title><script>+\"'"
SHAPE = (2, 8, 16, 16)


def network():
    conv = mx.sym.Convolution(mx.sym.var("data"), kernel=(3, 3), num_filter=8, name="conv")
    relu = mx.sym.relu(mx.sym.BatchNorm(conv, name="norm"), name=NAME)
    return mx.sym.FullyConnected(relu, num_hidden=3, name="dense")


def bound(symbol, request="null", **shapes):
    executor = symbol.simple_bind(mx.cpu(), request, **shapes)
    for array in [*executor.arg_arrays, *executor.aux_arrays]:
        array[:] = np.random.uniform(0.1, 1, array.shape)
    return executor


@pytest.fixture
def model(tmp_path):
    executor = bound(network(), data=SHAPE)
    weights = {name: array for name, array in executor.arg_dict.items() if name != "data"}
    mx.model.save_checkpoint(str(tmp_path / "model"), 0, network(), weights, executor.aux_dict)
    return [tmp_path / "model", "--shape", ",".join(map(str, SHAPE))]


def explain(*words):
    return CHECKOUT.output("python", "-m", "remx", "explain", *words)


def test_a_prediction(model, tmp_path):
    report = explain(*model, "--html", tmp_path / "page.html")
    fused = f"conv (Convolution) + norm (BatchNorm) + {NAME} (relu)"
    row = rf"_cpu_convolution +ops_cpu +1 +2x14x14x8 NHWC +{re.escape(fused)}\n"
    assert re.search(row, report) and "Backward" not in report
    assert "Run only when a weight has changed" in report
    page = (tmp_path / "page.html").read_text()
    assert html.escape(fused) in page and "<script" not in page


def test_training(model):
    report = json.loads(explain(*model, "--train", "--json"))
    steps = {step["step"]: step for step in report["steps"]}
    backward = [step for step in steps.values() if step["pass"] == "backward"]
    assert {it["layer"] for step in backward for it in step["layers"]} == {
        "conv",
        "norm",
        NAME,
        "dense",
    }
    kept = {(steps[it["step"]]["kernel"], tuple(it["shape"])) for it in report["kept"]}
    # The batch norm's gradient reads the convolution's result.
    assert ("_cpu_convolution", (2, 14, 14, 8)) in kept
    image, kept_bytes = 4 * 2 * 8 * 14 * 14, sum(it["bytes"] for it in report["kept"])
    assert 3 * image < kept_bytes < report["peak_bytes"] < 30 * image
    assert report["gradient_bytes"] == 4 * (8 * 8 * 9 + 3 * 8 + 3 * 8 * 14 * 14 + 3)


def test_refusals(model):
    assert "--shape" in CHECKOUT.refusal("explain", model[0], "--shape", "1,2")
    assert "--html" in CHECKOUT.refusal("explain", *model, "--html", model[0].parent)


def nodes(symbol):
    listed = (node for node in json.loads(symbol.tojson())["nodes"] if node["op"] != "null")
    return {node["name"]: node["attrs"]["__kernels__"].split(",") for node in listed}


def test_the_optimized_symbol_has_a_node_for_what_is_fused():
    symbol = bound(network(), data=SHAPE).get_optimized_symbol()
    assert list(nodes(symbol)) == [f"conv+norm+{NAME}", "dense"]
    assert "_cpu_convolution" in nodes(symbol)[f"conv+norm+{NAME}"]
    assert symbol.list_inputs() == network().list_inputs()
    assert symbol.list_auxiliary_states() == network().list_auxiliary_states()


def random_symbol(rng):
    values = [mx.sym.var("data")]
    for _ in range(12):
        x, y = (values[-min(index, len(values))] for index in rng.integers(1, 5, 2))
        layers = [
            lambda x, y: x + y,
            lambda x, y: mx.sym.relu(x - 0.5) * y,
            lambda x, y: mx.sym.tanh(x, name="same"),
            lambda x, y: mx.sym.BatchNorm(x),
            lambda x, y: mx.sym.softmax(x, axis=1),
            lambda x, y: mx.sym.smooth_l1(
                mx.sym.broadcast_sub(x, y.mean(3, keepdims=True)), scalar=1
            ),
            lambda x, y: mx.sym.Convolution(x, kernel=(1, 1), num_filter=8),
        ]
        values.append(layers[rng.integers(len(layers))](x, y))
    return mx.sym.Group([values[-1], values[rng.integers(len(values))]])


@pytest.mark.parametrize("request_", ["null", "write"])
def test_an_optimized_symbol_computes_the_same(request_):
    rng, fused = np.random.default_rng(0), 0
    for _ in range(25):
        first = bound(random_symbol(rng), request_, data=(2, 8, 3, 3))
        symbol = mx.sym.load_json(first.get_optimized_symbol().tojson())
        second = symbol.simple_bind(mx.cpu(), request_, data=(2, 8, 3, 3))
        second.copy_params_from(first.arg_dict, first.aux_dict)
        for executor in (first, second):
            executor.forward(request_ == "write")
        for ours, theirs in zip(second.outputs, first.outputs, strict=True):
            assert_close(ours.asnumpy(), theirs.asnumpy())
        fused += symbol.tojson().count('"op": "_CachedOp"')
    assert fused > 25


def test_debug_str_has_both_passes_and_their_memory():
    text = bound(mx.sym.exp(mx.sym.var("x"), name="grow"), "write", x=(10,)).debug_str()
    assert re.findall(r"^(\w+):\w+, Layers: (.*)", text, re.MULTILINE) == [
        ("Step", "grow"),
        ("Backward", "grow"),
    ]
    total, detail = text.split("\n")[-3:-1]
    assert total == "Total 1 MB allocated" and re.findall(r"\d+", detail) == ["40", "40"]


SAVE_IN_NUMPY_MODE = """
import sys, remx, mxnet as mx
remx.load(sys.argv[1])
mx.npx.set_np()
data = mx.sym.swish(mx.sym.var("data"), name="own")
kept = mx.sym.contrib.boolean_mask(data, mx.sym.var("mask"), name="kept")
kept.as_np_ndarray().sum().save("model-symbol.json")
mx.npx.save("model-0000.params", {"arg:mask": mx.np.array([1, 0, 1])})
"""


def test_numpy_mode_a_plugin_and_shapes_that_depend_on_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    CHECKOUT.output("python", "-c", SAVE_IN_NUMPY_MODE, built_plugin("swish"))
    monkeypatch.setenv("REMX_PLUGIN_PATH", built_plugin("swish"))
    report = explain("model", "--shape", "3,5")
    assert re.search(r"swish on ops_cpu +3x5 +own \(swish\)", report)
    assert re.search(r"2x5 +kept \(_contrib_boolean_mask\)", report)
