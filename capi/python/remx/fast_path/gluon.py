"""What Gluon does at each call of a block, and there for each parameter."""

from __future__ import annotations

from typing import Any

from .replacing import originals, replacing


def speed_up(mx: Any, extension: Any) -> None:
    _arguments(mx, extension)
    _cached_calls(mx)
    _parameters(mx.gluon.Parameter)


def _arguments(mx: Any, extension: Any) -> None:
    module, numpy_style = mx.gluon.block, mx.np.ndarray
    plain, dense_classes = originals(module), {mx.nd.NDArray, numpy_style}
    context_class, kinds, device = mx.Context, mx.Context.devtype2str, extension.device

    @replacing(module)
    def _gather_type_ctx_info(args: Any) -> Any:
        if type(args) is list and dense_classes.issuperset(map(type, args)):
            devices = set(map(device, args))
            if len(devices) == 1:
                kind, number = devices.pop()
                context = context_class(kinds[kind], number)
                return False, True, {context}, context
        return plain._gather_type_ctx_info(args)

    @replacing(module)
    def _check_all_np_ndarrays(out: Any) -> None:
        for output in out if type(out) in (list, tuple) else [out]:
            if type(output) is not numpy_style:
                plain._check_all_np_ndarrays(output)


def _cached_calls(mx: Any) -> None:
    module, dense_classes = mx.gluon.block, {mx.nd.NDArray, mx.np.ndarray}
    plain = originals(module.HybridBlock)

    @replacing(module.HybridBlock)
    def _call_cached_op(self: Any, *args: Any) -> Any:
        """In a format, 0 stands for an array."""
        is_flat = self._in_format == [0] * len(args) and dense_classes.issuperset(map(type, args))
        if not is_flat or self._cached_op is None or self._callback:
            return plain._call_cached_op(self, *args)
        try:
            inputs = [args[it] if is_given else it.data() for is_given, it in self._cached_op_args]
        except module.DeferredInitializationError:
            return plain._call_cached_op(self, *args)
        outputs, wanted = self._cached_op(*inputs), self._out_format
        is_list = type(outputs) is list
        if wanted == ([0] * len(outputs) if is_list else 0):
            return outputs
        return module._regroup(outputs if is_list else [outputs], wanted)


def _parameters(parameter_class: Any) -> None:
    plain = originals(parameter_class)

    @replacing(parameter_class)
    def data(self: Any, ctx: Any = None) -> Any:
        copies = self._data
        if ctx is None and copies and len(copies) == 1 and self._stype == "default":
            return copies[0]
        return plain.data(self, ctx)
