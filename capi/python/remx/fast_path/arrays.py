"""An array's properties, and its way to and from NumPy."""

from __future__ import annotations

from typing import Any

import numpy as np

from .replacing import originals, replace, replacing

DENSE = 0


def speed_up(mx: Any, extension: Any) -> None:
    _properties(mx, extension)
    _conversions(mx, extension)


def _properties(mx: Any, extension: Any) -> None:
    module, classic, context_class = mx.nd.ndarray, mx.nd.NDArray, mx.Context
    dtypes, dtype_code = module._DTYPE_MX_TO_NP, extension.dtype_code
    stypes, storage_code = module._STORAGE_TYPE_ID_TO_STR, extension.storage_code
    kinds, device = context_class.devtype2str, extension.device

    def context(array: Any) -> Any:
        kind, number = device(array)
        return context_class(kinds[kind], number)

    replace(classic, "shape", extension.shape)
    replace(mx.np.ndarray, "shape", extension.shape)
    replace(classic, "dtype", lambda array: dtypes[dtype_code(array)])
    replace(classic, "stype", lambda array: stypes[storage_code(array)])
    replace(classic, "context", context)
    replace(mx.np.ndarray, "ctx", context)
    replace(classic, "_fresh_grad", extension.gradient_state, extension.set_gradient_state)


def _conversions(mx: Any, extension: Any) -> None:
    classic, numpy_style = mx.nd.NDArray, mx.np.ndarray
    plain = originals(classic)

    @replacing(classic)
    def wait_to_read(self: Any) -> None:
        extension.wait_to_read(self)

    @replacing(classic)
    def asnumpy(self: Any) -> Any:
        values = np.empty(self.shape, self.dtype)
        extension.copy_out(self, values, values.size)
        return values

    @replacing(classic)
    def _sync_copyfrom(self: Any, source_array: Any) -> None:
        values = source_array
        fits = type(values) is np.ndarray and values.shape == self.shape
        if fits and values.dtype == self.dtype and values.flags.c_contiguous:
            extension.copy_in(self, values, values.size)
        else:
            plain._sync_copyfrom(self, values)

    @replacing(classic)
    def as_np_ndarray(self: Any) -> Any:
        is_dense = extension.storage_code(self) == DENSE
        return extension.alias(self, numpy_style) if is_dense else plain.as_np_ndarray(self)

    @replacing(numpy_style)
    def as_nd_ndarray(self: Any) -> Any:
        return extension.alias(self, classic)
