"""Compares a function's results and gradients on the GPU with those on the CPU."""

import mxnet as mx
import numpy as np
from checking import allows_tf32, comparison

FLOATS = ["float32", "float64", "float16", "bfloat16"]
DTYPES = [*FLOATS, "int8", "uint8", "int32", "int64", "bool"]
TOLERANCES = {"float32": 1e-4, "float64": 1e-10, "float16": 2e-2, "bfloat16": 1e-1}
TF32_TOLERANCE = 5e-3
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


def difference(gpu, cpu, dtype):
    """What is wrong with one result, if anything."""
    if (cpu.dtype, cpu.shape) != (gpu.dtype, gpu.shape):
        return f"it is {gpu.dtype}{gpu.shape}, not {cpu.dtype}{cpu.shape}"
    rtol = atol = 0
    if cpu.dtype.kind == "f":
        rtol = max(TOLERANCES.get(dtype, 0), TOLERANCES[cpu.dtype.name])
        scale = float(np.abs(cpu[np.isfinite(cpu)]).max(initial=0))
        atol = rtol * min(scale, 10)
        if dtype == "float32" and allows_tf32():
            atol = TF32_TOLERANCE * scale
    is_right = np.isclose(gpu, cpu, rtol, atol, equal_nan=True) if rtol else gpu == cpu
    if is_right.all():
        return None
    places = np.argwhere(~is_right)
    first = "; ".join(f"{at} is {gpu[tuple(at)]}, not {cpu[tuple(at)]}" for at in places[:3])
    return f"{len(places)} of {cpu.shape} differ: {first}"


def same(function, *operands, dtype="float32", trains=None):
    """Compares the outputs, the gradients and then the operands, which an operator may change."""
    is_training = dtype in FLOATS if trains is None else trains
    shapes = [np.shape(getattr(operand, "values", operand)) for operand in operands]
    with comparison(f"{dtype} {shapes} {getattr(function, 'keywords', '')}"):
        wanted, found = (
            results(function, operands, on, dtype, is_training) for on in (mx.cpu(), mx.gpu())
        )
        problems = [difference(*pair, dtype) for pair in zip(found, wanted, strict=True)]
        lines = [f"result {place}: {problem}" for place, problem in enumerate(problems) if problem]
        assert not lines, "\n".join(lines)
