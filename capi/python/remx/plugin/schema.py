"""What the host says about a library and its operators."""

import ctypes
from dataclasses import dataclass

from ..activation import require_ready
from ..loading import Plugin, register
from ..registry import operator_handle


@dataclass(frozen=True)
class Argument:
    name: str
    type_info: str
    doc: str

    @property
    def is_input(self) -> bool:
        return self.type_info.startswith(("NDArray", "Symbol"))

    @property
    def is_required(self) -> bool:
        return self.type_info.endswith("required")


@dataclass(frozen=True)
class Schema:
    name: str
    handle: int
    doc: str
    arguments: list[Argument]
    count_parameter: str


def open_library(path: str) -> Plugin:
    """For a command: a library that does not load ends the program."""
    require_ready()
    try:
        return register(path)
    except Exception as error:
        raise SystemExit(f"remx: {str(error).removeprefix('MXNetError: ')}") from None


def describe(operator: str) -> Schema:
    from mxnet.base import _LIB, check_call

    handle = operator_handle(operator)
    if handle is None:
        raise ValueError(f"there is no operator {operator}")
    name, doc, count_parameter, return_type = (ctypes.c_char_p() for _ in range(4))
    count, columns = ctypes.c_uint(), [ctypes.POINTER(ctypes.c_char_p)() for _ in range(3)]
    outs = map(ctypes.byref, (name, doc, count, *columns, count_parameter, return_type))
    check_call(_LIB.MXSymbolGetAtomicSymbolInfo(ctypes.c_void_p(handle), *outs))
    arguments = [Argument(*(column[i].decode() for column in columns)) for i in range(count.value)]
    return Schema(_text(name), handle, _text(doc), arguments, _text(count_parameter))


def aliases() -> dict[str, list[str]]:
    """The other names of each operator that has some."""
    from mxnet.operator import get_all_registered_operators

    found: dict[str, list[str]] = {}
    for name in get_all_registered_operators():
        if (operator := describe(name).name) != name:
            found.setdefault(operator, []).append(name)
    return found


def _text(text: ctypes.c_char_p) -> str:
    return (text.value or b"").decode()
