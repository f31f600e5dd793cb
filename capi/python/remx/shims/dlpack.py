"""The DLPack protocol of the array API, on top of the frontend's capsules."""

from __future__ import annotations

import atexit
import ctypes
import functools
from typing import Any

CPU = 1
# Type code and bits.
MXNET_BOOL, STANDARD_BOOL = (1, 1), (6, 8)


def add_protocol(module: Any) -> None:
    _add_export(module)
    _add_import(module)


def _add_export(module: Any) -> None:
    # A capsule's destructor is Python code, which cannot run while a consumer that refused it is
    # raising, nor late in the interpreter's exit. So each one is kept until the next, or `atexit`.
    latest: list[Any] = []
    atexit.register(latest.clear)

    def device(array: Any) -> tuple[int, int]:
        if not array.ctx.device_type.startswith("cpu"):
            raise BufferError(f"cannot export an array on {array.ctx}")
        return CPU, 0

    def export(
        array: Any,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """A capsule from before DLPack had versions, which the protocol allows for any request."""
        if array.stype != "default":
            raise BufferError(f"cannot export a {array.stype} array: use tostype('default')")
        if stream is not None or dl_device not in (None, device(array)):
            raise BufferError(f"the array is on the CPU; got {stream=} and {dl_device=}")
        capsule = module.to_dlpack_for_write(array.copy() if copy else array)
        address = ctypes.pythonapi.PyCapsule_GetPointer(ctypes.py_object(capsule), b"dltensor")
        tensor = module.DLTensor.from_address(address)
        tensor.ctx.device_id = 0
        if (tensor.dtype.type_code, tensor.dtype.bits) == MXNET_BOOL:
            tensor.dtype.type_code, tensor.dtype.bits = STANDARD_BOOL
        latest[:] = [capsule]
        return capsule

    module.NDArray.__dlpack__, module.NDArray.__dlpack_device__ = export, device


def _add_import(module: Any) -> None:
    from_capsule = module.from_dlpack

    @functools.wraps(from_capsule)
    def from_dlpack(dlpack: Any) -> Any:
        return from_capsule(dlpack.__dlpack__() if hasattr(dlpack, "__dlpack__") else dlpack)

    module.from_dlpack = from_dlpack
