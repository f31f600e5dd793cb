"""The DLPack protocol of the array API, with and without a version."""

from __future__ import annotations

import atexit
import ctypes
import sys
from typing import Any

CPU, CUDA, PINNED = 1, 2, 3
# CUDA's legacy default stream, which ours is ordered with.
DEFAULT_STREAM = 1
# Type code and bits.
MXNET_BOOL, STANDARD_BOOL = (1, 1), (6, 8)
VERSION = (1, 0)
# A capsule keeps a pointer to its name.
VERSIONED, USED = b"dltensor_versioned", b"used_dltensor_versioned"


def _python_function(name: str, result: Any, *arguments: Any) -> Any:
    """A prototype of our own, since other packages change those of `ctypes.pythonapi`."""
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


_Address, _Name = ctypes.c_void_p, ctypes.c_char_p
_new_capsule = _python_function("PyCapsule_New", ctypes.py_object, _Address, _Name, _Address)
_has_name = _python_function("PyCapsule_IsValid", ctypes.c_int, _Address, _Name)
_contents = _python_function("PyCapsule_GetPointer", _Address, _Address, _Name)
_rename = _python_function("PyCapsule_SetName", ctypes.c_int, _Address, _Name)


def add_protocol(module: Any) -> None:
    _add_export(module)
    _add_import(module)


def add_to_numpy_namespace(module: Any) -> None:
    def from_dlpack(x: Any, *, device: Any = None, copy: bool | None = None) -> Any:
        """As `mx.nd.from_dlpack`, for an `mx.np` array."""
        with sys.modules["mxnet.util"].np_shape(True):
            arrays = sys.modules["mxnet.ndarray"]
            return arrays.from_dlpack(x, device=device, copy=copy).as_np_ndarray()

    module.from_dlpack = from_dlpack


def _has_versions(module: Any) -> bool:
    """Stock, which a comparison runs under the same shims, has none."""
    return hasattr(module._LIB, "RemxNDArrayToDLPackVersioned")


def _require_stream(stream: object, kind: int) -> None:
    """An export waits for the array's GPU, so the array is ready on any stream."""
    if stream is None:
        return
    if kind != CUDA:
        raise BufferError(f"the CPU has no streams; got {stream=}")
    if not isinstance(stream, int) or stream == 0 or stream < -1:
        raise BufferError(f"{stream=} is not -1, 1, 2 or the handle of a CUDA stream")


class _OnCpu:
    """A producer whose tensor is on a GPU, as one of a copy on the CPU."""

    def __init__(self, producer: Any) -> None:
        self.producer = producer

    def __dlpack__(self, **options: Any) -> Any:
        return self.producer.__dlpack__(**options | {"dl_device": (CPU, 0), "copy": True})

    def __dlpack_device__(self) -> tuple[int, int]:
        return CPU, 0


