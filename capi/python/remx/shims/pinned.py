"""The frontends of MXNet 1.6 and 1.7 call some C functions with fewer arguments than 1.9's."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import Any

# Counts and lists for the inputs' shapes, types and storage types, and then `skip_infer`.
_NO_HINTS = (0, None, None, None, 0, None, None, 0, None, None, ctypes.c_bool(False))
_UNLISTED = (b"_np__random_shuffle", b"_np_broadcast_to", b"_np_ones_like", b"_np_zeros_like")


def _adapt(base: Any, name: str, adapter: Callable[..., int]) -> None:
    """The adapter gets the library's function first. Stock, as a reference, stays as it is."""
    if hasattr(base._LIB, "RemxVersion"):
        function = getattr(base._LIB, name)
        setattr(base._LIB, name, lambda *arguments: adapter(function, *arguments))


def adapt_1_7(base: Any) -> None:
    _adapt(base, "MXOptimizeForBackend", lambda call, *a: call(*a[:11], *_NO_HINTS, *a[11:]))


def adapt_1_6(base: Any) -> None:
    def optimize(call: Callable[..., int], *arguments: Any) -> int:
        counts = [ctypes.c_int(), ctypes.c_int()]
        added = [ctypes.byref(x) for n in counts for x in (n, ctypes.c_void_p(), ctypes.c_void_p())]
        status = call(*arguments[:6], 0, None, *arguments[6:], *_NO_HINTS, *added)
        if status == 0 and any(counts):
            raise base.MXNetError("this backend changes parameters, which needs MXNet 1.7 or later")
        return status

    def list_operators(call: Callable[..., int], count: Any, names: Any) -> int:
        if status := call(count, names):
            return status
        listed = [*names._obj[: count._obj.value], *_UNLISTED]
        # The pointer keeps the array alive.
        names._obj.contents = ctypes.c_char_p.from_buffer((ctypes.c_char_p * len(listed))(*listed))
        count._obj.value = len(listed)
        return 0

    _adapt(base, "MXOptimizeForBackend", optimize)
    _adapt(base, "MXQuantizeSymbol", lambda call, *a: call(*a[:12], b"tensor-wise", *a[12:]))
    _adapt(base, "MXListAllOpNames", list_operators)
