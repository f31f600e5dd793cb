"""What Gluon does at each call of a block, and there for each parameter."""

from __future__ import annotations

from typing import Any

from .replacing import originals, replacing


def speed_up(mx: Any, extension: Any) -> None:
    _arguments(mx, extension)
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


def _parameters(parameter_class: Any) -> None:
    plain = originals(parameter_class)

    @replacing(parameter_class)
    def data(self: Any, ctx: Any = None) -> Any:
        copies = self._data
        if ctx is None and copies and len(copies) == 1 and self._stype == "default":
            return copies[0]
        return plain.data(self, ctx)
