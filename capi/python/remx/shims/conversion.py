"""Arrays as NumPy and SciPy take and give them."""

from __future__ import annotations

import sys
from types import SimpleNamespace
from typing import Any

from .lazy_modules import LazyModule


def add_array_protocol(module: Any) -> None:
    def to_numpy(array: Any, dtype: Any = None, copy: bool | None = None) -> Any:
        if copy is False:
            if array.stype != "default" or not array.context.device_type.startswith("cpu"):
                raise ValueError(f"a {array.stype} array on {array.context} must be copied")
            return module.np.from_dlpack(array).__array__(dtype, copy=False)
        values = array.asnumpy()
        return values if dtype is None else values.astype(dtype, copy=False)

    prepare = module.NDArray._prepare_value_nd

    def prepare_assigned(array: Any, value: Any, *args: Any, **kwargs: Any) -> Any:
        """Given an `mx.np` array, it and `mx.nd.array` would call each other without end."""
        is_array = isinstance(value, module.NDArray)
        return prepare(array, value.as_nd_ndarray() if is_array else value, *args, **kwargs)

    module.NDArray.__array__, module.NDArray._prepare_value_nd = to_numpy, prepare_assigned


def stand_for_dtype(module: Any) -> None:
    """NumPy no longer reads `dtype` for that, since here it is a class."""
    module.NDArray.__numpy_dtype__ = property(lambda array: module.np.dtype(array.dtype))


class _SciPySparse(LazyModule):
    @property
    def csr(self) -> Any:
        """The frontend only asks `isinstance`, and there is no matrix before SciPy is imported."""
        return self if self.__name__ in sys.modules else SimpleNamespace(csr_matrix=())


def scipy_csr_namespace(module: Any) -> None:
    if module.spsp is not None:
        module.spsp = _SciPySparse("scipy.sparse")
