"""`remx.operator`: a Python function as an operator, for arrays and symbols alike."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar, overload

from .arguments import Signature

Function = Callable[..., Any]
F = TypeVar("F", bound=Function)


class Operator:
    """Call it like its function. In a symbol it is a `Custom` node whose `op_type` is its name."""

    def __init__(
        self,
        function: Function,
        name: str | None = None,
        outputs: int = 1,
        dtype: Any = None,
        arrays: str = "numpy",
    ) -> None:
        from .registration import register

        if not callable(function):
            raise TypeError(f"remx.operator takes a function, not {function!r}; a name is name=")
        functools.update_wrapper(self, function)
        self.name = name or str(getattr(function, "__name__", ""))
        if not self.name.isidentifier():
            raise ValueError(f"{self.name!r} cannot be an operator's name: choose one with name=")
        if arrays not in ("numpy", "mxnet"):
            raise ValueError(f"{self.name}: arrays must be 'numpy' or 'mxnet', not {arrays!r}")
        if not isinstance(outputs, int) or outputs < 1:
            raise ValueError(f"{self.name}: outputs must be a count above 0, not {outputs!r}")
        is_list = isinstance(dtype, (list, tuple))
        self.dtypes: list[Any] = list(dtype) if is_list else [dtype] * outputs
        if len(self.dtypes) != outputs:
            raise ValueError(f"{self.name}: dtype has {len(self.dtypes)} types, but {outputs=}")
        self.function, self.outputs, self.takes_numpy = function, outputs, arrays == "numpy"
        self.signature = Signature(self.name, function)
        self.gradient_rule: Function | None = None
        self.shape_rule: Function | None = None
        self._invoke = register(self)

    def gradient(self, rule: F) -> F:
        """Decorates `rule(head gradients..., arguments...)`, which gives each input's gradient."""
        self.gradient_rule = rule
        return rule

    def shape(self, rule: F) -> F:
        """Decorates `rule(arguments...)`, which has shapes for inputs and gives the outputs'."""
        self.shape_rule = rule
        return rule

    def __call__(self, /, *args: Any, name: str | None = None, **kwargs: Any) -> Any:
        return self._invoke(args, kwargs, name)

    def __reduce__(self) -> str:
        """As a function, it is pickled and copied by reference."""
        return str(getattr(self, "__qualname__", self.name))


@overload
def operator(function: Function, /, **options: Any) -> Operator: ...
@overload
def operator(**options: Any) -> Callable[[Function], Operator]: ...
def operator(function: Function | None = None, /, **options: Any) -> Any:
    """Makes an operator of a function of arrays. Use it as `@remx.operator`, or with options:

    `arrays`: "numpy", or "mxnet" for a function of MXNet's arrays, whose gradient is derived.
    `outputs`: how many arrays it returns (1).
    `dtype`: their type, or a list of types (that of the first floating input).
    `name`: what saved models call it (the function's name).
    """
    return Operator(function, **options) if function else functools.partial(Operator, **options)
