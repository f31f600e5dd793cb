"""A step of training GluonCV's detectors and DeepLab, whose operators all stay on the GPU."""

import ctypes
import importlib.util
import os

import mxnet as mx
import numpy as np
from checking import Skipped, expect, expect_close, options, variants

MODELS = ["ssd", "yolo", "faster_rcnn", "deeplab"]
# Bytes in two steps. SSD's loss reads the number of matches. Faster R-CNN makes two constants of
# four floats in its first step, and Gluon initializes every parameter on the CPU.
ASKED_BY_GLUONCV = {"ssd": 8, "faster_rcnn": 32}


def workload(name):
    from ecosystem import vision

    return getattr(vision, name)()


def bytes_to_host():
    """Only the simulator counts them."""
    return getattr(ctypes.CDLL("libcuda.so.1"), "simulator_bytes_to_host", lambda: 0)()


@options(settings={"MXNET_CUDA_ALLOW_TENSOR_CORE": "0"}, seconds=300)
@variants({f".{name}": {"CHECK_MODEL": name} for name in MODELS})
def check_a_step():
    if not importlib.util.find_spec("gluoncv"):
        raise Skipped("GluonCV is not installed")
    losses = {}
    for device in (mx.cpu(), mx.gpu()):
        with device:
            work = workload(os.environ["CHECK_MODEL"])
            work.retrace()
            before = bytes_to_host()
            losses[device] = np.array([work.train() for _ in range(2)])
            copied = bytes_to_host() - before
            work.retrace()
            work.infer()
    expect(all(p.list_ctx() == [mx.gpu()] for p in work.net.collect_params().values()))
    expect_close(losses[mx.gpu()], losses[mx.cpu()], 1e-3)
    asked = losses[mx.gpu()].nbytes + ASKED_BY_GLUONCV.get(os.environ["CHECK_MODEL"], 0)
    expect(copied <= asked, f"{copied} bytes came to the CPU, and the script asked for {asked}")
