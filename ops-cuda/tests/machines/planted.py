"""Checks that go wrong in each way, for `test_checks.py`. They are not for a real GPU."""

import os

import devices
import mxnet as mx
from beside_cpu import normal, same
from checking import options


def launch(body):
    source = f'extern "C" __global__ void run(float *x) {{ {body} }}'
    kernel, array = mx.rtc.CudaModule(source).get_kernel("run", "float *x"), mx.nd.ones(1, mx.gpu())
    kernel.launch([array], mx.gpu(), (1, 1, 1), (1, 1, 1))
    return array.asnumpy()


def check_an_illegal_address():
    launch("x[128] = 1;")


def check_an_abort():
    os.abort()


@options(seconds=2)
def check_a_hang():
    launch("while (*(volatile float *)x) {}")


def check_wrong_values():
    def off_on_the_gpu(x):
        return [x + (x.context == mx.gpu()), x * 1, x - (x.context == mx.gpu())]

    print("logging is", os.environ.get("CUDNN_LOGLEVEL_DBG"))
    same(off_on_the_gpu, normal(3), trains=False)
    same(lambda x: x.reshape(5), normal(3), trains=False)
    same(lambda x: x * 2, normal(3), trains=False)
    same(off_on_the_gpu, normal(4), trains=False)


def check_a_copy_through_the_cpu():
    same(lambda x: mx.nd.linalg.det(x), normal(2, 2), trains=False)


@options(settings={"SIMULATOR_REFUSES": "capture ", "MXNET_CUDA_ALLOW_TENSOR_CORE": "0"})
def check_a_failed_capture():
    devices.check_static_blocks_are_replayed()


def check_nothing_is_wrong():
    same(lambda x: x * 2, normal(3), trains=False)
