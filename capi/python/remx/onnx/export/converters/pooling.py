"""Pooling."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..formulas import PRIMITIVES
from ..value import Value, product
from .layers import has_channels_last
from .registry import Call, Ints, converter


@converter("Pooling")
def pooling(
    call: Call,
    data: Value,
    *,
    kernel: Ints,
    pool_type: str,
    global_pool: bool,
    pooling_convention: str,
    stride: Ints,
    pad: Ints,
    p_value: int | None,
    count_include_pad: bool | None,
    layout: str | None,
) -> Value:
    channels = -1 if has_channels_last(layout) else 1
    data = data.move_axis(channels, 1)
    power = p_value if pool_type == "lp" and p_value else 1
    data = product([data] * power)
    if not global_pool:
        window = _Window(data, kernel, stride, pad, pooling_convention)
        if pool_type == "max":
            out = window.maximum(data)
        elif pool_type == "avg":
            out = window.average(data, count_include_pad is not False)
        else:
            out = window.mean(data) * math.prod(kernel)
    elif pool_type in ("max", "avg"):
        out = data.apply("GlobalMaxPool" if pool_type == "max" else "GlobalAveragePool")
    else:
        out = data.reduce("Sum", range(2, data.rank), keepdims=True)
    if power > 1:
        out = PRIMITIVES["SQRT" if power == 2 else "CBRT"](out)
    return out.move_axis(1, channels)


class _Window:
    """Runtimes differ over `ceil_mode`, so a last window that is cut short gets padding instead."""

    def __init__(self, data: Value, kernel: Ints, stride: Ints, pad: Ints, convention: str) -> None:
        count = len(kernel)
        self.kernel, self.stride = kernel, stride[:count] or (1,) * count
        self.before = pad[:count] or (0,) * count
        axes = zip(data.shape[2:], kernel, self.stride, self.before)
        self.after = tuple(_padding_after(convention, *axis) for axis in axes)
        # ONNX Runtime takes only padding that is narrower than the window.
        self.is_narrow = all(
            0 <= it < size for size, *pair in zip(kernel, self.before, self.after) for it in pair
        )

    def _pool(self, kind: str, data: Value, fill: float, **attributes: Any) -> Value:
        if self.is_narrow:
            attributes["pads"] = self.before + self.after
        else:
            data = _bordered(data, self.before, self.after, fill)
        return data.apply(kind, kernel_shape=self.kernel, strides=self.stride, **attributes)

    def maximum(self, data: Value) -> Value:
        return self._pool("MaxPool", data, float(np.finfo(data.dtype).min))

    def mean(self, data: Value) -> Value:
        """Of whole windows, with zeros outside the data."""
        return self._pool("AveragePool", data, 0, count_include_pad=1)

    def average(self, data: Value, counts_padding: bool) -> Value:
        if counts_padding and self.before == self.after:
            return self.mean(data)
        if self.is_narrow and not (counts_padding and any(self.before)):
            return self._pool("AveragePool", data, 0, count_include_pad=0)
        # What overhangs the padding never counts.
        counted = data.graph.full([1, 1, *data.dims[2:]], 1, data.dtype)
        counted = _bordered(counted, self.before, self.before, int(counts_padding))
        overhang = tuple(after - before for before, after in zip(self.before, self.after))
        counted = _bordered(counted, (0,) * len(overhang), overhang, 0)
        shares = counted.apply("AveragePool", kernel_shape=self.kernel, strides=self.stride)
        return self.mean(data) / shares.maximum(0.5 / math.prod(self.kernel))


def _padding_after(convention: str, length: int | None, kernel: int, stride: int, pad: int) -> int:
    if convention == "same":
        return kernel - 1 - pad
    if convention == "valid":
        return pad
    return pad + (stride - 1 if length is None else (kernel - length - 2 * pad) % stride)


def _bordered(data: Value, before: Ints, after: Ints, fill: float) -> Value:
    """Not by `Pad`, which ONNX Runtime would merge into the pooling, and then refuse."""
    for axis, widths in enumerate(zip(before, after), 2):
        dims = data.dims
        strips = [
            [data.graph.full([*dims[:axis], width, *dims[axis + 1 :]], fill, data.dtype)]
            if width > 0
            else []
            for width in widths
        ]
        data = data.graph.concat([*strips[0], data, *strips[1]], axis)
        data = data.slice(axis, 0, widths[1] if widths[1] < 0 else None)
    return data


@converter("_contrib_AdaptiveAvgPooling2D")
def adaptive_average(call: Call, data: Value, *, output_size: Ints) -> Value:
    sizes = (2 * (output_size or (1,)))[:2]
    if sizes == (1, 1):
        return data.apply("GlobalAveragePool")
    lengths = [
        length for length, size in zip(data.shape[2:], sizes) if length and not length % size
    ]
    if len(lengths) == 2:
        kernel = [length // size for length, size in zip(lengths, sizes)]
        return data.apply("AveragePool", kernel_shape=kernel, strides=kernel)
    down, across = (_averaging_matrix(data, axis, size) for axis, size in zip((2, 3), sizes))
    return down.apply("MatMul", data.apply("MatMul", across.transpose(1, 0)))


def _averaging_matrix(data: Value, axis: int, size: int) -> Value:
    length = data.dim(axis)
    windows, pixels = data.graph.arange(size).unsqueeze(1), data.graph.arange(length)
    start, stop = windows * length // size, ((windows + 1) * length + size - 1) // size
    weights: Value = ((pixels >= start) & (pixels < stop)).cast(data.dtype) / (stop - start)
    return weights
