"""One step of training ResNet-50 and BERT, beside PyTorch's values in float64 on the CPU.

A deep network magnifies rounding. So PyTorch takes the step again with noise of that size on every
layer's result, and we may be off by a few times what that changes.

TORCH_PYTHON may name another interpreter that has PyTorch. CHECK_SMALL shrinks the batches.
"""

import importlib.util
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import mxnet as mx
import numpy as np
from checking import Skipped, comparison, expect_close, options, variants
from mxnet.gluon.model_zoo.vision import BottleneckV1

import fixtures
import mxnet_cases
from mxnet_models import MODELS
from workloads import BERT_WIDTH, LEARNING_RATE, MOMENTUM

IS_SMALL = "CHECK_SMALL" in os.environ
# The relative error of a layer's result.
NOISE = {"float32": 4e-6, "tf32": 5e-4, "float16": 5e-4}
MARGIN = 3
# Rounding may flip a ReLU that the noise has not.
LEAST_FOR_GRADIENTS = {"resnet50": 0.03, "bert": 0}
PRECISIONS = variants(
    {
        "": {"CHECK_PRECISION": "tf32"},
        ".no_tensor_cores": {"CHECK_PRECISION": "float32", "MXNET_CUDA_ALLOW_TENSOR_CORE": "0"},
        ".float16": {"CHECK_PRECISION": "float16"},
    }
)


def damp(block):
    if isinstance(block, BottleneckV1):
        block.body[-1].gamma.data()[:] *= fixtures.BRANCH_DAMPING


def our_step(model, data, dtype):
    net = MODELS[model]()
    net.infer_shape(mx.nd.array(data))
    net.initialize(mx.init.Zero(), mx.gpu())
    parameters = mxnet_cases.set_weights(net)
    net.apply(damp)
    net.cast(dtype)
    net.hybridize(static_alloc=True, static_shape=True)
    settings = {"learning_rate": LEARNING_RATE, "momentum": MOMENTUM, "multi_precision": True}
    trainer = mx.gluon.Trainer(net.collect_params(), "sgd", settings)
    before = {label: p.data().asnumpy() for label, p in parameters.items()}
    with mx.autograd.record():
        output = net(mx.nd.array(data, mx.gpu(), dtype))
    output.backward(mx.nd.array(fixtures.head_gradient(output.shape), mx.gpu(), dtype))
    learned = {label: p for label, p in parameters.items() if p.grad_req != "null"}
    values = {label: p.grad().asnumpy() for label, p in learned.items()}
    trainer.step(1)
    with comparison("the update"):
        for label, parameter in learned.items():
            wanted = before[label] - LEARNING_RATE * values[label].astype("f")
            rounding = 4 * np.finfo(dtype).eps
            atol = rounding * np.abs(wanted).max()
            np.testing.assert_allclose(parameter.data().asnumpy(), wanted, 0, atol, err_msg=label)
    means = {label: p.data().asnumpy() for label, p in parameters.items() if "mean" in label}
    return values | means | {"output": output.asnumpy()}


def size(values):
    return float(np.sqrt(np.mean(np.square(values, dtype="d"))))


def compare(model, shape):
    python, precision = (
        os.environ.get("TORCH_PYTHON", sys.executable),
        os.environ["CHECK_PRECISION"],
    )
    finds_torch = "import importlib.util as u; raise SystemExit(not u.find_spec('torch'))"
    if subprocess.run([python, "-c", finds_torch]).returncode:
        raise Skipped(f"{python} has no PyTorch")
    data = np.random.default_rng(0).standard_normal(shape).astype("float16").astype("f")
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "data.npy"), data)
        script = Path(__file__).with_name("torch_step.py")
        command = [python, script, model, str(NOISE[precision]), folder]
        with subprocess.Popen(command) as reference:
            ours = our_step(model, data, "float16" if precision == "float16" else "float32")
        assert reference.returncode == 0, "PyTorch's step has failed"
        with np.load(Path(folder, "exact.npz")) as exact, np.load(Path(folder, "off.npz")) as off:
            assert set(ours) == set(exact)
            compare_values(ours, dict(exact), dict(off), LEAST_FOR_GRADIENTS[model])


def compare_values(ours, exact, off, least):
    # A bias before a batch norm has no gradient, so all of ours is rounding.
    sizes = {label: size(values) for label, values in exact.items() if size(values) > 1e-9}
    for label in sizes:
        is_gradient = label != "output" and "mean" not in label
        with comparison(label) as remarks:
            error = size(ours[label] - exact[label]) / sizes[label]
            bound = max(MARGIN * off[label] / sizes[label], least if is_gradient else 0)
            remarks.append(f"is off by {error:.2g}, and may be by {bound:.2g}")
            assert error <= bound, remarks[0]


@options(seconds=300)
@PRECISIONS
def check_resnet50():
    compare("resnet50", (2, 3, 64, 64) if IS_SMALL else (4, 3, 224, 224))


@options(seconds=300)
@PRECISIONS
def check_bert():
    compare("bert", (6, 2, BERT_WIDTH) if IS_SMALL else (128, 2, BERT_WIDTH))


def check_dlpack_with_pytorch():
    if not importlib.util.find_spec("torch"):
        raise Skipped(f"{sys.executable} has no PyTorch")
    import torch

    if not torch.cuda.is_available():
        raise Skipped("PyTorch has no GPU")
    ours = mx.nd.ones((2, 3), mx.gpu())
    torch.from_dlpack(ours).add_(1)
    expect_close(ours, 2)
    with torch.cuda.stream(torch.cuda.Stream()):
        theirs = torch.ones(4096, 4096, device="cuda")
        theirs = theirs @ theirs
        expect_close(mx.nd.from_dlpack(theirs).min(), 4096)
    steps = torch.arange(6.0, device="cuda").view(2, 3)
    expect_close(mx.nd.from_dlpack(steps.T), [[0, 3], [1, 4], [2, 5]])
