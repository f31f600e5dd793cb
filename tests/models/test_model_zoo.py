"""Gluon's model zoo with seeded weights: outputs and gradients are stock's, eager and hybridized.

A selection runs by default, and every architecture with `REMX_ALL_MODELS=1`. `-s` shows how far
apart the results are.
"""

import os
import zlib

import mxnet as mx
import numpy as np
import pytest
from mxnet.gluon.model_zoo import vision

from support import STOCK

RESNETS = [f"resnet{depth}_v{version}" for depth in (18, 34, 50, 101, 152) for version in (1, 2)]
VGGS = [f"vgg{depth}{suffix}" for depth in (11, 13, 16, 19) for suffix in ("", "_bn")]
MOBILENETS = [f"mobilenet{v}{width}" for v in ("", "v2_") for width in (1.0, 0.75, 0.5, 0.25)]

# The side of the input. Those that would take 32 get 64, because the statistics of two numbers
# make a batch norm too ill-conditioned to compare.
SIDES = {
    **dict.fromkeys([*RESNETS, *VGGS, *MOBILENETS, "alexnet"], 64),
    **dict.fromkeys([f"densenet{depth}" for depth in (121, 161, 169, 201)], 224),
    **dict.fromkeys(["squeezenet1.0", "squeezenet1.1"], 224),
    "inceptionv3": 299,
}
QUICK = ["resnet18_v1", "resnet18_v2", "mobilenet0.25", "mobilenetv2_0.25", "squeezenet1.1"]
MODELS = list(SIDES) if os.environ.get("REMX_ALL_MODELS") == "1" else QUICK

# One input of a ReLU that rounds to the other side of zero moves all gradients before it by up to a
# few percent. With a smooth activation in its place they agree as well as the outputs do.
LIMITS = {"output": 2e-4, "statistics": 1e-4, "gradients": 5e-2}
SMOOTH_LIMITS = {**LIMITS, "gradients": 2e-4}


class Seeded(mx.init.Initializer):
    """Draws each parameter by its name, so that both libraries get the same numbers."""

    def __call__(self, name, array):
        rng = np.random.default_rng(zlib.crc32(name.encode()))
        noise = 2 * rng.random(array.shape, "float32") - 1
        if name.endswith("weight"):
            array[:] = noise * (6 / noise[0].size) ** 0.5
        else:
            array[:] = 0.2 * noise + {"gamma": 0.7, "var": 1}.get(name.rsplit("_")[-1], 0)


def adjust(block, frozen, smooth):
    if smooth and isinstance(block, mx.gluon.nn.Activation):
        block._act_type = "softrelu"
    if isinstance(block, mx.gluon.nn.Dropout):
        block._rate = 0  # The two libraries draw different masks.
    # Not by predict mode, in which stock's gradient of a max pooling is wrong.
    if isinstance(block, mx.gluon.nn.BatchNorm):
        block._kwargs["use_global_stats"] = frozen


def run(model, frozen, smooth, hybridized):
    net = vision.get_model(model, classes=10, prefix="net_")
    net.apply(lambda block: adjust(block, frozen, smooth))
    net.initialize(Seeded())
    net.hybridize(hybridized)
    rng = np.random.default_rng(0)
    images = mx.nd.array(rng.normal(size=(2, 3, SIDES[model], SIDES[model])))
    images.attach_grad()
    with mx.autograd.record():
        output = net(images)
    output.backward(mx.nd.array(rng.normal(size=output.shape)))
    parameters = net.collect_params().values()
    arrays = {
        "output": [output, net(images)],
        "statistics": [p.data() for p in parameters if "running" in p.name],
        "gradients": [images.grad, *(p.grad() for p in parameters if p.grad_req != "null")],
    }
    return {part: [array.asnumpy() for array in arrays[part]] for part in arrays}


def worst_difference(got, expected):
    """The largest distance between two arrays, relative to the length of the expected one.

    A gradient that should be zero, as that of a bias before a batch norm, is all rounding errors.
    So no length counts as less than a hundredth of the median one.
    """
    if not expected:
        return 0
    lengths = np.array([np.linalg.norm(array.astype("float64")) for array in expected])
    distances = [
        np.linalg.norm(a.astype("float64") - b) for a, b in zip(got, expected, strict=True)
    ]
    return np.max(distances / np.maximum(lengths, np.median(lengths) / 100))


def compare(model, frozen, smooth=False):
    expected = STOCK.call(run, model, frozen, smooth, False)
    limits = SMOOTH_LIMITS if smooth else LIMITS
    for hybridized in (False, True):
        got = run(model, frozen, smooth, hybridized)
        differences = {part: worst_difference(got[part], expected[part]) for part in limits}
        print(model, f"{frozen=} {hybridized=}", *(f"{k} {v:.1e}" for k, v in differences.items()))
        assert all(differences[part] <= limits[part] for part in limits), differences


@pytest.mark.parametrize("model", MODELS)
def test_with_moving_statistics(model):
    compare(model, frozen=True)


@pytest.mark.parametrize("model", ["resnet18_v1", "resnet18_v2", "mobilenet0.25"])
def test_with_batch_statistics(model):
    """Each batch norm of two small images magnifies rounding errors, so these are shallow."""
    compare(model, frozen=False)


def test_gradients_agree_closely_without_relus():
    compare("resnet18_v1", frozen=True, smooth=True)


def test_the_list_has_every_architecture():
    with pytest.raises(ValueError) as refusal:
        vision.get_model("none")
    assert sorted(str(refusal.value).split("\n\t")[1:]) == sorted(SIDES)
