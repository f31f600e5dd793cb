"""Convolutions, activations and normalizations."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..host import Description
from ..value import Value
from .registry import Call, Ints, converter, on_floats


def has_channels_last(layout: str | None) -> bool:
    return bool(layout and layout.endswith("C"))


def _window(kernel: Ints, stride: Ints, dilate: Ints, pad: Ints) -> dict[str, Any]:
    ones = (1,) * len(kernel)
    pads = 2 * (pad or (0,) * len(kernel))
    return {
        "kernel_shape": kernel,
        "strides": stride or ones,
        "dilations": dilate or ones,
        "pads": pads,
    }


@converter("Convolution", ignores="num_filter no_bias")
def convolution(
    call: Call,
    data: Value,
    weight: Value,
    bias: Value | None = None,
    *,
    kernel: Ints,
    stride: Ints,
    dilate: Ints,
    pad: Ints,
    num_group: int,
    layout: str | None,
) -> Value:
    channels = -1 if has_channels_last(layout) else 1
    data, weight = data.move_axis(channels, 1), weight.move_axis(channels, 1)
    out = data.apply("Conv", weight, bias, group=num_group, **_window(kernel, stride, dilate, pad))
    return out.move_axis(1, channels)


@converter("Deconvolution", ignores="num_filter no_bias")
def deconvolution(
    call: Call,
    data: Value,
    weight: Value,
    bias: Value | None = None,
    *,
    kernel: Ints,
    stride: Ints,
    dilate: Ints,
    pad: Ints,
    adj: Ints,
    target_shape: Ints,
    num_group: int,
    layout: str | None,
) -> Value:
    channels = -1 if has_channels_last(layout) else 1
    data, weight = data.move_axis(channels, 1), weight.move_axis(channels, 1)
    has_target = any(target_shape)
    window = _window(kernel, stride, dilate, () if has_target else pad)
    if any(adj) and not has_target:
        window["output_padding"] = adj
    out = data.apply("ConvTranspose", weight, bias, group=num_group, **window)
    for axis, target in enumerate(target_shape if has_target else (), 2):
        start = (out.dim(axis) - target + 1) // 2
        out = out.slice(axis, start, start + target)
    return out.move_axis(1, channels)


def _has_one_output(call: Description) -> bool:
    return call.visible == 1


@converter(
    "BatchNorm", ignores="momentum use_global_stats output_mean_var min_calib_range max_calib_range"
)
def batch_norm(
    call: Call, data: Value, *statistics: Value, eps: float, fix_gamma: bool, axis: int
) -> list[Value]:
    gamma, beta, mean, variance = statistics
    if fix_gamma:
        gamma = call.graph.constant(np.ones(call.operands[1].example.shape), gamma.dtype)
    # Beside float16 data the statistics are in float32, which few runtimes take.
    batch = data.cast(mean.dtype)
    batch = batch.unsqueeze(0) if data.rank == 1 else batch.move_axis(axis, 1)
    out = batch.apply("BatchNormalization", gamma, beta, mean, variance, epsilon=eps)
    out = out.squeeze(0) if data.rank == 1 else out.move_axis(1, axis)
    return [out, mean, 1 / (variance + eps).apply("Sqrt")]


@converter("LayerNorm", takes=_has_one_output)
def layer_norm(
    call: Call, data: Value, gamma: Value, beta: Value, *, axis: int, eps: float
) -> Value:
    lines = data.cast(gamma.dtype).move_axis(axis, -1)
    return lines.apply("LayerNormalization", gamma, beta, epsilon=eps).move_axis(-1, axis)


@converter("InstanceNorm")
def instance_norm(call: Call, data: Value, gamma: Value, beta: Value, *, eps: float) -> Value:
    return data.cast(gamma.dtype).apply("InstanceNormalization", gamma, beta, epsilon=eps)


@converter("LRN")
def local_response(
    call: Call, data: Value, *, alpha: float, beta: float, knorm: float, nsize: int
) -> Value:
    images = data if data.rank == 4 else data.reshape([*data.dims[:2], -1, 1])
    # OpenVINO rounds the bias down, so a fraction is factored out.
    unit = knorm if knorm > 0 and not knorm.is_integer() else 1
    out = images.apply("LRN", alpha=alpha / unit, beta=beta, bias=knorm / unit, size=nsize)
    return (out / math.pow(unit, beta)).reshape(data.dims)


@converter(
    "softmax",
    "log_softmax",
    "softmin",
    ignores="use_length",
    takes=lambda call: bool(call.inputs[0].shape),
)
def softmax(
    call: Call, data: Value, length: Value | None = None, *, axis: int, temperature: float | None
) -> Value:
    scores = data.cast(np.promote_types(data.dtype, call.dtype))
    scores = (-scores if call.operator == "softmin" else scores) / (temperature or 1)
    if length is None:
        return scores.apply(
            "LogSoftmax" if call.operator == "log_softmax" else "Softmax", axis=axis
        )
    across = data.dims
    across[axis] = 1
    places = call.graph.arange(data.dim(axis)).along(axis, data.rank)
    is_used = places < length.cast("int64").reshape(across)
    scores = scores.widened()
    shares = is_used.select(scores, np.finfo("float32").min).apply("Softmax", axis=axis)
    return is_used.select(shares, 0)


@converter(
    "SoftmaxOutput",
    ignores="grad_scale ignore_label use_ignore normalization out_grad smooth_alpha",
)
def softmax_output(
    call: Call, data: Value, label: Value, *, multi_output: bool, preserve_shape: bool
) -> Value:
    if multi_output or preserve_shape or data.rank == 2:
        return data.apply("Softmax", axis=1 if multi_output else -1)
    return data.reshape([data.dim(0), -1]).apply("Softmax", axis=1).reshape(data.dims)


@converter(
    "LeakyReLU",
    ignores="lower_bound upper_bound",
    takes=lambda call: call.params["act_type"] not in ("gelu", "rrelu"),
)
def rectifier(
    call: Call, data: Value, gamma: Value | None = None, *, act_type: str, slope: float
) -> Value:
    if gamma is not None:
        first = int(gamma.rank == 1 and data.rank > 1)
        return data.apply("PRelu", gamma.unsqueeze(*range(gamma.rank, data.rank - first)))
    if act_type == "selu":
        return data.apply("Selu")
    return data.apply("Elu" if act_type == "elu" else "LeakyRelu", alpha=slope)


@converter(
    "clip", takes=lambda call: on_floats(call) and call.params["a_min"] <= call.params["a_max"]
)
def clip(call: Call, data: Value, *, a_min: float, a_max: float) -> Value:
    """Runtimes fuse this with a convolution, and not a minimum of a maximum."""
    return data.clip(a_min, a_max)


@converter("Dropout", ignores="p axes", takes=lambda call: call.params["mode"] != "always")
def dropout(call: Call, data: Value) -> Value:
    return data
