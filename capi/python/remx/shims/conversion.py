"""Arrays as NumPy and SciPy take and give them."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any


def add_array_protocol(module: Any) -> None:
    def to_numpy(array: Any, dtype: Any = None, copy: bool | None = None) -> Any:
        if copy is False:
            if array.stype != "default" or not array.context.device_type.startswith("cpu"):
                raise ValueError(f"a {array.stype} array on {array.context} must be copied")
            return module.np.from_dlpack(array).__array__(dtype, copy=False)
        values = array.asnumpy()
        return values if dtype is None else values.astype(dtype, copy=False)

    module.NDArray.__array__ = to_numpy


def scipy_csr_namespace(module: Any) -> None:
    if module.spsp is not None:
        module.spsp = SimpleNamespace(**{**vars(module.spsp), "csr": module.spsp})
