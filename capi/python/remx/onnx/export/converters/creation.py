"""Arrays that follow from shapes alone, and random ones."""

from __future__ import annotations

import math

import numpy as np

from ..value import Length, Value, product
from .registry import Call, Ints, converter


def _evenly_spaced(call: Call, count: Length, start: float, step: float, repeat: int) -> Value:
    steps = call.graph.arange(count) // repeat
    are_whole = all(isinstance(it, Value) or float(it).is_integer() for it in (start, step))
    return (steps if are_whole else steps.cast("float64")) * step + start


@converter("_arange")
def arange(
    call: Call, *, start: float, stop: float | None, step: float, repeat: int, infer_range: bool
) -> Value:
    if stop is None and not infer_range:
        start = 0
    if not call.dtype.startswith("float"):
        start, step = (it if isinstance(it, Value) else int(it) for it in (start, step))
    return _evenly_spaced(call, call.stated_dims[0], start, step, repeat)


@converter("_contrib_arange_like")
def arange_like(
    call: Call, data: Value, *, start: float, step: float, repeat: int, axis: int | None
) -> Value:
    dims = data.dims if axis is None else [data.dim(axis)]
    return _evenly_spaced(call, product(dims), start, step, repeat).reshape(dims)


@converter("shape_array")
def shape_array(call: Call, data: Value) -> Value:
    return call.graph.vector(data.dims)


@converter("size_array")
def size_array(call: Call, data: Value) -> Value:
    return call.graph.vector([data.size])


@converter("_contrib_index_array")
def index_array(call: Call, data: Value, *, axes: Ints | None) -> Value:
    chosen = range(data.rank) if axes is None else axes
    places = [call.graph.arange(data.dim(axis)).along(axis, data.rank) for axis in chosen]
    return call.graph.stack([each.expand(data.dims) for each in places], -1)


def _draw(call: Call, distribution: str, like: Value | None, **attributes: float) -> Value:
    dims = call.stated_dims if like is None else like.dims
    template = call.graph.full(dims, 0, call.dtype).widened()
    return template.apply(f"Random{distribution}Like", **attributes)


@converter("_random_uniform", "_random_uniform_like", ignores="shape")
def uniform(call: Call, like: Value | None = None, *, low: float, high: float) -> Value:
    return _draw(call, "Uniform", like, low=low, high=high)


@converter("_random_normal", "_random_normal_like", ignores="shape")
def normal(call: Call, like: Value | None = None, *, loc: float, scale: float) -> Value:
    return _draw(call, "Normal", like, mean=loc, scale=scale)


@converter("_npi_uniform", "_npi_normal")
def numpy_sample(
    call: Call,
    *arrays: Value,
    size: Ints | None,
    low: float | None = None,
    high: float | None = None,
    loc: float | None = None,
    scale: float | None = None,
) -> Value:
    """A parameter that is no number is the next input."""
    is_uniform, inputs = call.operator == "_npi_uniform", iter(arrays)
    dtype = np.promote_types(call.dtype, "float32")
    first, second = (
        call.graph.value(next(inputs) if number is None else number, dtype)
        for number in ((low, high) if is_uniform else (loc, scale))
    )
    template = (first + second).expand(size or ())
    if is_uniform:
        return template.apply("RandomUniformLike") * (second - first) + first
    return template.apply("RandomNormalLike") * second + first


@converter("_dropout_mask", ignores="draws")
def dropout_mask(call: Call, *, p: float) -> Value:
    return call.graph.full(call.stated_dims, 0, "float32").apply("RandomUniformLike") >= p


@converter("_sample_multinomial", ignores="get_prob")
def multinomial(call: Call, data: Value, *, shape: Ints) -> list[Value]:
    logarithms = data.widened().reshape([-1, data.dim(-1)]).apply("Log")
    drawn = logarithms.apply("Multinomial", sample_size=math.prod(shape), dtype=np.dtype("int64"))
    dims = [*data.dims[:-1], *shape]
    return [drawn.reshape(dims), logarithms.take_along(drawn, 1).reshape(dims)]
