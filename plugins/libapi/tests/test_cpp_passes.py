import json
import random

import mxnet as mx
import numpy as np
import pytest

from support import STOCK, assert_close

pytestmark = pytest.mark.usefixtures("cpp_library")


def model():
    """The library interprets all but `detour`, so `join` cannot share a subgraph with `fork`."""
    a, b = mx.sym.var("a"), mx.sym.var("b")
    difference = mx.sym.elemwise_sub(b, mx.sym.exp(a, name="grow"), name="difference")
    fork = mx.sym.elemwise_sub(difference, a, name="fork")
    join = mx.sym.elemwise_sub(fork, mx.sym.tanh(fork, name="detour"), name="join")
    return mx.sym.exp(join, name="result")


def arrays():
    return {"a": mx.nd.array([[0.5, -1, 2]]), "b": mx.nd.array([[3, 0.25, 7]])}


def run(symbol, arguments):
    return np.stack([out.asnumpy() for out in symbol.bind(mx.cpu(), arguments).forward()])


def run_json(text):
    return run(mx.sym.load_json(text), arrays())


def partition(backend, options, infer=True):
    return model().optimize_for(backend, arrays() if infer else None, **options).tojson()


def subgraphs(text):
    """For each: its operators, its count of outputs, and what its node says."""
    found = []
    for node in json.loads(text)["nodes"]:
        for graph in node.get("subgraphs", []):
            names = sorted(inner["name"] for inner in graph["nodes"] if inner["op"] != "null")
            found.append((names, len(graph["heads"]), node["name"], node["attrs"]))
    return sorted(found, key=lambda subgraph: subgraph[0])


@pytest.mark.parametrize(
    ("backend", "options"),
    [
        ("cpp_marks", {"dedup_subgraph": True}),
        ("cpp_marks", {}),
        ("cpp_marks", {"reject": 0}),
        ("cpp_marks", {"apart": "exp"}),
        ("cpp_selector_then_marks", {}),
    ],
    ids=str,
)
def test_partitions_are_those_of_stock(backend, options):
    ours, theirs = partition(backend, options), STOCK.call(partition, backend, options)
    assert subgraphs(ours)
    assert [found[:3] for found in subgraphs(ours)] == [found[:3] for found in subgraphs(theirs)]
    expected = run(model(), arrays())
    assert_close(run_json(ours), expected)
    assert_close(STOCK.call(run_json, ours), expected, "remx's file on stock")
    if "dedup_subgraph" in options:
        # Stock merges the two uses of `fork`, but wires the second to an output that is gone.
        with pytest.raises(mx.MXNetError, match="output 1"):
            mx.sym.load_json(theirs)
    else:
        assert_close(run_json(theirs), expected, "stock's file on remx")


@pytest.mark.parametrize("options", [{}, {"dedup_subgraph": True}], ids=str)
def test_review_sees_what_it_does_on_stock(options):
    ours, theirs = partition("cpp_marks", options), STOCK.call(partition, "cpp_marks", options)
    assert subgraphs(ours)[0] == subgraphs(theirs)[0]
    assert "a0 True False a [[1,3]] [0] 0.5;" in subgraphs(ours)[0][3]["seen"]


def test_without_arrays_nothing_is_inferred():
    text = partition("cpp_marks", {}, infer=False)
    assert "a0 True False a - -;" in subgraphs(text)[0][3]["seen"]
    assert_close(run_json(text), run(model(), arrays()))


def partition_batch_norm():
    symbol = mx.sym.BatchNorm(mx.sym.var("data"), name="norm")
    arguments = {"data": mx.nd.ones((2, 3))}
    states = {name: mx.nd.full(3, 4) for name in symbol.list_auxiliary_states()}
    mx.nd.waitall()  # Stock shows the arrays to the library without waiting for them.
    result = symbol.optimize_for("cpp_batch_norm", arguments, states)
    lists = result.list_arguments(), result.list_auxiliary_states(), result.list_outputs()
    return lists, result.infer_shape(data=(5, 7)), subgraphs(result.tojson())


