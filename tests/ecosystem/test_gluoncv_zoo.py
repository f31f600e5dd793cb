"""Every network of GluonCV's zoo builds and runs with seeded weights.

The first of each family is also compared with stock.
"""

import re
import socket
import warnings
from unittest import mock

import mxnet as mx
import numpy as np

from ecosystem.workload import Seeded
from support import STOCK

# The first pattern that matches gives the shapes of the inputs.
SHAPES = {
    r"siamrpn": [(1, 3, 127, 127), (1, 3, 287, 287)],
    r"posenet": [(1, 6, 64, 64)],
    r"vgg16_ucf101_int8": [(3, 3, 224, 224)],
    r"inceptionv3_.*int8": [(3, 3, 299, 299)],
    r"kinetics400_int8": [(7, 3, 224, 224)],
    r"slowfast_4x16": [(1, 3, 36, 224, 224)],
    r"slowfast_8x8": [(1, 3, 40, 224, 224)],
    r"slowfast_16x8": [(1, 3, 80, 224, 224)],
    r"i3d_inceptionv1": [(1, 3, 16, 224, 224)],
    r"i3d_inceptionv3": [(1, 3, 8, 299, 299)],
    r"c3d": [(1, 3, 16, 112, 112)],
    r"i3d|p3d|r2plus1d": [(1, 3, 16, 64, 64)],
    r"cifar": [(1, 3, 32, 32)],
    r"inceptionv3|xception": [(1, 3, 299, 299)],
    r"nasnet_6": [(1, 3, 331, 331)],
    r"ssd_512.*int8": [(1, 3, 512, 512)],
    r"(psp|deeplab).*int8": [(1, 3, 480, 480)],
    r"ssd": [(1, 3, 300, 300)],
    r"rcnn|yolo|center_net|pose|monodepth|hrnet": [(1, 3, 128, 128)],
    r"fcn|psp|deeplab|icnet|fastscnn|danet": [(1, 3, 96, 96)],
    r"": [(1, 3, 224, 224)],
}
CLASSES = {"classes": list("abcdefghij")}
# The arguments of every pattern that matches.
OPTIONS = {
    r"^(?!custom_)": {"pretrained": False},
    r"^(ssd|yolo|faster).*custom": CLASSES,
    r"^custom_": CLASSES | {"norm_layer": mx.gluon.nn.BatchNorm},
    r"^(i3d|slowfast|resnet).*custom": {"use_kinetics_pretrain": False},
    r"^(fcn|psp|deeplab|icnet|fastscnn|danet)(?!.*int8)": {"crop_size": 96},
    r"^(i3d|alpha_pose)|posenet": {"pretrained_base": False},
}
# int8 rounds at each layer, and an R-CNN's scores are the softmax of large numbers.
LIMITS = {r"int8": 0.1, r"rcnn": 1e-3, r"": 1e-4}
# GluonCV's own code reads a variable that it has not set.
BROKEN = "custom_faster_rcnn_fpn"


class SeededForSymbols(Seeded):
    """A saved symbol's anchors and scales do not say how they start."""

    def _init_weight(self, name, array):
        array[:] = 1 + self._rng.random(array.shape)


def first_match(table, name):
    return next(value for pattern, value in table.items() if re.search(pattern, name))


def constructors():
    from gluoncv.model_zoo.model_zoo import _models

    return _models


def construct(name):
    options = {}
    for pattern, more in OPTIONS.items():
        options |= more if re.search(pattern, name) else {}
    # Many constructors fetch the weights of a backbone, whatever they are told.
    store = mock.patch("gluoncv.model_zoo.model_store.get_model_file")
    offline = mock.patch.object(socket, "getaddrinfo", side_effect=AssertionError("a download"))
    load = mock.patch.object(
        mx.gluon.Block, "load_parameters", lambda net, *_, **__: net.initialize()
    )
    # GluonCV compares it by identity, and `mx.library.load` in another test has made it anew.
    norm = mock.patch("gluoncv.nn.feature.SyncBatchNorm", mx.sym.contrib.SyncBatchNorm)
    with store, offline, load, norm:
        net = constructors()[name](**options)
    if "rcnn" in name:
        net._rcnn_max_dets = net._rpn_test_post_nms = net.rpn._test_post_nms = 16
    return net


def flatten(outputs):
    if isinstance(outputs, dict):
        outputs = list(outputs.values())
    if isinstance(outputs, (list, tuple)):
        return [array for output in outputs for array in flatten(output)]
    return [outputs.asnumpy()] if isinstance(outputs, mx.nd.NDArray) else []


def run(name):
    shapes, rng = first_match(SHAPES, name), np.random.default_rng(0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        net = construct(name)
        net.initialize(SeededForSymbols(), force_reinit=True)
        inputs = [mx.nd.array(rng.normal(size=shape)) for shape in shapes]
        return flatten(net(*inputs))


def pytest_generate_tests(metafunc):
    is_quick_run = metafunc.config.getoption("markexpr") == "quick"
    metafunc.parametrize("name", [] if is_quick_run else [n for n in constructors() if n != BROKEN])


def test_network_runs(name):
    outputs = run(name)
    assert outputs and all(np.isfinite(output).all() for output in outputs)
    assert any(np.unique(output).size > 1 for output in outputs)
    family = constructors()[name].__module__
    if name == next(other for other, f in constructors().items() if f.__module__ == family):
        for got, expected in zip(outputs, STOCK.call(run, name), strict=True):
            assert np.linalg.norm(got - expected) <= first_match(LIMITS, name) * np.linalg.norm(
                expected
            )
