"""None of MXNet's packed functions returns a string, but a plugin's may."""

from typing import Any


def return_text(module: Any) -> None:
    module.RETURN_SWITCH[module.TypeCode.STR] = lambda value: value.v_str.decode()
