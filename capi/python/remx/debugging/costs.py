"""How much work a kernel's call is. A product is counted as if by the direct method."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Sequence
from typing import Any

from .kernels import Kernel, Value

LAYER = re.compile(r"(de)?convolution|fully_?connected|_conv$", re.IGNORECASE)
PRODUCT = re.compile(r"matmul|gemm|(^|_)dot$")


def _layer_flops(pixels: Value, weight: Value) -> float:
    """`pixels` has a channel for each of the weight's rows."""
    return 2 * pixels.size * math.prod(weight.shape[1:])


def _attention_flops(program: dict[str, Any]) -> float:
    """Each product has a narrow matrix, whose width meets every score."""
    steps = (fields for step in program["steps"] for fields in step.values())
    narrow = filter(None, (step.get("left") or step.get("out") for step in steps))
    return float(2 * math.prod(program["shape"]) * sum(matrix["shape"][1] for matrix in narrow))


def flops(kernel: Kernel) -> float | None:
    """None if it is no product of dense matrices."""
    inputs, results, name = kernel.inputs, kernel.results, kernel.name
    if name == "_cpu_attention":
        return _attention_flops(json.loads(kernel.attrs["program"]))
    if name == "_cpu_batched_product":
        return 2.0 * results[0].size * int(json.loads(kernel.attrs["product"])["left"]["shape"][1])
    if len(inputs) < 2 or not results or any(it.storage != "default" for it in inputs):
        return None
    if layer := LAYER.search(name):
        if "backward" not in name and "gradient" not in name:
            return _layer_flops(inputs[0] if layer[1] else results[0], inputs[1])
        wanted = sum(output is not None for output in kernel.outputs[:2])
        return wanted * _layer_flops(inputs[1 if layer[1] else 0], inputs[min(2, len(inputs) - 1)])
    if name == "_cpu_widened_depthwise":
        data, first, second, *rest = (it for it in inputs if len(it.shape) == 4)
        pixels = math.prod(results[0].shape[:3])
        later = sum(weight.size for weight in [second, *rest[:1]])
        return 2 * (data.size * first.shape[0] + pixels * later)
    if PRODUCT.search(name) and "backward" not in name:
        left, right, result = inputs[0], inputs[1], results[0]
        rows, columns = (1, 1, *result.shape)[-2:]
        matrices = [math.prod(it.shape[-2:]) for it in (left, right)]
        return 2 * result.size * math.sqrt(math.prod(matrices) / max(rows * columns, 1))
    if name == "RNN":
        return 2 * math.prod(inputs[0].shape[:2]) * inputs[1].size
    return None


def traffic(kernel: Kernel) -> float | None:
    """The bytes that it reads and writes, unless an operand is sparse."""
    if any(it.storage != "default" for it in [*kernel.inputs, *kernel.results]):
        return None
    read, written = (sum(it.bytes for it in side) for side in (kernel.inputs, kernel.results))
    # A lookup or a slice reads no more than it writes.
    is_selection = re.search(r"^Embedding|take|gather|slice|^_strided$|^pick", kernel.name)
    return written + (min(read, written) if is_selection else read)


def rate(kernels: Sequence[Kernel]) -> str:
    """In GFLOP/s if products take much of the time, and else in GB/s."""
    seconds = sum(kernel.seconds for kernel in kernels)
    products = [(kernel, count) for kernel in kernels if (count := flops(kernel))]
    if seconds <= 0 or any(traffic(kernel) is None for kernel in kernels):
        return ""
    if sum(kernel.seconds for kernel, _ in products) > seconds / 4:
        return f"{sum(it.calls * count for it, count in products) / seconds / 1e9:.1f} GFLOP/s"
    return f"{sum(it.calls * (traffic(it) or 0) for it in kernels) / seconds / 1e9:.1f} GB/s"
