"""Memory, replayed graphs, users' own kernels, and several GPUs where there are any."""

import itertools
import os
import threading
from pathlib import Path

import mxnet as mx
import numpy as np
from beside_cpu import normal, same
from checking import expect, expect_close, expect_error, options
from mxnet import nd
from mxnet.gluon import nn

import remx

GPU = mx.gpu()


@options(is_alone=True)
def check_memory_is_reused_and_running_out_is_an_error():
    free, total = mx.context.gpu_memory_info()
    for _ in range(20):
        nd.empty(free // 8, GPU, "uint8")
    expect(mx.context.gpu_memory_info()[0] > free * 3 // 4)
    with expect_error(f"out of memory on gpu.0.* {2 * total} bytes.* {total} free"):
        nd.empty(2 * total, GPU, "uint8")
    GPU.empty_cache()
    expect(mx.context.gpu_memory_info()[0] > free * 15 // 16)
    with expect_error("gpu.63.: the number of GPUs is"):
        nd.ones(1, mx.gpu(63))


def check_pinned_memory_can_be_written_again_at_once():
    pinned, uploads = nd.zeros(1 << 18, mx.cpu_pinned()), []
    for value in range(4):
        pinned[:] = value
        uploads.append(pinned.copyto(GPU))
    expect([upload.asnumpy().mean() for upload in uploads] == [0, 1, 2, 3])


def compare_a_static_block():
    net = nn.HybridSequential()
    net.add(nn.Conv2D(2, 2), nn.BatchNorm(), nn.Activation("relu"), nn.MaxPool2D(), nn.Dense(3))
    net.initialize(ctx=[mx.cpu(), GPU])
    net.hybridize(static_alloc=True, static_shape=True)
    pairs = []
    for turn in range(5):
        if turn == 3:
            net[4].bias.set_data(nd.ones(3))
        images = nd.array(normal(2, 1, 5, 5))
        pairs.append((net(images.copyto(GPU)), net(images)))
        nd.ones(32, GPU)  # It would overwrite a block that the graph had given back.
    for on_gpu, on_cpu in pairs:
        expect_close(on_gpu.asnumpy(), on_cpu.asnumpy(), atol=1e-4)


@options(settings={"MXNET_CUDA_ALLOW_TENSOR_CORE": "0"})
def check_static_blocks_are_replayed():
    compare_a_static_block()
    expect_close(remx.function("remx.cuda_graph_launches")(), 4)


def check_a_static_network_is_replayed_under_the_default_settings():
    for dtype in ("float32", "float16"):
        net = nn.HybridSequential()
        net.add(nn.Conv2D(8, 3), nn.BatchNorm(), nn.GlobalAvgPool2D(), nn.Dense(8), nn.LayerNorm())
        net.initialize(ctx=GPU)
        net.cast(dtype)
        net.hybridize(static_alloc=True, static_shape=True)
        images = nd.array(normal(2, 8, 6, 6), GPU, dtype)
        first, _, replayed = (net(images) for _ in range(3))
        expect_close(replayed, first, 1e-2, 1e-4)
    expect_close(remx.function("remx.cuda_graph_launches")(), 4)


def check_threads_share_a_gpu():
    weight, found = nd.array(normal(8, 8), GPU), {}

    def work(scale):
        for _ in range(20):
            found[scale] = nd.dot(nd.full((8, 8), scale, GPU), weight).asnumpy()

    threads = [threading.Thread(target=work, args=(scale,)) for scale in range(4)]
    for action in (threading.Thread.start, threading.Thread.join):
        list(map(action, threads))
    for scale in range(4):
        expect_close(found[scale][0], scale * weight.asnumpy().sum(0), atol=1e-4)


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
    expect_close(y.asnumpy(), [1, 4, 7, 10])
    expect_close(z.asnumpy(), [7, 7, 7])
    with expect_error("argument 1 of add must be a dense float32 array"):
        add.launch([x, z, 3.0], GPU, (1, 1, 1), (3, 1, 1))
    with expect_error("there is no kernel absent"):
        module.get_kernel("absent", "float *y").launch([y], GPU, (1, 1, 1), (1, 1, 1))
    with expect_error("(?s)does not compile.*misspelt"):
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
    expect(alias.context == GPU and array.asnumpy()[0] == 1)


class Producer:
    """Another library's tensor, which notes what it is asked."""

    def __init__(self, array, can_share=True):
        self.array, self.can_share, self.asked = array, can_share, []

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, **options):
        self.asked.append(options)
        if not (self.can_share or options.get("copy")):
            raise BufferError("it is not contiguous")
        return self.array.__dlpack__(**options)


def check_the_dlpack_protocol():
    last = mx.context.num_gpus() - 1
    for make, version in itertools.product((nd.ones, mx.np.ones), (None, (1, 0))):
        array = make((2, 3), ctx=mx.gpu(last))
        expect(array.__dlpack_device__() == (2, last))
        for stream in (None, -1, 1, 2, 0x7F00DEADBEEF):
            alias = nd.from_dlpack(array.__dlpack__(stream=stream, max_version=version))
            alias += 1
        expect(alias.context == mx.gpu(last))
        copies = {mx.gpu(last): {}, mx.cpu(): {"dl_device": (1, 0)}, GPU: {"dl_device": (2, 0)}}
        for context, where in copies.items():
            copied = nd.from_dlpack(array.__dlpack__(copy=True, max_version=version, **where))
            expect(copied.context == context and copied.asnumpy().mean() == 6)
            copied[:] = 0
        expect_close(array, 6)
    refused = [{"stream": 0}, {"stream": "1"}, {"dl_device": (4, 0)}]
    refused += [{"dl_device": (1, 0), "copy": False}, {"dl_device": (1, 0), "stream": 1}]
    for arguments in refused:
        with expect_error("stream|dl_device", BufferError):
            array.__dlpack__(**arguments)
    expect(nd.from_dlpack(nd.ones(1).__dlpack__(dl_device=(2, 0))).context == GPU)


def check_taking_a_gpu_tensor_through_dlpack():
    producer = Producer(nd.ones(3, GPU))
    nd.from_dlpack(producer)[:] = 5
    expect_close(producer.array, 5)
    expect([options["stream"] for options in producer.asked] == [1])
    expect(nd.from_dlpack(producer, device=mx.cpu()).context == mx.cpu())
    producer.can_share = False
    copied = mx.np.from_dlpack(producer)
    expect(copied.ctx == GPU and copied.asnumpy().tolist() == [5] * 3)
    with expect_error("not contiguous", BufferError):
        nd.from_dlpack(producer, copy=False)


@options(warnings="on copies")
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
        expect([out.asnumpy()[4] for out in outs] == [1 - len(gpus)] * len(gpus))
