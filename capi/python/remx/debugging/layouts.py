"""Finds the images' layouts, by following them from the kernels that need a certain one."""

from __future__ import annotations

import re

from .kernels import Kernel, Value

CHANNELS_LAST = {3: "NWC", 4: "NHWC", 5: "NDHWC"}
CHANNELS_SECOND = {3: "NCW", 4: "NCHW", 5: "NCDHW"}
ONLY_CHANNELS_LAST = re.compile(r"_cpu_\w*(convolution|depthwise|pooling)")
HAS_LAYOUT = re.compile(r"(_backward_)?(Convolution|Deconvolution|Pooling)")


def _mark(value: Value | None, names: dict[int, str]) -> None:
    if value:
        value.layout = names.get(len(value.shape), "")


def mark_layouts(kernels: list[Kernel]) -> None:
    for kernel in kernels:
        for value, source in zip(kernel.inputs, kernel.sources):
            made = source and source[0].outputs[source[1]]
            # A view may lie between the two.
            if made and made.shape == value.shape:
                value.layout = made.layout
        if kernel.inputs and kernel.outputs:
            _mark_own(kernel, kernel.inputs[0], kernel.outputs[0])


def _mark_own(kernel: Kernel, first: Value, output: Value | None) -> None:
    is_last = kernel.attrs.get("layout") in CHANNELS_LAST.values()
    if ONLY_CHANNELS_LAST.match(kernel.name) or HAS_LAYOUT.fullmatch(kernel.name):
        names = CHANNELS_LAST if is_last or kernel.name.startswith("_cpu") else CHANNELS_SECOND
        _mark(first, names)
        _mark(output, names)
    elif kernel.name == "_cpu_transpose":
        was_last = first.layout in CHANNELS_LAST.values()
        _mark(first, CHANNELS_LAST if was_last else CHANNELS_SECOND)
        _mark(output, CHANNELS_SECOND if was_last else CHANNELS_LAST)
    else:
        for result in kernel.results:
            # Only what keeps the pixels, or the channels, is sure to keep the layout.
            keeps = (it for it in kernel.inputs if it.layout and _differ_on_one_axis(it, result))
            result.layout = next((it.layout for it in keeps), "")


def _differ_on_one_axis(first: Value, second: Value) -> bool:
    differences = sum(a != b for a, b in zip(first.shape, second.shape))
    return len(first.shape) == len(second.shape) and differences <= 1
