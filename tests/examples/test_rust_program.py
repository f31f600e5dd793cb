"""examples/rust-program, which docs/rust.md shows."""

import os
import re
import subprocess

import mxnet as mx

from support import REMX_LIBRARY, ROOT
from support.libraries import TARGET
from support.programs import built_plugin


def test_it_runs_an_exported_model_with_a_plugin(tmp_path):
    mx.library.load(built_plugin("swish"), verbose=False)
    net = mx.gluon.nn.HybridSequential()
    net.add(
        mx.gluon.nn.Dense(1, prefix="dense_"), mx.gluon.nn.HybridLambda(lambda F, x: F.swish(x))
    )
    net.initialize(mx.init.Constant(10))
    net.hybridize()
    net(mx.nd.ones((1, 4)))
    net.export(str(tmp_path / "net"))

    def run(*plugins):
        command = [TARGET / "release/rust-program", *plugins]
        env = os.environ | {"REMX_LIBRARY": str(REMX_LIBRARY)}
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)

    assert "net-symbol.json: the model needs the plugin swish 0.1.0" in run().stderr
    expected = ["[[40]]", "[[80]]", "dense_bias: [1]", "dense_weight: [[1, 2, 3, 4]]"]
    assert run(built_plugin("swish")).stdout.splitlines() == expected


def test_the_page_shows_code_that_is_run():
    page = (ROOT / "docs/rust.md").read_text()
    program, test = re.findall(r"^```rust\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    assert program in (ROOT / "examples/rust-program/src/main.rs").read_text()
    template = (ROOT / "capi/python/remx/plugin/new.py").read_text()
    assert test in template.replace("$name", "mish")
