"""Turns a call's arguments into a node's inputs and attributes, and back."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Callable, Mapping, Sequence
from inspect import Parameter
from typing import Any

# The attributes that say which inputs a node has, besides the required ones.
OPTIONAL, COUNT, NUMPY_STYLE = "optional_inputs", "variadic_inputs", "takes_np_arrays"
# The frontend or the library reads these itself.
RESERVED = {OPTIONAL, COUNT, NUMPY_STYLE, "name", "out", "attr", "op_type", "ctx", "ctx_group"}
RESERVED |= {"lr_mult", "wd_mult", "force_mirroring", "mirror_stage"}
POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)


class _Floats(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.AST:
        return ast.Constant(float(node.id)) if node.id in ("inf", "nan") else node


def decode(text: str) -> Any:
    """What is no literal is a string, as `mx.nd.Custom` passes those."""
    try:
        return ast.literal_eval(_Floats().visit(ast.parse(text, mode="eval")))
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return text


def _plain(value: Any) -> Any:
    import numpy as np

    if isinstance(value, np.generic):
        value = value.item()
    if type(value) in (list, tuple):
        return type(value)(map(_plain, value))
    if type(value) is dict:
        return {_plain(key): _plain(item) for key, item in value.items()}
    if value is None or type(value) in (bool, int, float, str):
        return value
    raise TypeError(type(value).__name__)


class Signature:
    def __init__(self, operator: str, function: Callable[..., Any]) -> None:
        self.operator, self._signature = operator, inspect.signature(function)
        self.parameters = list(self._signature.parameters.values())
        if reserved := sorted(RESERVED & set(self._signature.parameters)):
            raise ValueError(f"{operator}: MXNet has its own use for {reserved[0]}: rename that")

    def split(
        self, args: Sequence[Any], kwargs: Mapping[str, Any], is_input: Callable[[Any], bool]
    ) -> tuple[list[Any], dict[str, str]]:
        """The inputs, and the attributes."""
        try:
            given = self._signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise TypeError(f"{self.operator}: {error}") from None
        inputs, optional, attrs = [], [], {}
        for parameter in (it for it in self.parameters if it.name in given):
            key, value = parameter.name, given[parameter.name]
            if parameter.kind is Parameter.VAR_POSITIONAL:
                if not all(map(is_input, value)):
                    raise TypeError(f"{self.operator}: *{key} takes only MXNet arrays or symbols")
                inputs += value
                attrs[COUNT] = str(len(value))
            elif parameter.kind is Parameter.VAR_KEYWORD:
                attrs |= {name: self._encode(name, item) for name, item in value.items()}
            elif is_input(value):
                inputs.append(value)
                optional += [] if parameter.default is Parameter.empty else [key]
            else:
                attrs[key] = self._encode(key, value)
        return inputs, attrs | ({OPTIONAL: ",".join(optional)} if optional else {})

    def _encode(self, key: str, value: Any) -> str:
        if key in RESERVED:
            raise TypeError(f"{self.operator}: MXNet has its own use for {key}: rename that")
        try:
            return repr(_plain(value))
        except TypeError as error:
            raise TypeError(
                f"{self.operator}: {key} has a {error}, which a model cannot save. Pass an MXNet "
                "array, a number, a string, None, or a tuple, list or dict of the last three."
            ) from None


class Arguments:
    """Those of one node: the names of its inputs, and the values of the rest."""

    def __init__(self, signature: Signature, attrs: Mapping[str, str]) -> None:
        self.inputs: list[str] = []
        self.takes_np_arrays = NUMPY_STYLE in attrs
        self._values = {key: decode(text) for key, text in attrs.items() if key not in RESERVED}
        self._positional: list[str] = []
        optional, kinds = (
            attrs.get(OPTIONAL, "").split(","),
            {it.kind for it in signature.parameters},
        )
        unknown = set(self._values) - {it.name for it in signature.parameters}
        if unknown and Parameter.VAR_KEYWORD not in kinds:
            raise TypeError(f"{signature.operator} has no parameter {min(unknown)}")
        for parameter in signature.parameters:
            key, is_required = parameter.name, parameter.default is Parameter.empty
            if parameter.kind is Parameter.VAR_POSITIONAL:
                names = [f"{key}#{index}" for index in range(int(attrs.get(COUNT, 0)))]
                self.inputs += names
                self._positional += names
            elif parameter.kind is not Parameter.VAR_KEYWORD:
                if key not in self._values and (is_required or key in optional):
                    self.inputs.append(key)
                elif key not in self._values:
                    self._values[key] = parameter.default
                only_by_place = parameter.kind is Parameter.POSITIONAL_ONLY
                by_place = is_required or only_by_place or Parameter.VAR_POSITIONAL in kinds
                self._positional += [key] if by_place and parameter.kind in POSITIONAL else []

    def _bind(self, inputs: Sequence[Any]) -> tuple[list[Any], dict[str, Any]]:
        values = self._values | dict(zip(self.inputs, inputs))
        return [values.pop(key) for key in self._positional], values

    def call(self, function: Callable[..., Any], inputs: Sequence[Any]) -> Any:
        args, kwargs = self._bind(inputs)
        return function(*args, **kwargs)

    def call_rule(
        self, rule: Callable[..., Any], first: Sequence[Any], inputs: Sequence[Any], **extra: Any
    ) -> Any:
        """A rule gets only those keyword arguments that it names, or all but `extra` for `**`."""
        (args, kwargs), taken = self._bind(inputs), inspect.signature(rule).parameters
        if not any(it.kind is Parameter.VAR_KEYWORD for it in taken.values()):
            kwargs = {key: value for key, value in kwargs.items() if key in taken}
        named = {key: value for key, value in extra.items() if key in taken}
        named = {key: value for key, value in named.items() if key not in self._positional}
        return rule(*first, *args, **named | kwargs)