def test_a_subgraph_keeps_its_states_and_rules():
    assert partition_batch_norm() == STOCK.call(partition_batch_norm)


@pytest.mark.parametrize("seed", range(20))
def test_random_graphs_compute_the_same(seed):
    choose = random.Random(seed).choice
    values = [mx.sym.var("a"), mx.sym.var("b")]
    for _ in range(25):
        x, y = choose(values[-6:]), choose(values)
        values.append(choose([-x, x - y, x - y, x.tanh(), x.sin().exp(), mx.sym.negative(x)]))
    symbol = mx.sym.Group([values[-1], choose(values[2:]), values[0] - values[1]])
    backend = choose(["cpp_marks", "cpp_selector_then_marks"])
    result = symbol.optimize_for(backend, arrays(), dedup_subgraph=choose([False, True]))
    assert "elemwise_sub" not in {node["op"] for node in json.loads(result.tojson())["nodes"]}
    assert_close(run(result, arrays()), run(symbol, arrays()), atol=1e-4)


def test_gluon_partitions_exports_and_imports(tmp_path):
    inputs = list(arrays().values())
    block = mx.gluon.SymbolBlock(model(), [mx.sym.var("a"), mx.sym.var("b")])
    block.optimize_for(*inputs, backend="cpp_marks")
    block.export(str(tmp_path / "model"))
    saved = tmp_path / "model-symbol.json"
    assert len(subgraphs(saved.read_text())) == 2
    imported = mx.gluon.SymbolBlock.imports(str(saved), ["a", "b"])
    for network in [block, imported]:
        assert_close(network(*inputs).asnumpy(), run(model(), arrays())[0])


def add_offset():
    arguments = {"a": arrays()["a"]}
    symbol = mx.sym.var("a").exp().optimize_for("cpp_marks", arguments)
    symbol = symbol.optimize_for("cpp_add_offsets", arguments, offset=10)
    return list(arguments), run(symbol, arguments)


def test_a_pass_adds_an_argument():
    for names, result in [add_offset(), STOCK.call(add_offset)]:
        assert names == ["a", "_op0_offset"]
        assert_close(result[0], np.exp(arrays()["a"].asnumpy()) + 10)


def tally_a_copy():
    arguments, states = {"a": mx.nd.array([1, 2])}, {}
    symbol = mx.sym.identity(mx.sym.var("a")).optimize_for("cpp_tally_copies", arguments, states)
    output = symbol.bind(mx.cpu(), arguments, aux_states=states).forward()[0]
    return output.asnumpy().tolist(), states["total"].asnumpy().tolist()


def test_a_pass_reads_an_argument_and_adds_a_state():
    assert tally_a_copy() == STOCK.call(tally_a_copy) == ([2, 4], [3, 6])


@pytest.mark.parametrize(
    ("backend", "options", "words"),
    [
        ("cpp_faulty_pass", {"fault": "fail"}, ["libfixture.so", "the pass gave up"]),
        ("cpp_faulty_pass", {}, ["libfixture.so", "exception"]),
        ("cpp_faulty_pass", {"fault": "cycle"}, ["libfixture.so", "'result' depends on itself"]),
        ("cpp_faulty_pass", {"fault": "shape"}, ["libfixture.so", "'result'", "[-4]"]),
        ("cpp_faulty_pass", {"fault": "operator"}, ["no_such_operator"]),
        ("cpp_marks", {"reject": "no number"}, ["reviewSubgraph", "libfixture.so", "stoi"]),
    ],
    ids=str,
)
def test_failure_names_the_pass(backend, options, words):
    with pytest.raises(mx.MXNetError) as raised:
        partition(backend, options)
    assert all(word in str(raised.value) for word in [backend, *words]), raised.value


def test_a_failing_pass_from_the_environment_is_named_and_left_out(monkeypatch, capfd):
    expected = run(model(), arrays())
    monkeypatch.setenv("MXNET_SUBGRAPH_BACKEND", "cpp_faulty_pass")
    assert_close(run(model(), arrays()), expected)
    assert "runs without its graph pass 'cpp_faulty_pass'" in capfd.readouterr().err
