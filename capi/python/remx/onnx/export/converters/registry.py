"""The table of converters.

A converter takes the call and its inputs, and the operator's parameters as keyword-only arguments.
It returns a value or a list of them, which the caller casts to the outputs' types.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from ..errors import Unsupported
from ..graph import Graph
from ..host import Description
from ..lengths import Operand
from ..value import Length, Value

F = TypeVar("F", bound=Callable[..., Any])
Ints = tuple[int, ...]
# Hints for stock's kernels, and what the number of inputs or an output's type says already.
NO_EFFECT = {
    "ctx", "cudnn_off", "cudnn_tune", "workspace", "num_args", "dtype", "out_dtype",
}  # fmt: skip


@dataclass
class Call:
    graph: Graph
    description: Description
    operands: Sequence[Operand]
    stated: Callable[[int], Sequence[Length]] | None

    @property
    def operator(self) -> str:
        return self.description.operator

    @property
    def dtype(self) -> str:
        """Of the first output."""
        return self.description.outputs[0].dtype

    @property
    def stated_dims(self) -> Sequence[Length]:
        """Of the first output, for an operator whose inputs do not decide them."""
        return self.stated(0) if self.stated else self.description.outputs[0].shape


@dataclass(frozen=True)
class Converter:
    function: Callable[..., Any]
    reads: frozenset[str]
    ignores: frozenset[str]
    takes: Callable[[Description], bool]

    def convert(self, call: Call, inputs: Sequence[Value]) -> Sequence[Any]:
        params = call.description.params
        if dropped := call.description.changed - self.reads - self.ignores:
            raise Unsupported(
                ", ".join(f"{it}={params[it]}" for it in sorted(dropped)) + " is not exported"
            )
        result = self.function(call, *inputs, **{it: params[it] for it in self.reads & set(params)})
        return [result] if isinstance(result, Value) else result


CONVERTERS: dict[str, Converter] = {}


def converter(
    *operators: str, ignores: str = "", takes: Callable[[Description], bool] = lambda call: True
) -> Callable[[F], F]:
    """`ignores` names parameters that follow from the inputs, or do not matter in prediction.

    Any other that the function does not take must have its default. A call that it does not `take`
    is exported as its formula or its parts.
    """

    def register(function: F) -> F:
        arguments = inspect.signature(function).parameters.values()
        reads = frozenset(it.name for it in arguments if it.kind == it.KEYWORD_ONLY)
        entry = Converter(function, reads, frozenset({*NO_EFFECT, *ignores.split()}), takes)
        CONVERTERS.update(dict.fromkeys(operators, entry))
        return function

    return register


def find_converter(call: Description) -> Converter | None:
    found = CONVERTERS.get(call.operator)
    return found if found and not call.is_users and found.takes(call) else None


def on_floats(call: Description) -> bool:
    return all(spec.dtype.startswith("float") for spec in (*call.inputs, *call.outputs))
