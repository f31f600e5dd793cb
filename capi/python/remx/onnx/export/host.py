"""Asks the library what one call of an operator gives, and what it is made of."""

from __future__ import annotations

import contextlib
import ctypes
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import mxnet as mx
import numpy as np

from ...registry import operator_handle


class Spec(NamedTuple):
    shape: tuple[int, ...]
    dtype: str

    @staticmethod
    def read(item: dict[str, Any]) -> Spec:
        return Spec(tuple(item["shape"]), item["dtype"])


@dataclass(frozen=True)
class Description:
    operator: str
    attrs: dict[str, str]
    # Each parameter of the operator, parsed; and the names of those that are not at their default.
    params: dict[str, Any]
    changed: frozenset[str]
    inputs: Sequence[Spec]
    # With the hidden ones. Empty if a shape depends on data.
    outputs: list[Spec]
    visible: int
    # It comes from a user's plugin, and so need not be the operator that its name suggests.
    is_users: bool
    is_deterministic: bool
    formula: dict[str, Any] | None
    body: dict[str, Any] | None = field(repr=False)


@contextlib.contextmanager
def refusals() -> Iterator[None]:
    """Some of the library's errors arrive as Python's own classes. All become `MXNetError`."""
    try:
        yield
    except (ValueError, IndexError, TypeError, NotImplementedError) as error:
        raise mx.MXNetError(str(error)) from None


def describe(
    operator: str,
    attrs: Mapping[str, str],
    inputs: Sequence[Spec],
    outputs: Sequence[Spec] = (),
    lower: bool = False,
) -> Description:
    """Raises `MXNetError` if the operator refuses the call."""
    operands = {"inputs": inputs, "outputs": outputs}
    specs = {key: [spec._asdict() for spec in side] for key, side in operands.items()}
    request = json.dumps({"operator": operator, "attrs": attrs, "lower": lower, **specs})
    text = ctypes.c_char_p()
    with refusals():
        mx.base.check_call(mx.base._LIB.RemxDescribeCall(request.encode(), ctypes.byref(text)))
    answer = json.loads(text.value or b"")
    params, changed = {}, set()
    for name, type_info in answer["arguments"]:
        if not type_info.startswith(("NDArray", "Symbol")):
            usual = type_info.partition("default=")[2].strip("'") or "None"
            default, given = (
                _parse(it, type_info) for it in (usual, answer["attrs"].get(name, usual))
            )
            # A list that cannot be None takes that for an empty one.
            params[name] = default if given is None and default == () else given
            if params[name] != default:
                changed.add(name)
    for term in answer.get("formula", {}).get("terms", []):
        term["constant"] = float(term["constant"])
    return Description(
        answer["operator"],
        answer["attrs"],
        params,
        frozenset(changed),
        inputs,
        [Spec.read(item) for item in answer["outputs"]],
        answer["visible"],
        answer["is_users"],
        answer["is_deterministic"],
        answer.get("formula"),
        answer.get("body"),
    )


def _parse(text: str, type_info: str) -> Any:
    """The library has accepted the text, so this need not check it."""
    text, kind = text.strip(), type_info.lower()
    if text == "None":
        return None
    if kind.startswith(("{", "string")):
        return text
    if kind.startswith(("shape", "tuple")) or text.startswith(("(", "[")):
        item = "float" if "<float>" in kind else ""
        return tuple(_parse(part, item) for part in re.findall(r"[^][(),\s]+", text))
    if kind.startswith("boolean"):
        return text.lower() in ("1", "true")
    if text.lower() in ("true", "false"):
        return int(text.lower() == "true")
    with contextlib.suppress(ValueError), np.errstate(over="ignore"):
        if kind.startswith("float"):
            return float(np.float32(text))
        is_whole = re.fullmatch(r"[-+]?\d+L?", text) and not kind.startswith("double")
        return int(text.rstrip("L")) if is_whole else float(text)
    return text


def symbol_json(symbol: Any) -> bytes:
    """With the casts of mixed precision, which `tojson` leaves out."""
    text = ctypes.c_char_p()
    mx.base.check_call(mx.base._LIB.MXSymbolSaveToJSON(symbol.handle, ctypes.byref(text)))
    return text.value or b""


def evaluate(call: Description, inputs: Sequence[Any]) -> list[Any] | None:
    """The visible outputs for these NumPy arrays, or None for an internal operator."""
    if (handle := operator_handle(call.operator)) is None:
        return None
    arrays = [mx.nd.array(array, mx.cpu(), array.dtype) for array in inputs]
    outputs = [mx.nd.empty(shape, mx.cpu(), dtype) for shape, dtype in call.outputs[: call.visible]]
    attrs = {key: value for key, value in call.attrs.items() if key != "ctx"}
    handles = ctypes.cast(mx.base.c_handle_array(outputs), ctypes.POINTER(ctypes.c_void_p))
    with mx.autograd.pause():
        status = mx.base._LIB.MXImperativeInvoke(
            ctypes.c_void_p(handle),
            len(arrays),
            mx.base.c_handle_array(arrays),
            ctypes.byref(ctypes.c_int(len(outputs))),
            ctypes.byref(handles),
            len(attrs),
            mx.base.c_str_array(list(attrs)),
            mx.base.c_str_array(list(attrs.values())),
        )
    mx.base.check_call(status)
    return [output.asnumpy() for output in outputs]
