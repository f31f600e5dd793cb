"""An `autograd.Function` gets back what it saved, even if the arrays have been written since."""

from __future__ import annotations

import ctypes
import functools
from typing import Any


class _Snapshot:
    def __init__(self, module: Any, array: Any) -> None:
        self._module, self._array, self._handle = module, array, ctypes.c_void_p()
        self._free = module._LIB.RemxSnapshotFree
        module.check_call(module._LIB.RemxSnapshotCreate(array.handle, ctypes.byref(self._handle)))

    def __del__(self) -> None:
        self._free(self._handle)

    def array(self) -> Any:
        copy, get = ctypes.c_void_p(), self._module._LIB.RemxSnapshotGetCopy
        self._module.check_call(get(self._handle, self._array.handle, ctypes.byref(copy)))
        return type(self._array)(copy) if copy else self._array


def keep_contents(module: Any) -> None:
    if not hasattr(module._LIB, "RemxSnapshotCreate"):
        return  # stock, as the reference of a comparison
    call = module.Function.__call__

    @functools.wraps(call)
    def call_and_keep(function: Any, *inputs: Any) -> Any:
        outputs = call(function, *inputs)
        # Only now, since `forward` may save an array and then fill it.
        if module.is_recording() and type(vars(function).get("saved_tensors")) is tuple:
            saved = vars(function).pop("saved_tensors")
            kept = [_Snapshot(module, x) if isinstance(x, module.NDArray) else x for x in saved]
            function._remx_saved = kept
        return outputs

    def restore(function: Any) -> tuple[Any, ...]:
        kept = vars(function).pop("_remx_saved", ())
        return tuple(x.array() if isinstance(x, _Snapshot) else x for x in kept)

    module.Function.__call__ = call_and_keep
    module.Function.saved_tensors = functools.cached_property(restore)
    module.Function.saved_tensors.__set_name__(module.Function, "saved_tensors")
