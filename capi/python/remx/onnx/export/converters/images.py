"""Resizing, sampling and comparing images."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

import numpy as np

from ..value import Length, Value, known, product
from .layout import repeated
from .registry import Call, Ints, converter


def _resized(data: Value, size: Sequence[Length], **attributes: str) -> Value:
    dims = [*data.dims[:2], *size]
    return data.apply(
        "Resize", None, None, data.graph.vector(dims), shape=known(dims), **attributes
    )


@converter(
    "UpSampling", ignores="num_filter", takes=lambda call: call.params["sample_type"] == "nearest"
)
def upsample(
    call: Call, *images: Value, scale: int, sample_type: str, multi_input_mode: str
) -> Value:
    size = [length * scale for length in images[0].dims[2:]]
    parts = [
        _enlarged(each, size, scale if index == 0 else None) for index, each in enumerate(images)
    ]
    return sum(parts[1:], parts[0]) if multi_input_mode == "sum" else call.graph.concat(parts, 1)


def _enlarged(data: Value, size: Sequence[Length], scale: int | None) -> Value:
    if scale is None or not data.is_float:
        for axis, length in zip((2, 3), size):
            data = repeated(data, axis, length // data.dim(axis))
        return data
    scales = data.graph.constant([1, 1, scale, scale], "float32")
    places = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return data.apply("Resize", None, scales, shape=known([*data.dims[:2], *size]), **places)


@converter("_contrib_BilinearResize2D")
def resize(
    call: Call,
    data: Value,
    like: Value | None = None,
    *,
    height: int,
    width: int,
    scale_height: float | None,
    scale_width: float | None,
    mode: str,
    align_corners: bool,
) -> Value:
    axes = zip(data.dims[2:], (height, width), (scale_height, scale_width))
    size = [_new_length(mode, *axis) for axis in axes] if like is None else like.dims[2:]
    places = "align_corners" if align_corners else "pytorch_half_pixel"
    return _resized(data, size, mode="linear", coordinate_transformation_mode=places)


def _new_length(mode: str, length: Length, given: int, scale: float | None) -> Length:
    def scaled(length: Length) -> Length:
        if isinstance(length, Value):
            return (length.cast("float32") * scale).cast("int64")
        return int(np.float32(length) * np.float32(scale))

    odd = length % 2
    if mode == "size":
        return given if scale is None else scaled(length)
    if mode == "odd_scale":
        return scaled(length - odd) + odd
    changes = {
        "to_even_down": -odd,
        "to_even_up": odd,
        "to_odd_down": odd - 1,
        "to_odd_up": 1 - odd,
    }
    return length + changes[mode]


@converter("BilinearSampler")
def sample(call: Call, data: Value, grid: Value) -> Value:
    return data.apply("GridSample", grid.move_axis(1, -1), align_corners=1)


@converter("_shifted_columns")
def shifted_columns(
    call: Call,
    data: Value,
    offset: Value,
    *,
    kernel: Ints,
    stride: Ints,
    dilate: Ints,
    pad: Ints,
    padded: bool,
) -> Value:
    """The windows of a deformable convolution, as (images, channels, elements, windows)."""
    images, channels, *size = data.dims
    windows, data = offset.dims[2:], data.widened()
    shifts = offset.widened().reshape([images, *kernel, 2, *windows])
    # For each axis, the two pixels around each place, with their weights.
    neighbours = []
    for axis, length in enumerate(size):
        step, gap, margin = (
            it[axis] if it else usual for it, usual in [(stride, 1), (dilate, 1), (pad, 0)]
        )
        starts = call.graph.arange(windows[axis]).along(3 + axis, 5) * step - margin
        elements = call.graph.arange(kernel[axis]).along(1 + axis, 5) * gap
        place = (shifts.take(axis, 3) + (starts + elements)).reshape([images, 1, -1])
        if not padded:
            place = ((place >= 0) & (place < length)).select(place.minimum(length - 1), -2)
        low = place.apply("Floor")
        sides = [(low, 1 - (place - low)), (low + 1, place - low)]
        neighbours.append(
            [
                (
                    pixel.clip(0, length - 1).cast("int64"),
                    ((pixel >= 0) & (pixel < length)).select(weight, 0),
                )
                for pixel, weight in sides
            ]
        )
    planes = data.reshape([images, channels, -1])
    corners: list[Value] = [
        planes.take_along((row * size[1] + column).expand([channels, 1]), 2) * (down * across)
        for row, down in neighbours[0]
        for column, across in neighbours[1]
    ]
    return sum(corners[1:], corners[0]).reshape(
        [images, channels, math.prod(kernel), product(windows)]
    )


@converter("Correlation")
def correlate(
    call: Call,
    first: Value,
    second: Value,
    *,
    kernel_size: int,
    max_displacement: int,
    stride1: int,
    stride2: int,
    pad_size: int,
    is_multiply: bool,
) -> Value:
    reach = max_displacement
    first, second = (it.widened().pad([(pad_size, pad_size)] * 2) for it in (first, second))

    def shifted(images: Value, down: int, across: int) -> Value:
        images = images.slice(2, reach + down, down - reach or None)
        return images.slice(3, reach + across, across - reach or None)

    shifts, planes = range(reach % stride2 - reach, reach + 1, stride2), []
    for down, across in itertools.product(shifts, shifts):
        a, b = shifted(first, 0, 0), shifted(second, down, across)
        terms = a * b if is_multiply else (a - b).apply("Abs")
        planes.append(terms.reduce("Mean", [1], keepdims=True))
    window = {"kernel_shape": [kernel_size] * 2, "strides": [stride1] * 2}
    return call.graph.concat(planes, 1).apply("AveragePool", **window)


@converter("_image_flip_left_right", "_image_flip_top_bottom")
def flip(call: Call, data: Value) -> Value:
    return data.slice(-2 if call.operator.endswith("right") else -3, None, None, -1)


@converter("_image_to_tensor")
def to_tensor(call: Call, data: Value) -> Value:
    return data.cast("float32").move_axis(-1, -3) / 255


@converter("_image_normalize")
def normalize(call: Call, data: Value, *, mean: tuple[float, ...], std: tuple[float, ...]) -> Value:
    channels = call.operands[0].example.shape[-3]
    shifts, scales = (np.reshape(each[:channels], (-1, 1, 1)) for each in (mean, std))
    return (data.widened() - shifts) / scales
