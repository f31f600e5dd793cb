"""`remx export`."""

import importlib.util
import json

import mxnet as mx
import numpy as np
import pytest
from mxnet.onnx.mx2onnx._export_onnx import MXNetGraph
from onnx.helper import make_node

from ecosystem.onnx_export.harness import in_onnx_runtime
from remx.cli import main

pytestmark = pytest.mark.quick


@pytest.fixture
def export(tmp_path, capsys):
    """Saves a dense layer with a head on it, and gives the command's status and its output."""

    def run(*options, head=mx.sym.SoftmaxOutput):
        symbol = head(
            mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=3, name="fc"), name="head"
        )
        params = {"fc_weight": mx.nd.random.normal(shape=(3, 4)), "fc_bias": mx.nd.ones(3)}
        mx.model.save_checkpoint(str(tmp_path / "net"), 2, symbol, params, {})
        status = main(["export", str(tmp_path / "net"), "--shape", "2,4", *map(str, options)])
        return status, "".join(capsys.readouterr())

    return run


def test_writes_the_file_and_reports_the_difference(export, tmp_path):
    status, text = export()
    assert status == 0
    assert (
        "output   head (2, 3): largest difference" in text
        and "agrees with remx within 0.0001" in text
    )
    [scores] = in_onnx_runtime(tmp_path / "net.onnx")({"data": np.zeros((2, 4), "float32")})
    np.testing.assert_allclose(scores, 1 / 3, rtol=1e-6)


def test_dynamic_axes_are_checked_at_another_length(export, tmp_path):
    status, text = export("--dynamic", "data=0", "--json", "-o", tmp_path / "other.onnx")
    report = json.loads(text)
    assert (status, report["agree"], report["file"]) == (0, True, str(tmp_path / "other.onnx"))
    assert [output["shape"] for output in report["outputs"]] == [[2, 3], [4, 3]]
    assert "refuses doubled dynamic axes" in export("--dynamic", "0,1")[1]


def test_a_difference_is_a_failure(export, monkeypatch):
    def wrong(node, **kwargs):
        return [make_node("Neg", ["fc"], [node["name"]])]

    monkeypatch.setitem(MXNetGraph.registry_[12], "tanh", wrong)
    status, text = export(head=mx.sym.tanh)
    assert status == 1 and "DIFFERS" in text


def test_without_onnx_runtime_the_file_is_only_written(export, tmp_path, monkeypatch):
    find = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda it: None if it == "onnxruntime" else find(it)
    )
    status, text = export()
    assert status == 0 and "pip install onnxruntime" in text and (tmp_path / "net.onnx").is_file()


def test_errors_leave_the_old_file(export, tmp_path):
    (tmp_path / "net.onnx").write_text("old")
    status, text = export(head=mx.sym.erfinv)
    assert status == 2 and "erfinv in head" in text
    for options, message in [
        (["--dynamic", "2"], "data has 2 axes"),
        (["--dynamic", "image=0"], "the inputs are data"),
        (["-o", tmp_path / "missing/net.onnx"], "cannot write"),
        (["-o", tmp_path / "net-0002.params"], "the model's own files"),
    ]:
        status, text = export(*options)
        assert status == 2 and message in text
    assert (tmp_path / "net.onnx").read_text() == "old"
