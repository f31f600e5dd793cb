"""Convolution and pooling. MXNet pads both ends of an axis alike, so any rest is padded first."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

from mxnet import symbol as sym

from ..node import Node, Table
from ..sizes import Dim, Symbol
from .indexing import padded
from .shapes import along

CONVERTERS = Table()


class Window:
    """Each list has an item for every spatial axis."""

    def __init__(self, node: Node, kernel: Sequence[int]) -> None:
        count = len(kernel)
        if not 1 <= count <= 3:
            raise NotImplementedError(f"it has {count} spatial axes, and MXNet takes 1 to 3")
        if tuple(node.attribute("kernel_shape", kernel)) != tuple(kernel):
            raise ValueError(f"its kernel_shape is not that of its weight, {kernel}")
        self.kernel, self.rank = tuple(kernel), count + 2
        self.strides = tuple(node.attribute("strides") or [1] * count)
        self.dilations = tuple(node.attribute("dilations") or [1] * count)
        self.extents = [(k - 1) * dilation + 1 for k, dilation in zip(kernel, self.dilations)]
        pads = node.attribute("pads") or [0] * 2 * count
        if len(pads) != 2 * count or min(pads) < 0:
            raise ValueError(f"{pads} are not the pads of {count} axes")
        self.before, self.after = pads[:count], pads[count:]
        self.auto_pad = node.choice("auto_pad", "NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER")
        self.is_same = self.auto_pad.startswith("SAME")
        if self.auto_pad == "VALID":
            self.before, self.after = [0] * count, [0] * count
        if node.input().shape is None:
            node.input().shape = tuple(Dim.unknown() for _ in range(self.rank))

    def share(self, totals: Sequence[int]) -> None:
        is_upper = self.auto_pad == "SAME_UPPER"
        self.before = [total // 2 if is_upper else total - total // 2 for total in totals]
        self.after = [total - before for total, before in zip(totals, self.before)]

    def pad_to_keep_size(self, node: Node) -> None:
        def total(axis: int, extent: int, stride: int) -> int:
            last = (node.fixed_size(axis) - 1) % stride + 1 if stride > 1 and extent > 1 else 1
            return max(extent - last, 0)

        if self.is_same:
            self.share(list(map(total, range(2, self.rank), self.extents, self.strides)))

    def set_shape(self, node: Node, channels: int | Dim, after: Sequence[int]) -> None:
        def size(dim: int | Dim, before: int, after: int, extent: int, stride: int) -> int | Dim:
            if isinstance(dim, int):
                return (dim + before + after - extent) // stride + 1
            return dim if (before + after + 1, stride) == (extent, 1) else Dim.unknown()

        dims = node.input().dims
        sizes = map(size, dims[2:], self.before, after, self.extents, self.strides)
        node.set_shape([dims[0], channels, *sizes])

    def pad(self, x: Symbol, before: Sequence[int], after: Sequence[int], value: float) -> Symbol:
        return padded(x, self.rank, dict(enumerate(zip(before, after), 2)), value)


def _layer_options(node: Node, window: Window, channels: int) -> dict[str, Any]:
    return {
        "kernel": window.kernel,
        "stride": window.strides,
        "dilate": window.dilations,
        "num_filter": channels,
        "num_group": node.attribute("group"),
    }


@CONVERTERS("Conv")
def _convolution(node: Node) -> Symbol:
    channels, _, *kernel = node.fixed_shape(1)
    window, x = Window(node, kernel), node.symbol()
    window.pad_to_keep_size(node)
    window.set_shape(node, channels, window.after)
    pad = tuple(window.before)
    if window.before != window.after:
        x, pad = window.pad(x, window.before, window.after, 0), (0,) * len(kernel)
    bias = [node.symbol(2)] if node.has(2) else []
    options = _layer_options(node, window, channels)
    return sym.Convolution(x, node.symbol(1), *bias, no_bias=not bias, pad=pad, **options)


@CONVERTERS("ConvTranspose")
def _deconvolution(node: Node) -> Symbol:
    _, channels, *kernel = node.fixed_shape(1)
    channels *= node.attribute("group")
    window, count = Window(node, kernel), len(kernel)
    extra = node.attribute("output_padding") or [0] * count
    # With its pads at 0, an axis gets stride * size + growth elements.
    growths = [e + more - s for e, more, s in zip(window.extents, extra, window.strides)]
    if wanted := node.attribute("output_shape"):
        whole = [s * node.fixed_size(axis) for axis, s in enumerate(window.strides, 2)]
        totals = [w + growth - size for w, growth, size in zip(whole, growths, wanted[-count:])]
        window.share([max(total, 0) for total in totals])
        window.after = [after + min(total, 0) for after, total in zip(window.after, totals)]
    elif window.is_same:
        if min(growths) < 0:
            raise NotImplementedError("with auto_pad, its kernel must be as large as its stride")
        window.share(growths)
    dims = node.input().dims
    node.set_shape(
        [dims[0], channels]
        + [
            s * dim + growth - before - after if isinstance(dim, int) else Dim.unknown()
            for dim, s, growth, before, after in zip(
                dims[2:], window.strides, growths, window.before, window.after
            )
        ]
    )
    options, bias = _layer_options(node, window, channels), [node.symbol(2)] if node.has(2) else []
    layer = functools.partial(sym.Deconvolution, node.symbol(), node.symbol(1), **options)
    adj = [more + before - after for more, before, after in zip(extra, window.before, window.after)]
    if all(0 <= more < stride for more, stride in zip(adj, window.strides)):
        return layer(*bias, no_bias=not bias, pad=tuple(window.before), adj=tuple(adj))
    added = [more - after for more, after in zip(extra, window.after)]
    result = window.pad(layer(no_bias=True), [0] * count, [max(n, 0) for n in added], 0)
    ends = [n if n < 0 else None for n in added]
    result = sym.slice(result, begin=(0, 0, *window.before), end=(None, None, *ends))
    return sym.broadcast_add(result, along(bias[0], 1, window.rank)) if bias else result


def _pool_padded(x: Symbol, window: Window, kind: str) -> Symbol:
    if max(window.dilations) == 1:
        return sym.Pooling(x, kernel=window.kernel, stride=window.strides, pool_type=kind)
    # MXNet has no dilated pooling. A maximum or a sum can be taken one axis after another.
    combine = sym.broadcast_maximum if kind == "max" else sym.broadcast_add
    for axis, (extent, step) in enumerate(zip(window.extents, window.dilations)):
        whole, stride = (None,) * (axis + 2), window.strides[axis]
        taps = [
            sym.slice(x, (*whole, tap), (*whole, tap + 1 - extent or None), (*whole, stride))
            for tap in range(0, extent, step)
        ]
        x = functools.reduce(combine, taps)
    return x


@CONVERTERS("AveragePool", "LpPool", "MaxPool")
def _pool(node: Node) -> Symbol:
    # It concerns only the indices, which are not supported.
    node.ignore("storage_order")
    window, x, data = Window(node, node.attribute("kernel_shape")), node.symbol(), node.input()
    window.pad_to_keep_size(node)
    before, after = window.before, window.after
    reach = after
    if node.attribute("ceil_mode") and not window.is_same:
        # A last window may reach past the padding, but it must start before that.
        triples = zip(after, window.strides, window.extents)
        reach = [max(pad, min(pad + stride, extent) - 1) for pad, stride, extent in triples]
    window.set_shape(node, data.dims[1], reach)
    counts_pads = bool(node.attribute("count_include_pad"))
    is_plain = before == after == reach and max(window.dilations) == 1 and data.is_float
    if is_plain and node.op != "LpPool":
        options = {"kernel": window.kernel, "stride": window.strides, "pad": tuple(before)}
        if node.op == "MaxPool":
            return sym.Pooling(x, pool_type="max", **options)
        return sym.Pooling(x, pool_type="avg", count_include_pad=counts_pads, **options)
    if node.op == "MaxPool":
        floats = x if data.is_float else sym.cast(x, "float32")
        result = _pool_padded(window.pad(floats, before, reach, -math.inf), window, "max")
        return result if data.is_float else sym.cast(result, data.dtype)
    if node.op == "LpPool":
        p = node.attribute("p")
        return _pool_padded(window.pad(sym.abs(x) ** p, before, reach, 0), window, "sum") ** (1 / p)
    if counts_pads and reach != after and max(window.dilations) > 1:
        # ONNX's test counts what lies past the padding here, and nowhere else.
        raise NotImplementedError(
            "dilations with both ceil_mode and count_include_pad are ambiguous"
        )
    ones = sym.ones_like(sym.slice(x, begin=(0, 0), end=(1, 1)))
    counted = window.pad(ones, before, after, int(counts_pads))
    counted = window.pad(counted, [0] * len(after), [r - pad for r, pad in zip(reach, after)], 0)
    sums = _pool_padded(window.pad(x, before, reach, 0), window, "sum")
    return sym.broadcast_div(sums, _pool_padded(counted, window, "sum"))


@CONVERTERS("GlobalAveragePool", "GlobalLpPool", "GlobalMaxPool")
def _global_pool(node: Node) -> Symbol:
    x, dims = node.symbol(), node.input().dims
    node.set_shape([*dims[:2], *[1] * (len(dims) - 2)])
    over = {"axis": (0, 1), "exclude": True, "keepdims": True}
    if node.op == "GlobalLpPool":
        p = node.attribute("p")
        return sym.sum(sym.abs(x) ** p, **over) ** (1 / p)
    is_max = node.op == "GlobalMaxPool"
    if 3 <= len(dims) <= 5:
        kernel, kind = (1,) * (len(dims) - 2), "max" if is_max else "avg"
        return sym.Pooling(x, kernel=kernel, pool_type=kind, global_pool=True)
    return (sym.max if is_max else sym.mean)(x, **over)


@CONVERTERS("MaxRoiPool")
def _roi_pool(node: Node) -> Symbol:
    size, scale = tuple(node.attribute("pooled_shape")), node.attribute("spatial_scale")
    return sym.ROIPooling(node.symbol(), node.symbol(1), pooled_size=size, spatial_scale=scale)
