"""Memory, replayed graphs, users' own kernels, and several GPUs where there are any."""

import ctypes
import os
import threading
from pathlib import Path

import mxnet as mx
import numpy as np
from beside_cpu import normal, same
from mxnet import nd
from mxnet.gluon import nn
from numpy.testing import assert_allclose, assert_array_equal, assert_raises_regex

GPU = mx.gpu()


def check_memory_is_reused_and_running_out_is_an_error():
    free, total = mx.context.gpu_memory_info()
    for _ in range(20):
        nd.empty(free // 8, GPU, "uint8")
    assert mx.context.gpu_memory_info()[0] > free * 3 // 4
    with assert_raises_regex(
        mx.MXNetError, f"out of memory on gpu.0.* {2 * total} bytes.* {total} free"
    ):
        nd.empty(2 * total, GPU, "uint8")
    GPU.empty_cache()
    assert mx.context.gpu_memory_info()[0] > free * 15 // 16
    with assert_raises_regex(mx.MXNetError, "gpu.63.: the number of GPUs is"):
        nd.ones(1, mx.gpu(63))


def check_pinned_memory_can_be_written_again_at_once():
    pinned, uploads = nd.zeros(1 << 18, mx.cpu_pinned()), []
    for value in range(4):
        pinned[:] = value
        uploads.append(pinned.copyto(GPU))
    assert [upload.asnumpy().mean() for upload in uploads] == [0, 1, 2, 3]


def check_static_blocks_are_replayed():
    net = nn.HybridSequential()
    net.add(nn.Conv2D(2, 2), nn.BatchNorm(), nn.Activation("relu"), nn.MaxPool2D(), nn.Dense(3))
    net.initialize(ctx=[mx.cpu(), GPU])
    net.hybridize(static_alloc=True, static_shape=True)
    launches = getattr(ctypes.CDLL("libcuda.so.1"), "simulator_graph_launches", None)
    before, pairs = launches and launches(), []
    for turn in range(5):
        if turn == 3:
            net[4].bias.set_data(nd.ones(3))
        images = nd.array(normal(2, 1, 5, 5))
        pairs.append((net(images.copyto(GPU)), net(images)))
        nd.ones(32, GPU)  # It would overwrite a block that the graph had given back.
    for on_gpu, on_cpu in pairs:
        assert_allclose(on_gpu.asnumpy(), on_cpu.asnumpy(), atol=1e-4)
    assert not launches or launches() - before == 4


def check_threads_share_a_gpu():
    weight, found = nd.array(normal(8, 8), GPU), {}

    def work(scale):
        for _ in range(20):
            found[scale] = nd.dot(nd.full((8, 8), scale, GPU), weight).asnumpy()

    threads = [threading.Thread(target=work, args=(scale,)) for scale in range(4)]
    for action in (threading.Thread.start, threading.Thread.join):
        list(map(action, threads))
    for scale in range(4):
        assert_allclose(found[scale][0], scale * weight.asnumpy().sum(0), atol=1e-4)


def check_cuda_modules():
    source = """
        extern "C" __global__ void add(const float *x, float *y, float a) {
            y[threadIdx.x] += a * x[threadIdx.x];
        }
        template <class T> __global__ void fill(T *y, int value) { y[threadIdx.x] = value; }
    """
    module = mx.rtc.CudaModule(source, exports=["fill<double>"])
    x, y, z = nd.arange(4, ctx=GPU), nd.ones(4, GPU), nd.empty(3, GPU, "float64")
    add = module.get_kernel("add", "const float *x, float *y, float a")
    add.launch([x, y, 3.0], GPU, (1, 1, 1), (4, 1, 1))
    module.get_kernel("fill<double>", "double *y, int32_t value").launch(
        [z, 7], GPU, (1, 1, 1), (3, 1, 1)
    )
    assert_array_equal(y.asnumpy(), [1, 4, 7, 10])
    assert_array_equal(z.asnumpy(), [7, 7, 7])
    with assert_raises_regex(mx.MXNetError, "argument 1 of add must be a dense float32 array"):
        add.launch([x, z, 3.0], GPU, (1, 1, 1), (3, 1, 1))
    with assert_raises_regex(mx.MXNetError, "there is no kernel absent"):
        module.get_kernel("absent", "float *y").launch([y], GPU, (1, 1, 1), (1, 1, 1))
    with assert_raises_regex(mx.MXNetError, "(?s)does not compile.*misspelt"):
        mx.rtc.CudaModule("misspelt source;")


def check_rust_plugins():
    folder = Path(os.environ["MXNET_LIBRARY_PATH"]).parent
    for name in ("libgpu_kernel.so", "libswish.so"):
        mx.library.load(str(folder / name), verbose=False)
    same(lambda x: nd.differences(x), normal(3, 200), trains=False)
    same(lambda x: nd.swish(x), normal(3, 4))


def check_dlpack():
    array = nd.arange(6, ctx=GPU)
    alias = nd.from_dlpack(array.to_dlpack_for_write())
    alias += 1
    assert alias.context == GPU and array.asnumpy()[0] == 1


def check_other_operators_run_on_copies():
    same(lambda x: nd.linalg.det(x), normal(3, 3))
    same(lambda x: x.sum(1), np.zeros((2, 1)))


def check_key_value_stores():
    gpus = [mx.gpu(id) for id in range(min(2, mx.context.num_gpus()))]
    for kind in ("local", "device", "nccl"):
        store, outs = mx.kv.create(kind), [nd.empty(5, gpu) for gpu in gpus]
        store.init(3, nd.ones(5))
        store.set_optimizer(mx.optimizer.SGD(learning_rate=0.5))
        store.push(3, [nd.full(5, 2, gpu) for gpu in gpus])
        store.pull(3, outs)
        assert [out.asnumpy()[4] for out in outs] == [1 - len(gpus)] * len(gpus)
