"""`remx compare`, on a small residual network."""

import ast
import json
import os
import pty
import subprocess
import sys

import mxnet as mx
import numpy as np
import pytest

from package.environments import CHECKOUT, FROM_CHECKOUT
from support.libraries import stock_library
from support.programs import built_plugin

QUICKLY = ("--seconds", "0")


def save(prefix, symbol, epoch=0, **shapes):
    rng, found = np.random.default_rng(0), symbol.infer_shape(**shapes)[0]
    arrays = {
        name: mx.nd.array(rng.normal(size=shape) / 3)
        for name, shape in zip(symbol.list_arguments(), found, strict=True)
        if name.endswith(("weight", "bias"))
    }
    mx.model.save_checkpoint(str(prefix), epoch, symbol, arrays, {})
    return prefix


@pytest.fixture
def model(tmp_path):
    image = mx.sym.var("image")
    features = mx.sym.Convolution(image, kernel=(3, 3), pad=(1, 1), num_filter=3, name="conv")
    joined = mx.sym.elemwise_add(features.relu(), image, name="shortcut")
    scores = mx.sym.FullyConnected(joined, num_hidden=4, name="dense")
    symbol = mx.sym.SoftmaxOutput(scores, name="softmax")
    (tmp_path / "net-0009.params").write_text("an older epoch")
    return save(tmp_path / "net", symbol, 10, image=(1, 3, 5, 5))


def compare(*arguments, environment=CHECKOUT, **env):
    done = environment.run("python", "-m", "remx", "compare", "--json", *QUICKLY, *arguments, **env)
    assert done.returncode in (0, 1), done.stderr
    report = json.loads(done.stdout)
    assert report["agree"] == (done.returncode == 0)
    return report


def test_agreement_on_the_newest_stack(model, newest):
    assert "pip install --no-deps --force-reinstall mxnet" in newest.refusal("compare", model)
    report = compare(model, "--shape", "2x3x5x5", "--stock", stock_library(), environment=newest)
    assert report["agree"]
    shapes = {entry["name"]: entry["shape"] for entry in report["inputs"] + report["outputs"]}
    assert shapes == {"image": [2, 3, 5, 5], "softmax_label": [2], "softmax_output": [2, 4]}
    assert (report["layers"], report["first_differing_layer"]) == (5, None)
    assert min(*report["milliseconds"].values(), *report["peak_mib"].values()) > 0


def test_the_wrong_layer_is_found(model, tmp_path):
    np.save(tmp_path / "image.npy", np.ones((1, 3, 5, 5)))
    wrong = {"REMX_PLUGIN_PATH": built_plugin("wrong_sum")}
    report = compare(f"{model}-symbol.json", "--input", tmp_path / "image.npy", **wrong)
    layer = report["first_differing_layer"]
    assert not report["agree"]
    assert (layer["name"], layer["operator"]) == ("shortcut", "elemwise_add")
    assert layer["absolute"] == pytest.approx(0.01, rel=1e-3)


def test_it_asks_only_for_the_shape_that_it_cannot_infer(tmp_path):
    words, extra = mx.sym.var("words", shape=(0, 6)), mx.sym.var("extra")
    embedded = mx.sym.Embedding(words, input_dim=9, output_dim=2, name="table")
    symbol = mx.sym.Group([embedded * mx.sym.var("mask"), extra.exp()])
    save(tmp_path / "net", symbol, words=(1, 6), extra=(1,))
    keyboard, terminal = pty.openpty()
    with open(keyboard, "w") as typed, open(terminal) as stdin:
        print("three\n3, 2", file=typed, flush=True)
        command = [sys.executable, "-m", "remx", "compare", tmp_path, *QUICKLY]
        env = os.environ | FROM_CHECKOUT
        text = subprocess.check_output(command, stdin=stdin, env=env, text=True, timeout=120)
    assert text.count("The shape of the input") == text.count("The shape of the input extra") == 2
    for part in ("words float32(1, 6)", "mask float32(1, 6, 2)", "extra float32(3, 2)", "agree"):
        assert part in text


def test_made_up_lengths_and_indices_are_valid(tmp_path):
    S, data = mx.sym, mx.sym.var("data", shape=(3, 40, 4))
    mask = S.broadcast_lesser(S.arange(3).reshape((3, 1)), S.var("reach", shape=(1, 40)))
    symbol = S.Group(
        [
            S.SequenceLast(data, S.var("length", shape=(40,)), use_sequence_length=True),
            S.pick(data, S.var("classes", shape=(3, 40)).astype("int32")),
            S.take(data, S.var("last", shape=(40,)) - 1, mode="raise"),
            S.Embedding(S.var("words", shape=(40,)).reshape((4, 10)), input_dim=5, output_dim=2),
            mask,
        ]
    )
    save(tmp_path / "net", symbol)
    shapes = {"data": "3,40,4", "classes": "3,40", "reach": "1,40"}
    shapes |= dict.fromkeys(["length", "last", "words"], "40")
    options = [word for pair in shapes.items() for word in ("--shape", "=".join(pair))]
    assert compare(tmp_path, *options)["agree"]
    program = f"""
from remx.compare import files, inputs, shape
shapes = list(map(shape, {options[1::2]}))
drawn = inputs.choose_inputs(files.locate({str(tmp_path)!r}, None), shapes, [], False)
print({{name: sorted(set(values.ravel().tolist())) for name, values in drawn.items()}})"""
    drawn = ast.literal_eval(CHECKOUT.output("python", "-c", program))
    assert drawn["length"] == drawn["last"] == drawn["reach"] == [1, 2, 3]
    assert (drawn["classes"], drawn["words"]) == ([0, 1, 2, 3], [0, 1, 2, 3, 4])


def test_bad_input(model, tmp_path):
    def refusal(*arguments):
        return CHECKOUT.refusal("compare", *arguments)

    assert "absent-symbol.json" in refusal(tmp_path / "absent")
    assert "--shape image=" in refusal(model)
    assert "Check --shape" in refusal(model, "--shape", "1,4,5,5")
    assert "inputs: image, softmax_label" in refusal(model, "--shape", "data=1,3,5,5")
    assert "net-0009.params" in refusal(f"{model}-0009.params")
    mx.nd.save(f"{model}-0011.params", {"arg:conv_weight": mx.nd.ones((3, 3, 3, 3))})
    assert "has no conv_bias" in refusal(model)
