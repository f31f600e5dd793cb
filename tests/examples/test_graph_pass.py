"""examples/graph-pass: a pass, a partitioner and a graph optimizer written in Rust."""

import json

import mxnet as mx
import numpy as np
import pytest

from support import ROOT, assert_close
from support.libraries import TARGET
from support.profiles import profiled


@pytest.fixture(autouse=True, scope="module")
def plugin():
    mx.library.load(str(TARGET / "release/libgraph_pass.so"), verbose=False)


def operators(graph):
    return [node["op"] for node in graph["nodes"] if node["op"] != "null"]


def random_arguments(symbol):
    rng = np.random.default_rng(0)
    shapes = zip(symbol.list_arguments(), symbol.infer_shape(data=(2, 3))[0], strict=True)
    return {name: mx.nd.array(rng.uniform(-1, 1, shape)) for name, shape in shapes}


def run(symbol, arguments):
    """The outputs, and the gradient of their sum by `data`."""
    gradient = mx.nd.zeros((2, 3))
    executor = symbol.bind(mx.cpu(), arguments, {"data": gradient})
    outputs = executor.forward(is_train=True)
    executor.backward([mx.nd.ones_like(output) for output in outputs])
    return np.concatenate([array.asnumpy().ravel() for array in [*outputs, gradient]])


def test_a_fusing_pass_in_under_20_lines():
    source = (ROOT / "examples/graph-pass/src/fuse_gates.rs").read_text()
    assert len(source.splitlines()) < 20 and source in (ROOT / "docs/graph-passes.md").read_text()
    data = mx.sym.var("data")
    shared = data.sigmoid()
    symbol = mx.sym.Group([data.exp() * (data.sigmoid() * data.sin()).sigmoid(), shared * shared])
    fused = symbol.optimize_for("fuse_gates", skip_infer=True)
    expected = ["sin", "gated", "exp", "gated", "sigmoid", "elemwise_mul"]
    assert operators(json.loads(fused.tojson())) == expected
    arguments = random_arguments(symbol)
    assert_close(run(fused, arguments), run(symbol, arguments))


def test_scales_are_folded_into_new_weights():
    hidden = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=4, name="first") * 3
    hidden = mx.sym.FullyConnected(hidden.tanh() * 2, num_hidden=2, no_bias=True) * 0.5
    shared = mx.sym.FullyConnected(hidden, num_hidden=2)
    symbol = mx.sym.Group([shared * 0.5, shared])
    arguments = random_arguments(symbol)
    expected = run(symbol, arguments)

    folded = symbol.optimize_for("fold_scales", arguments)
    assert operators(json.loads(folded.tojson())).count("_mul_scalar") == 2
    assert set(arguments) == set(folded.list_arguments())
    assert "first_weight" not in arguments
    assert_close(run(folded, arguments), expected)


@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize("flag", [False, True])
def test_a_transpose_is_folded_into_its_product_beside_the_backends_fusion(side, flag, tmp_path):
    arrays = np.random.default_rng(0).uniform(-1, 1, (2, 3, 3))
    operands = [mx.sym.var("a"), mx.sym.var("b")]
    operands[side] = operands[side].transpose()
    call = mx.nd.CachedOp((mx.sym.dot(*operands, transpose_a=flag, transpose_b=flag) * 2).exp())
    inputs = [mx.nd.array(array) for array in arrays]
    a, b = (array.T if flag != (index == side) else array for index, array in enumerate(arrays))
    assert_close(call(*inputs).asnumpy(), np.exp(a @ b * 2).astype("float32"))
    assert profiled(lambda: call(*inputs), tmp_path) == {"dot": 1, "_expression": 1}


def test_elementwise_groups_run_train_and_reload():
    data = mx.sym.var("data")
    fork = (data * data.sigmoid()).exp()
    layer = mx.sym.FullyConnected(fork, num_hidden=3)
    symbol = mx.sym.FullyConnected((fork + layer).relu(), num_hidden=3).sigmoid()
    arguments = random_arguments(symbol)

    grouped = symbol.optimize_for("group_elementwise", arguments)
    graph = json.loads(grouped.tojson())
    assert operators(graph) == ["_elementwise_group", "FullyConnected"] * 2 + ["sigmoid"]
    inside = [operators(node["subgraphs"][0]) for node in graph["nodes"] if "subgraphs" in node]
    assert inside == [["sigmoid", "elemwise_mul", "exp"], ["elemwise_add", "relu"]]
    assert grouped.infer_shape(data=(2, 3)) == symbol.infer_shape(data=(2, 3))
    for version in [grouped, mx.sym.load_json(grouped.tojson())]:
        assert_close(run(version, arguments), run(symbol, arguments))


def test_gluon_hybridizes_with_the_partitioner(tmp_path):
    block = mx.gluon.nn.HybridLambda(lambda _, data: data * data.sigmoid())
    data = mx.nd.array([-1, 0, 2])
    expected = block(data).asnumpy()
    block.hybridize(backend="group_elementwise")
    assert_close(block(data).asnumpy(), expected)
    block.export(str(tmp_path / "model"))
    saved = json.loads((tmp_path / "model-symbol.json").read_text())
    assert operators(saved) == ["_elementwise_group"]
