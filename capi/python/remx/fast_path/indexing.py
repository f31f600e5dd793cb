"""Views, and assignments to a whole array."""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np

from .replacing import originals, replacing

_BOUNDS = (int, type(None))


def speed_up(mx: Any, extension: Any) -> None:
    _views(mx.nd.ndarray, extension)
    _boxes(mx.nd.NDArray, mx.nd.op, extension)
    _boxes(mx.np.ndarray, mx.nd.numpy._internal, extension)
    _assignment(mx.nd.NDArray, (mx.nd._internal, "_copyto"), extension)
    _assignment(mx.np.ndarray, (mx.nd.numpy._internal, "copyto"), extension)


def _views(module: Any, extension: Any) -> None:
    plain, shape_of = originals(module.NDArray), extension.shape
    new_axes = module.NDArray._new_axes_after_basic_indexing

    @replacing(module.NDArray)
    def _at(self: Any, idx: Any) -> Any:
        return extension.row(self, idx) if type(idx) is int and idx >= 0 else plain._at(self, idx)

    @replacing(module.NDArray)
    def _slice(self: Any, start: Any, stop: Any) -> Any:
        begin, end, _ = module._get_index_range(start, stop, self.shape[0])
        if type(begin) is type(end) is int:
            return extension.rows(self, begin, end)
        return plain._slice(self, start, stop)

    @replacing(module.NDArray)
    def reshape(self: Any, *shape: Any, **kwargs: Any) -> Any:
        if kwargs:
            dims: Any = kwargs.get("shape") if len(kwargs) == 1 and not shape else None
        else:
            dims = shape[0] if len(shape) == 1 and type(shape[0]) is not int else shape
        if type(dims) in (tuple, list) and set(map(type, dims)) == {int}:
            view = extension.reshape(self, dims)
            if prod(shape_of(view)) == prod(shape_of(self)):
                return view
        return plain.reshape(self, *shape, **kwargs)

    @replacing(module.NDArray)
    def _new_axes_after_basic_indexing(axes: Any, key: Any) -> Any:
        return new_axes(axes, key) if len(axes) else ()


def _axis(index: Any, length: int) -> tuple[Any, Any, int, int] | None:
    """The bounds for the operator, the first position and the count; None for an unusual index."""
    if type(index) is int and -length <= index < length:
        return index, index + 1 or None, index % length, 1
    if type(index) is slice and index.step is None:
        start, stop = index.start, index.stop
        if type(start) in _BOUNDS and type(stop) in _BOUNDS:
            first, end, _ = index.indices(length)
            return (start, stop, first, end - first) if first < end else None
    return None


def _boxes(array_class: Any, operators: Any, extension: Any) -> None:
    """Keys such as `[:, 0]`. The steps are the plain path's, so that the tape is the same."""
    plain, shape_of, reshape = originals(array_class), extension.shape, extension.reshape

    @replacing(array_class)
    def __getitem__(self: Any, key: Any) -> Any:
        shape = type(key) is tuple and type(self) is array_class and shape_of(self)
        if not (shape and 0 < len(key) <= len(shape)):
            return plain.__getitem__(self, key)
        whole_key = key + (slice(None),) * (len(shape) - len(key))
        axes: list[Any] = list(map(_axis, whole_key, shape))
        if None in axes or slice not in map(type, whole_key):
            return plain.__getitem__(self, key)
        begin, end, firsts, counts = zip(*axes)
        start = last = 0
        for first, count, length in zip(firsts, counts, shape):
            start, last = start * length + first, last * length + first + count - 1
        if last - start + 1 == prod(counts):
            box = reshape(extension.rows(reshape(self, (-1,)), start, last + 1), counts)
        else:
            box = operators.slice(self, begin, end, (None,) * len(shape))
        return reshape(box, [count for count, it in zip(counts, whole_key) if type(it) is slice])


def _assignment(array_class: Any, copy: tuple[Any, str], extension: Any) -> None:
    plain, shape_of = originals(array_class), extension.shape
    dtype_code, device = extension.dtype_code, extension.device

    @replacing(array_class)
    def __setitem__(self: Any, key: Any, value: Any) -> None:
        if type(key) is slice:
            is_whole = key.start is key.stop is key.step is None
        else:
            is_whole = type(key) is tuple and not key
        shape = is_whole and type(self) is array_class and shape_of(self)
        if shape and 0 not in shape:
            if type(value) is np.ndarray and value.shape == shape:
                self._sync_copyfrom(value)
                return
            # A long integer of `mx.np` takes another way, to stay exact.
            if type(value) is float or (type(value) is int and abs(value) < 2**31):
                self._full(value)
                return
            is_alike = (
                type(value) is array_class
                and shape_of(value) == shape
                and dtype_code(value) == dtype_code(self)
                and device(value) == device(self)
            )
            # The plain path copies from a view, which the tape would show.
            if is_alike and value is not self and not extension.is_recording():
                getattr(*copy)(value, out=self)
                return
        plain.__setitem__(self, key, value)
