"""Symbol JSON and .params files."""

import json
import os

import mxnet as mx
import numpy as np
import pytest

from support import STOCK


def network():
    with mx.AttrScope(ctx_group="stage"):
        data = mx.sym.var('da"ta\\', shape=(2, 3), lr_mult=2)
        hidden = mx.sym.BatchNorm(mx.sym.FullyConnected(data, num_hidden=4, name="fc"), name="bn")
    return mx.sym.split(hidden, num_outputs=2, name="halves")


def network_json():
    return network().tojson()


def test_json_is_what_stock_writes():
    assert network_json() == STOCK.call(network_json)


def node(op, name, inputs=(), **groups):
    return {"op": op, "name": name, "inputs": [[index, 0] for index in inputs], **groups}


# MXNet 0.8: no version, two groups of attributes, no auxiliary inputs, and argmax over all axes.
OLD = {
    "nodes": [
        node("null", "data", param={}, attr={"lr_mult": "0.2"}),
        node("null", "w", param={}),
        node("FullyConnected", "fc", [0, 1], param={"num_hidden": "3", "no_bias": "True"},
             attr={"weight_wd_mult": "0.5"}),
        node("null", "gamma"),
        node("null", "beta"),
        node("BatchNorm", "bn", [2, 3, 4], param={"eps": "0.001"}),
        node("argmax", "best", [5], param={"axis": "-1"}),
    ],
    "arg_nodes": [0, 1, 3, 4],
    "heads": [[6, 0]],
}  # fmt: skip


def describe(text):
    symbol = mx.sym.load_json(text)
    return symbol.list_inputs(), symbol.attr_dict(), symbol.infer_shape(data=(2, 5))


def test_oldest_dialect_loads_as_in_stock():
    assert describe(json.dumps(OLD)) == STOCK.call(describe, json.dumps(OLD))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_file_as_an_editor_saves_it(tmp_path, encoding):
    path = tmp_path / "symbol.json"
    path.write_bytes(("\n" + network_json()).replace("\n", "\r\n").encode(encoding))
    assert mx.sym.load(str(path)).tojson() == network_json()


def test_nodes_may_stand_in_any_order():
    graph = {"nodes": [node("relu", "y", [1]), node("null", "x")], "heads": [[0, 0]]}
    assert mx.sym.load_json(json.dumps(graph)).list_arguments() == ["x"]


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ([node("absent", "y")], "node 0 'y': there is no operator absent"),
        ([node("relu", "y", [0])], "depends on itself"),
        ([node("relu", "y", [5])], "refers to node 5"),
        ([node("relu", "y")], r"relu takes 1 inputs \(data\), but got 0"),
        ([node("sum", "y", [1], attrs={"axes": "1"}), node("null", "x")], "no parameter 'axes'"),
        ([node("_expression", "y")], "there is no operator _expression"),
        ([{"op": "null", "inputs": []}], 'no string "name"'),
    ],
)
def test_damaged_symbol_names_the_file_and_the_cause(tmp_path, nodes, cause):
    path = tmp_path / "damaged.json"
    path.write_text(json.dumps({"nodes": nodes, "heads": [[0, 0]]}))
    with pytest.raises(mx.MXNetError, match=rf"damaged\.json: .*{cause}"):
        mx.sym.load(str(path))


def test_cut_short_or_too_deep_json_is_refused():
    text = network_json()
    for damaged in [text[:size] for size in range(0, len(text), 37)] + ["[" * 100_000]:
        with pytest.raises(mx.MXNetError, match="not valid JSON"):
            mx.sym.load_json(damaged)


def test_randomly_changed_json_is_refused_or_usable():
    random, loaded = np.random.RandomState(0), 0
    for _ in range(500):
        text = list(network_json())
        digits = [index for index, letter in enumerate(text) if letter.isdigit()]
        text[random.choice(digits)] = random.choice(["0", "7", "-1", "99999", "1e30", '"x"'])
        try:
            symbol = mx.sym.load_json("".join(text))
            shapes = symbol.infer_shape_partial()[1]
        except mx.MXNetError as error:
            assert "panicked" not in str(error)
        else:
            loaded += 1
            assert len(shapes) == len(symbol.list_outputs())
    assert 0 < loaded < 500


def saved_bytes(path, numpy_mode):
    dtypes = ["float32", "float64", "float16", "uint8", "int8", "int32", "int64"]
    with mx.np_shape(numpy_mode):
        arrays = {d: mx.nd.array(np.arange(6).reshape(2, 3), mx.cpu(1), d) for d in dtypes}
        if numpy_mode:
            arrays |= {"scalar": mx.nd.array(np.float32(3)), "empty": mx.nd.empty((0, 2))}
        mx.nd.save(path, arrays)
        shapes = {name: array.shape for name, array in mx.nd.load(path).items()}
    with open(path, "rb") as file:
        return file.read(), shapes


@pytest.mark.parametrize("numpy_mode", [False, True])
def test_params_are_what_stock_writes(tmp_path, numpy_mode):
    path = str(tmp_path / "model.params")
    assert saved_bytes(path, numpy_mode) == STOCK.call(saved_bytes, path, numpy_mode)


def test_saving_keeps_links_and_permissions_and_leaves_nothing_else(tmp_path):
    real, link = tmp_path / "real.params", tmp_path / "link.params"
    link.symlink_to(real)
    for value in (1, 2):
        mx.nd.save(str(link), [mx.nd.array([value])])
        assert link.is_symlink() and mx.nd.load(str(real))[0].asscalar() == value
        assert value == 1 or real.stat().st_mode & 0o777 == 0o640
        real.chmod(0o640)
    assert sorted(os.listdir(tmp_path)) == ["link.params", "real.params"]
    with pytest.raises(mx.MXNetError, match=r"cannot save .*absent/model\.params"):
        mx.nd.save(str(tmp_path / "absent/model.params"), [mx.nd.ones(1)])


def reload_in_numpy_mode(was_numpy):
    with mx.np_shape(was_numpy):
        text = mx.sym.Group([mx.sym.var("a", shape=(3, 0)), mx.sym.var("b", shape=())]).tojson()
    with mx.np_shape():
        return text, mx.sym.load_json(text).infer_shape_partial()[0]


@pytest.mark.parametrize(("was_numpy", "shapes"), [(False, [(3, -1), None]), (True, [(3, 0), ()])])
def test_a_saved_shape_keeps_the_meaning_of_its_zeros(was_numpy, shapes):
    text, got = reload_in_numpy_mode(was_numpy)
    assert got == shapes
    assert text == STOCK.call(reload_in_numpy_mode, was_numpy)[0]
