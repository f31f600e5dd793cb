"""Compares a function's results and gradients on the GPU with those on the CPU."""

import os

import mxnet as mx
import numpy as np

# TF32 would round float32 to 10 bits.
os.environ.setdefault("MXNET_CUDA_ALLOW_TENSOR_CORE", "0")

FLOATS = ["float32", "float64", "float16", "bfloat16"]
DTYPES = [*FLOATS, "int8", "uint8", "int32", "int64", "bool"]
TOLERANCES = {"float32": 1e-4, "float64": 1e-10, "float16": 2e-2, "bfloat16": 1e-1}
BFLOAT16 = np.dtype([("bfloat16", np.uint16)])
RANDOM = np.random.RandomState(0)


class Fixed:
    """An operand that keeps its type, and has no gradient."""

    def __init__(self, values, dtype="float32"):
        self.values = np.array(values, dtype)


def normal(*shape):
    return RANDOM.standard_normal(shape)


def cast(array, dtype):
    return (
        mx.nd.amp_cast(array.astype("float32"), BFLOAT16)
        if dtype == "bfloat16"
        else array.astype(dtype)
    )


def readable(array):
    return (mx.nd.amp_cast(array, "float32") if np.dtype(array.dtype).names else array).asnumpy()


def results(function, operands, device, dtype, is_training):
    def place(operand):
        if isinstance(operand, Fixed):
            return mx.nd.array(operand.values, device, operand.values.dtype)
        array = cast(mx.nd.array(operand, device, "float64"), dtype)
        if is_training:
            mx.autograd.mark_variables([array], [mx.nd.zeros_like(array)])
        return array

    arrays = [place(operand) for operand in operands]
    with device, mx.autograd.record() if is_training else mx.autograd.pause():
        outputs = function(*arrays)
    outputs = list(outputs) if isinstance(outputs, list | tuple) else [outputs]
    assert all(output.context == device for output in outputs)
    if is_training:
        heads = [mx.nd.zeros_like(output) for output in outputs]
        for head in heads:
            mx.nd.array(np.cos(np.arange(head.size)).reshape(head.shape)).copyto(head)
        mx.autograd.backward(outputs, heads)
    gradients = [array.grad for array in arrays if array.grad is not None]
    return [readable(array) for array in outputs + gradients + arrays]


def same(function, *operands, dtype="float32", trains=None):
    """Operands are compared too, since some operators change them."""
    is_training = dtype in FLOATS if trains is None else trains
    wanted, found = (
        results(function, operands, on, dtype, is_training) for on in (mx.cpu(), mx.gpu())
    )
    for place, (cpu, gpu) in enumerate(zip(wanted, found, strict=True)):
        assert (cpu.dtype, cpu.shape) == (gpu.dtype, gpu.shape)
        message = f"result {place} in {dtype}, from line {function.__code__.co_firstlineno}"
        if cpu.dtype.kind != "f":
            np.testing.assert_array_equal(gpu, cpu, message)
            continue
        tolerance = max(TOLERANCES.get(dtype, 0), TOLERANCES[cpu.dtype.name])
        scale = np.abs(cpu[np.isfinite(cpu)]).max(initial=0)
        np.testing.assert_allclose(gpu, cpu, tolerance, tolerance * min(scale, 10), err_msg=message)
