"""Operators of users' plugins have no converter, and are exported as their parts."""

import subprocess
import sys
from pathlib import Path

import mxnet as mx
import pytest

from ecosystem.onnx_export.harness import check
from support.programs import built_plugin


@pytest.mark.quick
@pytest.mark.parametrize("dynamic", ["none", "all"])
def test_swish(dynamic):
    mx.library.load(built_plugin("swish"), verbose=False)
    check(mx.sym.swish, ["N,T"], dynamic)


@pytest.mark.parametrize("dynamic", ["none", "all"])
@pytest.mark.parametrize(
    ("name", "second"), [("rms_norm", "T"), ("masked_softmax", "N,T"), ("cross_entropy", "N,1")]
)
def test_row_expressions(name, second, dynamic):
    mx.library.load(built_plugin("rms_norm"), verbose=False)
    check(getattr(mx.sym, name), ["N,T", second], dynamic)


def test_compositions_and_each_primitive():
    checks = Path(__file__).with_name("released_plugin_checks.py")
    done = subprocess.run([sys.executable, "-m", "pytest", checks], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
