"""The workloads by name. Each package is imported only by those that use it."""

import importlib
import warnings

import mxnet as mx
import numpy as np

MODULES = {
    **dict.fromkeys(["ssd", "yolo", "faster_rcnn", "fcn", "deeplab", "pspnet", "pose"], "vision"),
    **dict.fromkeys(["bert", "transformer", "hybrid_beam_search"], "language"),
    **dict.fromkeys(["deepar", "deepar_sampling"], "forecasting"),
}


def build(name):
    np.random.seed(0)
    mx.random.seed(0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return getattr(importlib.import_module(f"ecosystem.{MODULES[name]}"), name)()
