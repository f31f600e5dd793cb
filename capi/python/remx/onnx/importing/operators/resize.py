"""Nearest and linear resizing, one axis after another."""

from __future__ import annotations

from typing import Any

import numpy as np
from mxnet import symbol as sym

from ..node import Node, Table
from ..sizes import Size, Symbol, dim_of, positions, product, value_of
from .layers import require_floats
from .shapes import along

CONVERTERS = Table()
_TRANSFORMS = ("asymmetric", "half_pixel", "pytorch_half_pixel", "align_corners")
_ROUNDINGS: dict[str, Any] = {
    "floor": sym.floor,
    "ceil": sym.ceil,
    "round_prefer_floor": lambda place: sym.ceil(place - 0.5),
    "round_prefer_ceil": lambda place: sym.floor(place + 0.5),
}


def _scaled(size: Size | int, scale: float) -> Size | int:
    if isinstance(size, int):
        return int(np.float32(size) * np.float32(scale))
    if scale.is_integer():
        return size * int(scale)
    if (1 / scale).is_integer():
        return size // int(1 / scale)
    raise NotImplementedError(f"a dynamic size cannot be scaled by {scale}")


def _sources(transform: str, old: Size | int, new: Size | int, scale: float | None) -> Symbol:
    """Each new element's place among the old. In float32, so ties fall as in ONNX Runtime."""
    index = sym.cast(positions(new), "float32")
    old_length, new_length = (sym.cast(value_of(size), "float32") for size in (old, new))
    ratio = new_length / old_length if scale is None else sym.full((1,), scale)
    if transform == "asymmetric":
        return sym.broadcast_div(index, ratio)
    if transform == "align_corners":
        spread = sym.broadcast_mul(index, old_length - 1)
        return sym.broadcast_div(spread, sym.maximum(new_length - 1, 1))
    place = sym.broadcast_div(index + 0.5, ratio) - 0.5
    return place if transform == "half_pixel" else sym.broadcast_mul(place, new_length > 1)


@CONVERTERS("Resize", "Upsample")
def _resize(node: Node) -> Symbol:
    x, data = node.symbol(), node.input()
    is_nearest = node.choice("mode", "nearest", "linear") == "nearest"
    transform = node.choice("coordinate_transformation_mode", *_TRANSFORMS)
    rounding = node.choice("nearest_mode", *_ROUNDINGS)
    node.choice("keep_aspect_ratio_policy", "stretch")
    # These serve only the modes that are refused.
    node.ignore("cubic_coeff_a", "extrapolation_value")
    if not is_nearest:
        require_floats(node)
    if node.op == "Upsample" or node.opset < 11:
        scales, sizes = node.numbers(1, "scales"), list[Any]()
        if is_nearest and min(scales) < 1:
            raise NotImplementedError(
                "before opset 11, its rounding for a scale below 1 is unclear"
            )
    else:
        node.ignore(1)
        scales, sizes = node.numbers(2), node.sizes(3)
    axes, shape = map(node.axis, node.attribute("axes", range(data.rank))), list(data.dims)
    repeats = (transform, rounding) == ("asymmetric", "floor") or (
        "half_pixel" in transform and rounding.startswith("round")
    )
    for index, axis in enumerate(axes):
        scale = None if sizes else scales[index]
        if scale == 1 or (sizes and dim_of(sizes[index]) == shape[axis]):
            continue
        if is_nearest and repeats and scale and scale.is_integer():
            x, shape[axis] = sym.repeat(x, int(scale), axis), product([shape[axis], int(scale)])
            continue
        old = node.size(axis)
        new = sizes[index] if scale is None else _scaled(old, scale)
        is_whole = (
            scale is None or scale.is_integer() or (isinstance(old, int) and new == old * scale)
        )
        if transform == "align_corners" and not is_whole:
            raise NotImplementedError("with align_corners, its scale must give a whole size")
        place, shape[axis] = _sources(transform, old, new, scale), dim_of(new)
        if is_nearest:
            x = sym.take(x, _ROUNDINGS[rounding](place), axis=axis, mode="clip")
            continue
        low = sym.floor(place)
        weight = along(sym.cast(place - low, data.dtype), axis, data.rank)
        below, above = (sym.take(x, at, axis=axis, mode="clip") for at in (low, low + 1))
        x = sym.broadcast_mul(below, 1 - weight) + sym.broadcast_mul(above, weight)
    node.set_shape(shape)
    return x
