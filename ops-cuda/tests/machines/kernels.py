"""What the simulator can tell about our kernels, beyond their results."""

import ctypes
import os

import layers
import mxnet as mx
import vision
from beside_cpu import cast
from checking import expect, options, variants


def built_with(mode):
    """The cache of compiled code does not know the simulator's settings."""
    return options(settings={mode: "1", "REMX_CACHE_DIR": f"{os.environ['REMX_CACHE_DIR']}/{mode}"})


@built_with("SIMULATOR_FUSES")
def check_what_fused_multiply_add_would_spoil():
    layers.check_softmax_of_a_masked_row()
    vision.check_suppression()


@built_with("SIMULATOR_COUNTS_READS")
@variants(
    {
        f".{dtype}_axis_{axis}": {"DTYPE": dtype, "AXIS": str(axis)}
        for dtype, axis in [("float32", 3), ("bfloat16", 3), ("bfloat16", 1)]
    }
)
def check_batch_norm_reads_memory_in_order():
    shape, axis = (2, 16, 16, 64), int(os.environ["AXIS"])
    with mx.gpu():
        data, gradient = (cast(mx.nd.ones(shape), os.environ["DTYPE"]) for _ in range(2))
        others = [mx.nd.ones(shape[axis]) for _ in range(4)]
    mx.autograd.mark_variables([data], [gradient])
    with mx.autograd.record():
        result = mx.nd.BatchNorm(data, *others, axis=axis)
    result.backward(data)
    efficiency = ctypes.CDLL("libcuda.so.1").simulator_read_efficiency
    efficiency.restype = ctypes.c_double
    expect(efficiency() > 0.9, f"{efficiency():.0%} of what warps fetch is used")
