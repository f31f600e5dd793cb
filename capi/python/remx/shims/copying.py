"""`copy.deepcopy` and `pickle` of Gluon's blocks."""

from __future__ import annotations

import sys
from typing import Any


def copy_cached_operators(module: Any) -> None:
    """One is only a handle, so its copy is made anew from the same arguments."""

    class CachedOp(module.CachedOp):
        __slots__ = ["_arguments"]
        __module__, __qualname__ = module.__name__, "CachedOp"

        def __init__(self, sym: Any, flags: Any = (), *rest: Any) -> None:
            self._arguments = (sym, list(flags), *rest)
            super().__init__(*self._arguments)

        def __reduce__(self) -> tuple[Any, ...]:
            return type(self), self._arguments

    module.CachedOp = CachedOp


def keep_symbol_class(module: Any) -> None:
    module._Symbol.__reduce__ = lambda symbol: (type(symbol), (None,), symbol.__getstate__())


def keep_gradients(module: Any) -> None:
    """A copied array has no gradient attached, so the copy would train nothing."""

    def get_state(parameter: Any) -> dict[str, Any]:
        # A trainer's store cannot be copied, and only a sparse parameter has its values there.
        trainer = None if parameter._stype == "default" else parameter._trainer
        return {**vars(parameter), "_trainer": trainer}

    def set_state(parameter: Any, state: dict[str, Any]) -> None:
        vars(parameter).update(state)
        if parameter._data is not None and parameter._grad is not None:
            autograd = sys.modules["mxnet.autograd"]
            autograd.mark_variables(parameter._data, parameter._grad, parameter.grad_req)

    module.Parameter.__getstate__, module.Parameter.__setstate__ = get_state, set_state