def _add_export(module: Any) -> None:
    # A capsule's destructor is Python code, which cannot run while a consumer that refused it is
    # raising, nor late in the interpreter's exit. So each one is kept until the next, or `atexit`.
    latest: list[Any] = []
    atexit.register(latest.clear)

    @ctypes.CFUNCTYPE(None, _Address)
    def destroy(capsule: int) -> None:
        if _has_name(capsule, VERSIONED):
            module._LIB.RemxCallDLPackVersionedDeleter(_Address(_contents(capsule, VERSIONED)))

    def versioned(array: Any, is_copy: bool) -> Any:
        tensor, convert = _Address(), module._LIB.RemxNDArrayToDLPackVersioned
        module.check_call(module._LIB.MXNDArrayWaitToWrite(array.handle))
        module.check_call(convert(array.handle, ctypes.c_bool(is_copy), ctypes.byref(tensor)))
        return _new_capsule(tensor, VERSIONED, destroy)

    def unversioned(array: Any) -> Any:
        capsule = module.to_dlpack_for_write(array)
        tensor = module.DLTensor.from_address(_contents(id(capsule), b"dltensor"))
        tensor.ctx.device_id = device(array)[1]
        if (tensor.dtype.type_code, tensor.dtype.bits) == MXNET_BOOL:
            tensor.dtype.type_code, tensor.dtype.bits = STANDARD_BOOL
        return capsule

    def device(array: Any) -> tuple[int, int]:
        return (CUDA, array.ctx.device_id) if array.ctx.device_type == "gpu" else (CPU, 0)

    def export(
        array: Any,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        if array.stype != "default":
            raise BufferError(f"cannot export a {array.stype} array: use tostype('default')")
        kind, number = target = device(array) if dl_device is None else tuple(dl_device)
        if kind != CUDA and target != (CPU, 0):
            raise BufferError(f"{dl_device=} is neither the CPU nor a CUDA GPU")
        _require_stream(stream, kind)
        if target == device(array):
            source = array.copy() if copy else array
        elif copy is False:
            raise BufferError(f"an array on {array.ctx} reaches {dl_device=} only as a copy")
        else:
            source = array.copyto(module.Context("gpu" if kind == CUDA else "cpu", number))
        if max_version is not None and max_version[0] >= VERSION[0] and _has_versions(module):
            capsule = versioned(source, source is not array)
        else:
            capsule = unversioned(source)
        latest[:] = [capsule]
        return capsule

    module.NDArray.__dlpack__, module.NDArray.__dlpack_device__ = export, device


def _device_of(producer: Any) -> tuple[int, int]:
    kind, number = getattr(producer, "__dlpack_device__", lambda: (CPU, 0))()
    return int(kind), int(number)


def _add_import(module: Any) -> None:
    from_unversioned, failure = module.from_dlpack, sys.modules["mxnet.base"].MXNetError

    def from_capsule(capsule: Any) -> Any:
        if not _has_name(id(capsule), VERSIONED):
            return from_unversioned(capsule)
        tensor, handle = _Address(_contents(id(capsule), VERSIONED)), _Address()
        module.check_call(module._LIB.RemxNDArrayFromDLPackVersioned(tensor, ctypes.byref(handle)))
        _rename(id(capsule), USED)
        return module.NDArray(handle)

    def share(producer: Any) -> Any:
        # Without a stream, PyTorch does not order its work on the tensor before ours.
        order = {"stream": DEFAULT_STREAM} if _device_of(producer)[0] == CUDA else {}
        try:
            version = VERSION if _has_versions(module) else None
            capsule = producer.__dlpack__(max_version=version, **order)
        except TypeError:
            capsule = producer.__dlpack__(**order)  # from before the keyword
        return from_capsule(capsule)

    def copy_through_numpy(producer: Any) -> Any:
        np, (kind, number) = module.np, _device_of(producer)
        if kind == CUDA:
            return copy_through_numpy(_OnCpu(producer)).copyto(module.Context("gpu", number))
        view = producer if isinstance(producer, np.ndarray) else np.from_dlpack(producer)
        return share(np.array(view, view.dtype.newbyteorder("="), order="C"))

    def from_dlpack(dlpack: Any, *, device: Any = None, copy: bool | None = None) -> Any:
        """An array with the memory of a DLPack capsule, or of an object that has `__dlpack__`.

        What is read-only or not contiguous is copied, unless `copy` is False. So is what lies on
        another context than `device`.
        """
        if not hasattr(dlpack, "__dlpack__"):
            array = from_capsule(dlpack)
        else:
            try:
                array = share(dlpack)
            except (failure, BufferError, TypeError) as error:
                if copy is False:
                    raise BufferError(f"the memory cannot be shared: {error}") from error
                is_known = _device_of(dlpack)[0] in (CPU, CUDA, PINNED)
                if isinstance(dlpack, module.NDArray) or not is_known:
                    raise
                array, copy = copy_through_numpy(dlpack), None
        target = array.context if device is None else module.Context(device)
        if copy is False and target != array.context:
            raise BufferError(f"an array on {array.context} reaches {target} only as a copy")
        return array.copyto(target) if copy or target != array.context else array

    module.from_dlpack = from_dlpack
