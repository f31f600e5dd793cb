"""Models from PyTorch and Hugging Face. `-s` shows the distances.

PyTorch is that of the benchmarks: `make .venv/peers.stamp`.
"""

import os
import subprocess
from pathlib import Path

import mxnet as mx
import numpy as np
import pytest
import safetensors.numpy

import huggingface_resnet
from ecosystem.onnx_import.harness import floats, reference
from support import ROOT

PEER = ROOT / ".venv/peers/bin/python"
# This Python's packages and shims are not for that one.
PEER_ENVIRONMENT = {**os.environ, "PYTHONPATH": ""}
needs_pytorch = pytest.mark.skipif(not PEER.exists(), reason="run `make .venv/peers.stamp`")


def logits_of_pytorch(job, folder, images, *arguments):
    np.save(folder / "images.npy", images)
    script = Path(__file__).with_name("pytorch_side.py")
    subprocess.run([PEER, script, job, folder, *arguments], env=PEER_ENVIRONMENT, check=True)
    return np.load(folder / "logits.npy")


def assert_close(output, expected):
    print(f"off by {abs(output.asnumpy() - expected).max():.1e} in {abs(expected).max():.1f}")
    np.testing.assert_allclose(output.asnumpy(), expected, rtol=0, atol=1e-4)


@needs_pytorch
@pytest.mark.parametrize("exporter", ["dynamo", "torchscript"])
@pytest.mark.parametrize("name", ["resnet18", "mobilenet_v2", "mobilenet_v3_small"])
def test_a_model_of_torchvision(name, exporter, tmp_path):
    probe = [PEER, "-c", "import onnxscript"]
    if exporter == "dynamo" and subprocess.run(probe, env=PEER_ENVIRONMENT).returncode:
        pytest.skip("this exporter needs onnxscript: run `make .venv/peers.stamp` again")
    images = floats(3, 3, 96, 96)
    expected = logits_of_pytorch("export", tmp_path, images, name, exporter)
    net = mx.onnx.import_to_gluon(tmp_path / "model.onnx", mx.cpu())
    assert_close(net(mx.nd.array(images)), expected)


@needs_pytorch
def test_the_example_matches_pytorch(tmp_path):
    weights, images = huggingface_resnet.download_weights(), floats(4, 3, 224, 224)
    np.savez(tmp_path / "weights.npz", **safetensors.numpy.load_file(weights))
    expected = logits_of_pytorch("load_resnet", tmp_path, images, tmp_path / "weights.npz")
    assert_close(huggingface_resnet.load_network(weights)(mx.nd.array(images)), expected)


def test_minilm_at_any_batch_and_length():
    from huggingface_hub import hf_hub_download

    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    net, random = mx.onnx.import_to_gluon(path, mx.cpu()), np.random.default_rng(0)
    for shape in [(1, 5), (3, 17)]:
        inputs = [random.integers(0, limit, shape) for limit in (30_000, 2, 2)]
        assert_close(net(*map(mx.nd.array, inputs)), reference(path, inputs)[0])
