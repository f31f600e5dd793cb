"""`remx.torch`, with the benchmarks' PyTorch: `make .venv/peers.stamp`."""

import importlib.util
import os
import subprocess
from pathlib import Path

import pytest

from support import ROOT
from support.programs import built_plugin

PEER = ROOT / ".venv/peers/bin/python"
FRONTEND = ["mxnet", "requests", "urllib3", "idna", "certifi", "charset_normalizer"]


@pytest.mark.skipif(not PEER.exists(), reason="run `make .venv/peers.stamp`")
def test_operators_on_tensors(tmp_path):
    # That environment has no frontend, and these are pure Python.
    for name in FRONTEND:
        (tmp_path / name).symlink_to(Path(importlib.util.find_spec(name).origin).parent)
    path = os.pathsep.join([str(ROOT / "capi/python"), str(tmp_path)])
    command = [PEER, Path(__file__).with_name("pytorch_operator_checks.py"), built_plugin("swish")]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": path}, check=True)
