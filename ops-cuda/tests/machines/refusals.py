"""What a library or the driver refuses is logged once, and done in another way."""

import os
import re
from pathlib import Path

import devices
import layers
import mxnet as mx
import tensors
from checking import expect, expect_close, options, variants
from mxnet import nd

import remx

PRODUCTS = "a convolution|a product"
ALL = f"{PRODUCTS}|an RNN|batch normalization|pooling"
STATUS = r"_STATUS_NOT_SUPPORTED \(error (3000|15)\)"
RUNS = "cudnnConvolution cudnnPoolingForward cudnnRNNForward cudnnBatchNormalizationBackward"


def warnings():
    """Of this check so far, from its log."""
    return re.findall("^remx: .*", Path("/proc/self/fd/2").read_text(), re.MULTILINE)


def refusing(functions):
    return {"SIMULATOR_REFUSES": f"{functions} "}


@options(settings={"CHECK_ALLOWS_TF32": "1"}, warnings="refused")
@variants(
    {
        ".handles": refusing("cudnnCreate cublasLtCreate") | {"JOBS": ALL, "REASON": STATUS},
        ".algorithms": refusing("algorithms cublasLtMatmulAlgoGetHeuristic")
        | {"JOBS": PRODUCTS, "REASON": STATUS},
        ".runs": refusing(f"{RUNS} cublasLtMatmul") | {"JOBS": ALL, "REASON": STATUS},
        ".turing": {"SIMULATOR_ARCHITECTURE": "75", "JOBS": PRODUCTS, "REASON": "in bfloat16"},
        ".volta_with_a_new_cudnn": {"SIMULATOR_ARCHITECTURE": "70", "SIMULATOR_CUDNN": "91100"}
        | {"JOBS": ALL, "REASON": "which is sm_70|cuBLASLt .* in bfloat16"},
    }
)
def check_results_are_right_and_each_reason_is_logged_once():
    layers.check_convolutions()
    layers.check_pooling()
    layers.check_batch_norm()
    layers.check_recurrent_layers()
    tensors.check_products()
    logged = warnings()
    expect(len(set(logged)) == len(logged))
    expect(all(re.search(os.environ["REASON"], line) for line in logged))
    jobs = {re.search("refused (.*?) in ", line)[1] for line in logged}
    expect(jobs == set(os.environ["JOBS"].split("|")), str(jobs))


@options(settings={"REMX_CUDA_PATH": f"{os.environ['SIMULATOR_FOLDER']}/nvidia/cuda_nvrtc/lib"})
def check_cudnn_off_needs_no_cudnn():
    off = {"kernel": (2, 2), "cudnn_off": True}
    with mx.gpu():
        x, weight = nd.ones((2, 1, 3, 3)), nd.ones((1, 1, 2, 2))
        weight.attach_grad()
        with mx.autograd.record():
            y = nd.Convolution(x, weight, num_filter=1, no_bias=True, **off)
            y = nd.Pooling(nd.Deconvolution(y, weight, num_filter=1, **off), **off)
            z = nd.BatchNorm(y, *[nd.ones(1) for _ in range(4)], cudnn_off=True)
        y.backward()
    expect_close(y, 16)
    expect_close(z, 1)
    expect_close(weight.grad, 64)


@options(settings={"MXNET_CUDA_ALLOW_TENSOR_CORE": "0"}, warnings="captured")
@variants(
    {
        ".begin": refusing("cuStreamBeginCapture_v2"),
        ".midway": refusing("capture"),
        ".end": refusing("cuGraphInstantiateWithFlags"),
    }
)
def check_a_failed_capture_is_logged_and_the_results_are_right():
    devices.compare_a_static_block()
    expect_close(remx.function("remx.cuda_graph_launches")(), 0)
    [line] = warnings()
    expect(re.search(r"captured as a CUDA graph.* failed: .*\(error \d+\)", line), line)
