"""Calibration is shown every value of a model, and never frees the handles of those it skips."""

from __future__ import annotations

import ctypes
import functools
from types import SimpleNamespace
from typing import Any

_COLLECTORS = ("_LayerOutputMinMaxCollector", "_LayerHistogramCollector")


def free_skipped_arrays(module: Any) -> None:
    gather = module._collect_layer_statistics

    @functools.wraps(gather)
    def gather_and_free(model: Any, data: Any, collector: Any, *args: Any, **kwargs: Any) -> Any:
        def collect(name: bytes, handle: int) -> None:
            if module.py_str(name) in collector.include_layer:
                collector.collect(name, handle)
            else:
                module.check_call(module._LIB.MXNDArrayFree(ctypes.c_void_p(handle)))

        # A user's collector may want any array.
        is_known = any(type(collector) is getattr(module, name, None) for name in _COLLECTORS)
        is_selective = is_known and collector.include_layer is not None
        freeing = SimpleNamespace(collect=collect) if is_selective else collector
        return gather(model, data, freeing, *args, **kwargs)

    module._collect_layer_statistics = gather_and_free
